/* CUDA C to PTX and cubins. */
#ifndef POLC_CODEGEN_CUDA_NVRTC_H
#define POLC_CODEGEN_CUDA_NVRTC_H

#include "codegen/cuda/cuda.h"

/* A module for each architecture, compiled side by side. */
CudaModule *compile_modules(Compiler *c, const char *source, const int *archs, int count);
CudaUsage module_usage(Compiler *c, const CudaModule *module, const char *kernel_name);

#endif
