/* A matmul either shares tiles of rows with its neighbours, or is cut up by itself between two
 * barriers. One of the second kind within a loop makes the loop go step by step across all workers.
 */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

static bool suits_library(const Planner *p, const Kernel *matmul) {
    int64_t shortest = min_i64(m_size(matmul), min_i64(n_size(matmul), k_size(matmul)));
    return p->target->library_accepts && shortest >= p->schedule->library_extent &&
           kernel_points(matmul) >= p->schedule->library_work && p->target->library_accepts(matmul);
}

static Placement placement_of(const Planner *p, const Kernel *matmul, bool in_recurrence) {
    const Schedule *schedule = p->schedule;
    int64_t weights = n_size(matmul) * k_size(matmul);
    bool is_alone = in_recurrence ? weights > schedule->loop_weights
                                  : weights > schedule->tile_weights ||
                                        (schedule->gradients_alone && matmul_crosses_rows(matmul));
    return !is_alone ? PLACE_IN_ROWS : suits_library(p, matmul) ? PLACE_LIBRARY : PLACE_ALONE;
}

static void note_state_write(Buffer *buffer, bool writes, void *found) {
    *(bool *)found |= writes && buffer->space == SPACE_STATE;
}

/* A loop that trains, such as an epoch of minibatches, has barriers in any case. */
static bool is_recurrence(const Step *step) {
    bool writes_state = false;
    if (step->kind == STEP_LOOP)
        step_visit_buffers(step, note_state_write, &writes_state);
    return step->kind == STEP_LOOP && !writes_state;
}

static void place_steps(const Planner *p, const Steps *steps, bool in_recurrence) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        if (step->kernel && step->kernel->kind == KERNEL_MATMUL)
            step->kernel->placement = placement_of(p, step->kernel, in_recurrence);
        bool is_inside = in_recurrence || is_recurrence(step);
        for (int i = 0; i < COUNT(step->bodies); i++)
            place_steps(p, &step->bodies[i], is_inside);
    }
}

void place_matmuls(Planner *p) {
    place_steps(p, unstaged_steps(p, &p->plan->stages), false);
}
