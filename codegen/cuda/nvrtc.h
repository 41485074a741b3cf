/* CUDA C to PTX and cubins. */
#ifndef POLC_CODEGEN_CUDA_NVRTC_H
#define POLC_CODEGEN_CUDA_NVRTC_H

#include "codegen/cuda/cuda.h"

typedef struct {
    int arch;
    const char *ptx, *cubin;
    size_t ptx_size, cubin_size; /* That of the PTX includes its NUL. */
    const char *log;
} Module;

/* A module for each architecture, compiled side by side. */
Module *compile_modules(Compiler *c, const char *source, const int *archs, int count);
CudaUsage module_usage(Compiler *c, const Module *module, const char *kernel_name);

#endif
