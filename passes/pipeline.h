/* The graph passes, in order. The verifier runs after each, and names the one that broke. */
#ifndef POLC_PASSES_PIPELINE_H
#define POLC_PASSES_PIPELINE_H

#include "base/text.h"
#include "ir/graph.h"

typedef struct {
    bool guard; /* A call that raises FAULT_NOT_FINITE leaves all state as it was. */
    /* If this names a stage, the pipeline stops there, and appends the program to `dump`. */
    const char *dump_after;
    Text *dump;
} PipelineOptions;

/* The name of stage `index`, or NULL past the last. Stage 0, "graph", is the frontend's output. */
const char *pipeline_stage(int index);

/* Rewrites the program, in place, into what the planner takes. */
void run_pipeline(Compiler *c, Program *program, const PipelineOptions *options);
/* Only replaces gradient nodes, in place: all that the eager reference needs. */
void run_reference_pipeline(Compiler *c, Program *program);

#endif
