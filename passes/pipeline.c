#include "passes/pipeline.h"

#include "ir/faults.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/passes.h"

#include <string.h>

typedef enum {
    FOR_ALL, /* The eager reference too. */
    FOR_COMPILED,
    FOR_GUARDED,
} Audience;

typedef struct {
    const char *name;
    void (*run)(Compiler *c, const Program *program, Entry *entry);
    Audience audience;
    void (*check)(Compiler *c, const Program *program); /* Of what the pass leaves. */
} Pass;

static const Pass PIPELINE[] = {
    {"graph", NULL, FOR_ALL},
    /* Before a use as indices can be found dead, so that a bad index is refused all the same. */
    {"index-limits", find_index_limits, FOR_COMPILED},
    /* Before autodiff, which would otherwise save a copy of them for each step. */
    {"invariants", hoist_invariants, FOR_ALL},
    {"autodiff", expand_gradients, FOR_ALL, check_collectives},
    {"simplify", simplify, FOR_COMPILED},
    {"hoist", hoist_from_scans, FOR_COMPILED},
    {"simplify-hoisted", simplify, FOR_COMPILED},
    {"sink", sink_from_scans, FOR_COMPILED},
    {"optimised", simplify, FOR_COMPILED},
    {"rollback", add_rollback, FOR_GUARDED},
};

const char *pipeline_stage(int index) {
    return index < COUNT(PIPELINE) ? PIPELINE[index].name : NULL;
}

static void run_pass(Compiler *c, const Pass *pass, Program *program) {
    if (program->init)
        pass->run(c, program, program->init);
    FOR_EACH (entry, program->entries)
        pass->run(c, program, *entry);
}

static void run_passes(Compiler *c, Program *program, Audience audience,
                       const PipelineOptions *options) {
    for (const Pass *pass = PIPELINE; pass < PIPELINE + COUNT(PIPELINE); pass++) {
        if (pass->run && pass->audience <= audience)
            run_pass(c, pass, program);
        if (options->dump_after && strcmp(options->dump_after, pass->name) == 0) {
            /* Before verifying: a broken graph is the one that most needs to be seen. */
            program_print(options->dump, program);
            return;
        }
        program_verify(c, program, pass->name);
        if (pass->check)
            pass->check(c, program);
    }
    /* Last, so that no rollback takes a line back. */
    log_prints(c, program);
    if (program->logs.count)
        program_verify(c, program, "prints");
    number_fault_sites(c, program);
}

void run_pipeline(Compiler *c, Program *program, const PipelineOptions *options) {
    run_passes(c, program, options->guard ? FOR_GUARDED : FOR_COMPILED, options);
}

void run_reference_pipeline(Compiler *c, Program *program) {
    run_passes(c, program, FOR_ALL, &(PipelineOptions){0});
}
