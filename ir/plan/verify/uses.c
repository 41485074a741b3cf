#include "ir/plan/verify/uses.h"

#include "base/numbers.h"

static bool is_earlier(int position, int than) {
    return position >= NO_VALUE && position < than;
}

static void check_form(const Verifier *v, const Task *task, const Kernel *kernel) {
    for (int i = 0; i < kernel->body.count; i++) {
        const Instr *instr = &kernel->body.items[i];
        bool is_sound =
            is_earlier(instr->at, i) && is_earlier(instr->access, kernel->accesses.count);
        for (int arg = 0; arg < COUNT(instr->args); arg++)
            is_sound &= is_earlier(instr->args[arg], i);
        if (!is_sound)
            fail_plan(v, kernel, "instruction %d uses what is not defined before it", i);
    }
    int ordered_axes = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        ordered_axes += kernel->axes[axis].role == AXIS_ORDERED;
    if (kernel_running(kernel) && ordered_axes != 1)
        fail_plan(v, kernel, "a running value has no one ordered axis to run along");
    /* A prologue takes in any kernel that is small enough for each block to repeat. */
    if (v->plan->is_placed && kernel->placement != PLACE_IN_ROWS && task != v->stage->prologue &&
        (task->steps.count > 1 || task->steps.items[0]->kernel != kernel))
        fail_plan(v, kernel, "one that must stand alone shares its task");
    if (task->rows == 1)
        return;
    const Axis *rows = kernel->row_axis == NO_VALUE ? NULL : &kernel->axes[kernel->row_axis];
    if (!rows || rows->role != AXIS_PARALLEL || rows->extent.size % task->rows)
        fail_plan(v, kernel, "no parallel axis divides into its task's rows");
}

static void add_use(Verifier *v, BufferUse use) {
    if (!use.access->buffer || use.access->buffer->space == SPACE_CALL)
        return;
    use.stage = v->stage;
    use.moment = v->now;
    PUSH(v->compiler, v->uses[use.access->buffer->id], use);
}

static void list_kernel(Verifier *v, const Task *task, const Scope *scope, const Kernel *kernel) {
    check_form(v, task, kernel);
    for (int i = 0; i < kernel_operand_count(kernel); i++) {
        bool writes = kernel_is_bare(kernel) && i == 1;
        add_use(v, (BufferUse){&kernel->accesses.items[i], !writes, writes, kernel, task, scope});
    }
    FOR_EACH (instr, kernel->body)
        if (instr->access != NO_VALUE) {
            bool reads = instr->kind == INSTR_LOAD || instr->kind == INSTR_ACCUMULATE;
            const Instr *takes_part =
                instr_writes_alone(instr) ? &kernel->body.items[instr->args[1]] : NULL;
            add_use(v, (BufferUse){&kernel->accesses.items[instr->access], reads,
                                   instr_writes(instr), kernel, task, scope, takes_part});
        }
}

static void list_rank_sum(Verifier *v, const Task *task, const Scope *scope, Buffer *summed) {
    const Access *access = COPY_ARRAY(v->compiler, &(Access){summed}, 1);
    add_use(v, (BufferUse){access, true, true, NULL, task, scope});
}

/* A back end may test a condition again at any time within the branch. */
static void list_condition(Verifier *v, const Task *task, const Scope *scope,
                           const Control *control) {
    add_use(v, (BufferUse){&control->condition, true, false, NULL, task, scope});
}

static Scope *open_scope(const Verifier *v, const Scope *outer, const Control *control,
                         bool is_loop, bool is_in_task) {
    return COPY_ARRAY(
        v->compiler,
        (&(Scope){outer, is_loop ? control : NULL, is_loop ? NULL : control, is_in_task, v->now}),
        1);
}

static void list_steps(Verifier *v, const Task *task, const Scope *scope, const Steps *steps) {
    FOR_EACH (item, *steps) {
        const Step *step = *item;
        v->now.step++;
        if (step->kind == STEP_KERNEL)
            list_kernel(v, task, scope, step->kernel);
        if (step->kind == STEP_RANK_SUM)
            list_rank_sum(v, task, scope, step->summed);
        list_condition(v, task, scope, &step->control);
        for (int i = 0; i < COUNT(step->bodies) && !step->kernel; i++) {
            Scope *inner = open_scope(v, scope, &step->control, step->kind == STEP_LOOP, true);
            list_steps(v, task, inner, &step->bodies[i]);
            inner->last = v->now;
        }
        list_condition(v, task, scope, &step->control);
    }
}

static void list_stages(Verifier *v, const Scope *scope, const Stages *stages) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        v->stage = stage;
        v->now.stage++;
        if (stage->prologue)
            list_steps(v, stage->prologue, scope, &stage->prologue->steps);
        FOR_EACH (task, stage->tasks)
            list_steps(v, *task, scope, &(*task)->steps);
        if (stage->kind == STAGE_RANK_SUM)
            list_rank_sum(v, NULL, scope, stage->summed);
        list_condition(v, NULL, scope, &stage->control);
        for (int i = 0; i < COUNT(stage->bodies) && stage->kind != STAGE_TASKS; i++) {
            Scope *inner = open_scope(v, scope, &stage->control, stage->kind == STAGE_LOOP, false);
            list_stages(v, inner, &stage->bodies[i]);
            inner->last = v->now;
        }
        list_condition(v, NULL, scope, &stage->control);
    }
}

void list_uses(Verifier *v) {
    v->uses = NEW_ARRAY(v->compiler, BufferUses, v->plan->buffers.count);
    list_stages(v, NULL, &v->plan->prepare);
    list_stages(v, NULL, &v->plan->stages);
}

static void add_axis_terms(Footprint *footprint, const BufferUse *use) {
    const Kernel *kernel = use->kernel;
    for (int axis = 0; axis < kernel->axis_count; axis++)
        footprint->terms[axis] = (Term){use->access->strides[axis], kernel->axes[axis].extent.size};
    if (kernel->panel && use->access == &kernel->accesses.items[1]) {
        footprint->terms[n_axis(kernel)].count = round_up(n_size(kernel), kernel->panel);
        /* With the spare row, if there is one. */
        footprint->terms[k_axis(kernel)].count = use->access->strides[n_axis(kernel)];
    }
    if (use->task->rows == 1)
        return;
    Term *row = &footprint->terms[kernel->row_axis];
    row->count /= use->task->rows;
    footprint->terms[ROW_TERM].stride = row->stride * row->count;
}

Footprint use_footprint(const BufferUse *use) {
    const Access *access = use->access;
    Footprint footprint = {access->offset};
    for (int i = 0; i < TERM_COUNT; i++)
        footprint.terms[i].count = 1;
    for (const Scope *scope = use->scope; scope; scope = scope->outer)
        if (scope->loop)
            footprint.terms[LOOP_TERMS + scope->loop->depth] =
                (Term){access->loop_strides[scope->loop->depth], scope->loop->count};
    if (access->indirect_extent.size)
        footprint.terms[INDIRECT_TERM] =
            (Term){access->indirect_stride, access->indirect_extent.size};
    if (use->kernel)
        add_axis_terms(&footprint, use);
    if (use->task) {
        bool is_local = access->buffer->space == SPACE_LOCAL;
        footprint.terms[ROW_TERM].count = is_local ? use->task->tile_rows : use->task->rows;
        footprint.terms[MEMBER_TERM] =
            (Term){access->member_stride, is_local ? 1 : use->task->members};
    }
    return footprint;
}
