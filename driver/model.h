/* A model on its way from source to artifact: what compiling, printing and tuning share. */
#ifndef POLC_DRIVER_MODEL_H
#define POLC_DRIVER_MODEL_H

#include "codegen/artifact/describe.h"
#include "codegen/llvm/cpu.h"
#include "driver/choose.h"
#include "driver/compile.h"

/* A program that has been through the passes. Nothing changes it after that. */
typedef struct {
    const CompileOptions *options;
    Devices targets;
    const CpuMachine *machine; /* NULL without the CPU among the targets. */
    const CudaMachine *gpu;    /* Likewise. */
    const char *architecture;
    Sources sources;
    Program *program;
    const Constants *constants;
    const polc_info *info; /* All that does not depend on a plan. */
} Optimised;

/* One for each device that has been asked for, or NULL. */
typedef struct {
    const Plan *cpu, *cuda;
    const Source *schedule_file; /* That they were made with, or NULL. */
} Plans;

/* Fails unless this polc can compile for CUDA here. */
void require_cuda(Compiler *c);
/* With `dump_after`, it stops at that pass and prints the program. */
Optimised optimise(Compiler *c, const CompileOptions *options, const char *dump_after, Text *dump);
/* Its target is NULL if the model is not for that device. */
PlanRequest plan_request(const Optimised *model, Devices device);
Plans plan_model(Compiler *c, const Optimised *model, Devices devices, const char *stop_after);
/* As a schedule file. */
const char *schedules_text(Compiler *c, const Optimised *model, Plans plans);
CompiledModel build_model(Compiler *c, const Optimised *model, Plans plans);

#endif
