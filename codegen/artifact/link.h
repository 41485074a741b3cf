/* Has the system's C compiler turn generated tables, object code and the runtime into one file. */
#ifndef POLC_CODEGEN_ARTIFACT_LINK_H
#define POLC_CODEGEN_ARTIFACT_LINK_H

#include "codegen/llvm/cpu.h"

/* Bytes that the tables know by the hidden `symbol`. A NUL follows them. */
typedef struct {
    const char *symbol;
    const void *bytes;
    size_t size;
} Blob;

typedef struct {
    const char *architecture;
    Text assembly;
    VEC(Blob) blobs;
    VEC(CpuObject) objects;
} LinkInputs;

/* Fails unless this polc holds a runtime for the architecture. */
void link_require_runtime(Compiler *c, const char *architecture);
/* Runs $CC, or cc, or the cross compiler for another architecture. Gives the shared object. */
Text link_artifact(Compiler *c, const LinkInputs *inputs);

#endif
