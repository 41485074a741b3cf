/* Programmatic dependent launch: a kernel's blocks get onto the SMs while the kernel before it is
 * still at work, and wait there. They let the next kernel come only after that wait, so no more
 * than two are ever under way. */
#include "codegen/cuda/schedule/launch.h"

/* An edge of this kind joins two kernels, so neither stage may have anything else. */
static bool is_whole_stage(const LaunchList *list, const Launch *launch) {
    return launch->code.kind == CUDA_KERNEL &&
           (launch == list->launches.items || launch[-1].code.kind != CUDA_GEMM ||
            launch[-1].code.ends_stage);
}

static void add_writes(Compiler *c, const Launch *launch, Uses *writes) {
    Uses uses = {0};
    FOR_EACH (part, launch->parts)
        collect_uses(c, &part->task->steps, &uses);
    FOR_EACH (use, uses)
        if (use->writes)
            PUSH(c, *writes, *use);
}

/* The first launch in a loop follows both what precedes the loop and the loop's own last. */
static void start_early(Compiler *c, const LaunchList *list, Launch *launch) {
    Uses writes = {0};
    for (const Launch *above = launch; above > list->launches.items;) {
        bool opens_loop = (--above)->code.kind == CUDA_LOOP;
        const Launch *before = opens_loop ? above + above->code.loop.length : above;
        bool is_in_one_graph = opens_loop ? !above->code.loop.is_replayed
                                          : before->replayed_depths == launch->replayed_depths;
        if (!is_in_one_graph || !is_whole_stage(list, before))
            return;
        add_writes(c, before, &writes);
        if (!opens_loop) {
            launch->code.kernel.starts_early = true;
            launch->unsettled = writes;
            return;
        }
    }
}

void overlap_launches(Compiler *c, LaunchList *list) {
    const Archs *archs = &list->machine->archs;
    list->overlaps = list->plan->schedule.dependent_launch &&
                     archs->items[archs->count - 1] >= CUDA_FIRST_OVERLAPPING_ARCH;
    FOR_EACH (launch, list->launches)
        if (list->overlaps && is_whole_stage(list, launch))
            start_early(c, list, launch);
}
