/* All that the back ends have made of one program: what the artifact's tables are written from. */
#ifndef POLC_CODEGEN_ARTIFACT_UNIT_H
#define POLC_CODEGEN_ARTIFACT_UNIT_H

#include "codegen/cuda/cuda.h"
#include "codegen/llvm/cpu.h"
#include "runtime/polc.h"

typedef struct {
    Compiler *compiler;
    const Program *program;
    const polc_info *info;

    const Plan *cpu_plan; /* NULL without CPU code. */
    const char *cpu_name, *cpu_features;
    CpuCode cpu;

    const Plan *cuda_plan; /* NULL without CUDA code. */
    CudaBuild cuda;
} Unit;

#endif
