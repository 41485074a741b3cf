/* CUDA C to PTX and cubins. */
#ifndef POLC_CODEGEN_CUDA_NVRTC_H
#define POLC_CODEGEN_CUDA_NVRTC_H

#include "codegen/cuda/cuda.h"

typedef VEC(CudaBinary *) CudaBinaries;

/* Fills in each from its source and its architecture, several at a time. */
void compile_binaries(Compiler *c, const CudaBinaries *binaries);
CudaUsage binary_usage(Compiler *c, const CudaBinary *binary, const char *kernel_name);

#endif
