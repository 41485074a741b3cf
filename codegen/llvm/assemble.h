/* LLVM as an assembler. */
#ifndef POLC_CODEGEN_LLVM_ASSEMBLE_H
#define POLC_CODEGEN_LLVM_ASSEMBLE_H

#include "codegen/llvm/cpu.h"

/* Bytes that the assembly knows by the hidden `symbol`. A NUL follows them. */
typedef struct {
    const char *symbol;
    const void *bytes;
    size_t size;
} Blob;

typedef VEC(Blob) Blobs;

CpuObject assemble(Compiler *c, const char *architecture, const Text *assembly, const Blobs *blobs);

#endif
