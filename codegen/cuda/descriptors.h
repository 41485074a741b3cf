/* The tables of runtime/cuda/code.h, as C text. */
#ifndef POLC_CODEGEN_CUDA_DESCRIPTORS_H
#define POLC_CODEGEN_CUDA_DESCRIPTORS_H

#include "codegen/cuda/nvrtc.h"
#include "codegen/cuda/schedule/launch.h"

/* Fills in the build's descriptors and blobs. There is a module for each architecture. */
void write_descriptors(Compiler *c, const CudaProgram *program, const Module *modules,
                       CudaBuild *build);

#endif
