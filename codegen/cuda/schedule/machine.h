/* The cards that an artifact is for. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_MACHINE_H
#define POLC_CODEGEN_CUDA_SCHEDULE_MACHINE_H

#include "codegen/cuda/cuda.h"

enum { AMPERE = 80 }; /* The first with TF32 and bfloat16. */

typedef VEC(int) Archs; /* Oldest first. */

struct CudaMachine {
    Archs archs;
    CudaPrecision precision;
    Target target;
};

Target describe_gpu(const CudaMachine *machine);

#endif
