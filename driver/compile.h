/* From a model's source to its artifact and its header. */
#ifndef POLC_DRIVER_COMPILE_H
#define POLC_DRIVER_COMPILE_H

#include "codegen/cuda/cuda.h"
#include "frontend/frontend.h"

typedef struct {
    const char *path;
    FrontendOptions frontend;
    const char *name; /* What is not fit for a C identifier becomes an underscore. */
    Devices targets;  /* 0 stands for every back end that can serve the CPU named. */
    const char *cpu;  /* NULL is "native". */
    CudaOptions cuda;
    int population;       /* 0 for a single model. */
    const char *schedule; /* NULL, the name of one, or the path of a file. */
    bool verify_plans;    /* After each of the planner's steps. */
} CompileOptions;

typedef struct {
    const void *bytes; /* The shared object. */
    size_t size;
    const char *header;
    Sources sources; /* The files that it was made from. */
} CompiledModel;

/* The back ends that this polc has. */
Devices available_targets(void);
CompiledModel compile_model(Compiler *c, const CompileOptions *options);

/* The stages that can be printed, in order. NULL past the last. */
const char *compile_stage(int index);
const char *compile_to_text(Compiler *c, const CompileOptions *options, const char *stage);

#endif
