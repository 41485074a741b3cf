/* A call can pause only between stages, and only where its state is as the program's order has it.
 * So a long loop becomes a loop of stages, which other writes to state may not pass. If its steps
 * are short, that loop takes them in runs, and within a run they are planned as before. */
#include "passes/plan/context.h"

#include "base/numbers.h"

static const double LONG_NANOSECONDS = 50e6, RUN_NANOSECONDS = 5e6;

enum {
    MATMUL_SPEEDUP = 8, /* Over other work. */
    RUN_LEEWAY = 8,     /* A run may be this much longer or shorter, so that it divides the loop. */
};

typedef struct {
    const Planner *planner;
    double nanoseconds;
    int depth; /* Of the deepest nest of loops. */
    bool writes_state;
} Survey;

static void survey_kernel(Kernel *kernel, int64_t repeats, void *context) {
    Survey *survey = context;
    const Target *target = survey->planner->target;
    double work =
        (double)kernel_work(kernel) / (kernel->kind == KERNEL_MATMUL ? MATMUL_SPEEDUP : 1);
    survey->nanoseconds +=
        (double)repeats * (target->kernel_nanoseconds + work / target->work_per_nanosecond);
    while (survey->depth < MAX_LOOP_DEPTH && kernel->loop_counts[survey->depth])
        survey->depth++;
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Buffer *buffer = kernel->accesses.items[i].buffer;
        survey->writes_state |=
            kernel_writes(kernel, i) && buffer->space == SPACE_STATE &&
            !is_bookkeeping(survey->planner->program->states.items[buffer->index]);
    }
}

/* The divisor of `count` nearest to `wanted`, or 1 if none is near. */
static int64_t run_length(int64_t count, int64_t wanted) {
    for (int64_t length = wanted; length * RUN_LEEWAY >= wanted && length > 1; length--)
        if (count % length == 0)
            return length;
    for (int64_t length = wanted + 1; length <= wanted * RUN_LEEWAY && length < count; length++)
        if (count % length == 0)
            return length;
    return 1;
}

/* The loop at `depth` becomes two: over `runs`, and within each over `length` steps. */
typedef struct {
    int depth;
    int64_t runs, length;
} Division;

static void divide(int64_t *by_depth, int depth, int64_t outer, int64_t inner) {
    for (int d = MAX_LOOP_DEPTH - 1; d > depth + 1; d--)
        by_depth[d] = by_depth[d - 1];
    by_depth[depth] = outer;
    by_depth[depth + 1] = inner;
}

static void divide_access(Access *access, Division division) {
    int64_t stride = access->loop_strides[division.depth];
    divide(access->loop_strides, division.depth, stride * division.length, stride);
}

static void divide_steps(const Steps *steps, Division division) {
    FOR_EACH (item, *steps) {
        Step *step = *item;
        if (step->kernel) {
            divide(step->kernel->loop_counts, division.depth, division.runs, division.length);
            FOR_EACH (access, step->kernel->accesses)
                divide_access(access, division);
        }
        step->control.depth += step->kind == STEP_LOOP;
        divide_access(&step->control.condition, division);
        for (int i = 0; i < COUNT(step->bodies); i++)
            divide_steps(&step->bodies[i], division);
    }
}

static void take_in_runs(Planner *p, Step *loop, int64_t length) {
    Division division = {loop->control.depth, loop->control.count / length, length};
    divide_steps(&loop->bodies[0], division);
    Step *run = COPY_ARRAY(p->compiler, loop, 1);
    run->id = p->control_count++;
    run->control.count = length;
    run->control.depth++;
    loop->control.count = division.runs;
    loop->bodies[0] = (Steps){0};
    PUSH(p->compiler, loop->bodies[0], run);
}

/* Progress counts the steps of the outermost loops that pause. */
static void pause_loop(Planner *p, Step *loop, const Survey *step, bool is_counted) {
    int64_t wanted = max_i64(1, (int64_t)(RUN_NANOSECONDS / step->nanoseconds));
    int64_t length =
        wanted > 1 && step->depth < MAX_LOOP_DEPTH ? run_length(loop->control.count, wanted) : 1;
    p->plan->counted_steps += is_counted ? loop->control.count : 0;
    if (length > 1)
        take_in_runs(p, loop, length);
    loop->control.pause_every = length > 1 ? 1 : wanted;
    loop->control.counted_steps = is_counted ? length * loop->control.pause_every : 0;
    if (!p->pauses) {
        p->pauses = buffer_new(p, SPACE_CALL, I64, 0);
        p->pauses->is_mutable = true;
    }
}

/* A loop that writes nothing may lie between the writes of one update. It may also be a recurrence
 * beside which much else could run, so it must be longer. */
static bool may_pause(const Planner *p, const Step *loop, const Survey *step, bool has_written) {
    double nanoseconds = step->nanoseconds * (double)loop->control.count;
    if (step->writes_state || !p->plan->writes_state)
        return nanoseconds >= LONG_NANOSECONDS;
    return !has_written && nanoseconds >= 4 * LONG_NANOSECONDS;
}

/* `has_written` is since the start of the call, or of the step of a loop that pauses. */
static void pause_steps(Planner *p, const Steps *steps, bool is_counted, bool has_written) {
    FOR_EACH (item, *steps) {
        Step *step = *item;
        Survey survey = {p};
        steps_visit(step->kind == STEP_LOOP ? &step->bodies[0] : &(Steps){item, 1}, survey_kernel,
                    &survey);
        for (int i = 0; step->kind == STEP_IF && i < COUNT(step->bodies); i++)
            pause_steps(p, &step->bodies[i], is_counted, has_written);
        if (step->kind == STEP_LOOP && may_pause(p, step, &survey, has_written)) {
            pause_steps(p, &step->bodies[0], false, false);
            pause_loop(p, step, &survey, is_counted);
        }
        has_written |= survey.writes_state;
    }
}

void add_pauses(Planner *p) {
    if (p->target->work_per_nanosecond > 0 && p->plan->entry != p->program->init)
        pause_steps(p, unstaged_steps(p, &p->plan->stages), true, false);
}
