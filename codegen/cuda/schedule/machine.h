/* The cards that an artifact is for. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_MACHINE_H
#define POLC_CODEGEN_CUDA_SCHEDULE_MACHINE_H

#include "codegen/cuda/cuda.h"

enum {
    AMPERE = 80,             /* The first with TF32, bfloat16 and asynchronous copies. */
    SHARED_BYTES = 96 << 10, /* What a block can have on every card from then on. */
};

typedef VEC(int) Archs; /* Oldest first. */

struct CudaMachine {
    Archs archs;
    CudaPrecision precision;
    Target target;
    /* Of a population. The planner's machine has one member, whose plan each of them then runs. */
    int members;
    int64_t state_bytes;
};

Target describe_gpu(const CudaMachine *machine);

#endif
