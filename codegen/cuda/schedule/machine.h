/* The cards that an artifact is for. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_MACHINE_H
#define POLC_CODEGEN_CUDA_SCHEDULE_MACHINE_H

#include "codegen/cuda/cuda.h"

typedef VEC(int) Archs; /* Oldest first. */

struct CudaMachine {
    Archs archs;
    bool allow_tf32;
    Target target;
};

Target describe_gpu(const CudaMachine *machine);

#endif
