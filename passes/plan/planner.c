#include "passes/plan/planner.h"

#include "ir/plan/verify/verify.h"
#include "passes/plan/context.h"

#include <string.h>

static const struct {
    const char *name;
    void (*run)(Planner *p);
} STEPS[] = {
    {"plan-lower", lower_entry},
    /* While kernels are in program order, which says what comes before a pause. */
    {"plan-pauses", add_pauses},
    {"plan-split", split_sums},
    /* After splitting, since the pieces of a sum have smaller operands than the whole. */
    {"plan-place", place_matmuls},
    {"plan-repeat", repeat_expansions},
    /* Before fusion, which then never costs a barrier. */
    {"plan-rows", infer_row_axes},
    /* After the rows are known, so that a member's weights are packed within its tile. */
    {"plan-pack", pack_operands},
    {"plan-fuse", fuse_kernels},
    /* After fusion, which leaves few maps to move. */
    {"plan-join", join_loops},
    /* After fusion, which matches kernels by their axes. */
    {"plan-refine", refine_rows},
    /* After the last fusion, which would undo it. */
    {"plan-draws", separate_draws},
    {"plan-stages", form_stages},
    {"plan-prologues", fold_small_stages},
    /* These two come after prologues, which copy kernels that must still cover all of their axes.
     */
    {"plan-accumulate", divide_into_passes},
    {"plan-members", separate_members},
    {"plan-strips", divide_into_strips},
    /* Once tasks are final: only then is it known which buffers stay within one. */
    {"plan-tiles", tile_tasks},
    {"plan", place_buffers},
};

const char *plan_step(int index) {
    return index < COUNT(STEPS) ? STEPS[index].name : NULL;
}

EntryPlan plan_entry(Compiler *c, const PlanRequest *request, const Entry *entry,
                     const Schedule *schedule) {
    EntryPlan plan = {entry, *schedule};
    Planner p = {c, request->program, request->constants, request->target, schedule, &plan};
    for (int i = 0; i < COUNT(STEPS); i++) {
        STEPS[i].run(&p);
        /* Before verifying: a broken plan is the one that most needs to be seen. */
        if (request->stop_after && strcmp(request->stop_after, STEPS[i].name) == 0)
            break;
        if (request->verify)
            plan_verify(c, &plan, STEPS[i].name);
    }
    return plan;
}
