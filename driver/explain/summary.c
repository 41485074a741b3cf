#include "driver/explain/summary.h"

#include "base/numbers.h"

#include <stdlib.h>

static void list_within(Compiler *c, const Stages *stages, ListedStage context, StageList *list) {
    FOR_EACH (item, *stages) {
        ListedStage listed = context;
        listed.stage = *item;
        if (listed.stage->kind == STAGE_LOOP)
            listed.repeats *= listed.stage->control.count;
        else if (listed.stage->kind == STAGE_IF)
            listed.is_conditional = true;
        else
            PUSH(c, *list, listed);
        list_within(c, &listed.stage->bodies[0], listed, list);
        list_within(c, &listed.stage->bodies[1], listed, list);
    }
}

StageList list_stages(Compiler *c, const EntryPlan *plan) {
    StageList list = {0};
    list_within(c, &plan->prepare, (ListedStage){.repeats = 1, .is_prepare = true}, &list);
    list_within(c, &plan->stages, (ListedStage){.repeats = 1}, &list);
    return list;
}

typedef struct {
    Compiler *compiler;
    KernelList kernels;
} Collector;

static void collect(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    Collector *collector = context;
    PUSH(collector->compiler, collector->kernels, kernel);
}

KernelList task_kernels(Compiler *c, const Task *task) {
    Collector collector = {c};
    steps_visit(&task->steps, collect, &collector);
    return collector.kernels;
}

KernelList stage_kernels(Compiler *c, const Stage *stage) {
    Collector collector = {c};
    FOR_EACH (task, stage->tasks)
        steps_visit(&(*task)->steps, collect, &collector);
    return collector.kernels;
}

static int compare_lines(const void *left, const void *right) {
    const Span *a = *(const Span *const *)left, *b = *(const Span *const *)right;
    int by_path = a->source == b->source ? 0 : strcmp(a->source->path, b->source->path);
    return by_path ? by_path : a->line - b->line;
}

static void print_ranges(Text *out, const Span *const *spans, int count) {
    for (int first = 0, last = 0; first < count; first = ++last) {
        const Source *source = spans[first]->source;
        while (last + 1 < count && spans[last + 1]->source == source &&
               spans[last + 1]->line <= spans[last]->line + 1)
            last++;
        if (first && spans[first - 1]->source == source)
            text_printf(out, ",");
        else
            text_printf(out, "%s%s:", first ? " " : "", basename(source->path));
        text_printf(out, "%d", spans[first]->line);
        if (spans[last]->line != spans[first]->line)
            text_printf(out, "-%d", spans[last]->line);
    }
}

const char *source_lines(Compiler *c, const Kernel *const *kernels, int count) {
    VEC(const Span *) spans = {0};
    for (int i = 0; i < count; i++) {
        FOR_EACH (span, kernels[i]->spans) {
            const Span *place = span_in_user_source(*span);
            if (place && !place->source->is_library)
                PUSH(c, spans, place);
        }
    }
    Text out = {c};
    if (spans.count) {
        qsort(spans.items, (size_t)spans.count, sizeof *spans.items, compare_lines);
        print_ranges(&out, spans.items, spans.count);
    }
    return text_string(&out);
}

const char *stage_label(Compiler *c, const ListedStage *listed) {
    if (listed->stage->kind == STAGE_RANK_SUM)
        return "sum over the ranks";
    KernelList kernels = stage_kernels(c, listed->stage);
    const char *lines = source_lines(c, kernels.items, kernels.count);
    return listed->is_prepare ? string_format(c, "%s (after a change of state)", lines) : lines;
}

const char *launch_label(Compiler *c, const CudaLaunchReport *launch) {
    return string_format(c, "%s %s", launch->name,
                         source_lines(c, launch->kernels.items, launch->kernels.count));
}

const char *kernel_kind_name(const Kernel *kernel) {
    if (kernel->kind != KERNEL_MAP)
        return kernel_kind_word(kernel->kind);
    if (kernel_running(kernel))
        return "prefix";
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (kernel->axes[axis].role == AXIS_REDUCED)
            return "reduce";
    return "map";
}

const char *state_role_name(StateRole role) {
    switch (role) {
    case STATE_PARAM: return "param";
    case STATE_BUFFER: return "buffer";
    case STATE_OPTIMIZER: return "optimizer";
    case STATE_SUPPLEMENT: return "supplement";
    case STATE_LOG: return "log";
    case STATE_SEED:
    case STATE_CALLS: break;
    }
    return "random";
}

/* On the longer arm of each branch. */
static int64_t count_barriers(const Stages *stages) {
    int64_t count = 0;
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        int64_t within =
            max_i64(count_barriers(&stage->bodies[0]), count_barriers(&stage->bodies[1]));
        count += stage->kind == STAGE_TASKS  ? 1
                 : stage->kind == STAGE_LOOP ? stage->control.count * within
                                             : within;
    }
    return count;
}

static void add_flops(Kernel *kernel, int64_t repeats, void *flops) {
    if (kernel->kind == KERNEL_MATMUL)
        *(int64_t *)flops += 2 * kernel_points(kernel) * repeats;
}

EntryTotals entry_totals(const Unit *unit, int entry) {
    const EntryPlan *plan = &(unit->cpu_plan ? unit->cpu_plan : unit->cuda_plan)->entries[entry];
    EntryTotals totals = {.scratch_bytes = plan->scratch_bytes};
    stages_visit(&plan->stages, add_flops, &totals.matmul_flops);
    if (unit->cpu_plan)
        totals.cpu_barriers = count_barriers(&plan->stages) +
                              (plan->writes_state ? count_barriers(&plan->prepare) : 0);
    if (unit->cuda_plan)
        totals.cuda_launches = unit->cuda.entries[entry].launch_count;
    return totals;
}
