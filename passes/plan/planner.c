#include "passes/plan/planner.h"

#include "passes/plan/context.h"

Buffer *buffer_new(Planner *p, Space space, Dtype dtype, int64_t elements) {
    Buffer *buffer = NEW(p->compiler, Buffer);
    *buffer =
        (Buffer){.id = p->buffers.count, .space = space, .dtype = dtype, .elements = elements};
    PUSH(p->compiler, p->buffers, buffer);
    return buffer;
}

Plan *plan_new(Compiler *c, const Program *program) {
    Plan *plan = NEW(c, Plan);
    plan->program = program;
    plan->entries = NEW_ARRAY(c, EntryPlan, program->entries.count);
    return plan;
}

EntryPlan plan_entry(Compiler *c, Plan *plan, const Entry *entry, const Target *target) {
    Planner p = {.compiler = c, .plan = plan, .entry = entry, .target = target};
    p.ranks = buffer_new(&p, SPACE_CALL, I64, 0);
    p.ranks->is_mutable = true;
    Lowered lowered = lower_entry(&p);
    if (target->repeats_expansions)
        repeat_expansions(&p, &lowered.steps);
    infer_row_axes(&p, &lowered.steps); /* First, so that fusion never costs a barrier. */
    fuse_kernels(&p, &lowered.steps);

    EntryPlan result = {.entry = entry, .writes_state = lowered.writes_state};
    result.prepare = schedule_steps(&p, &lowered.prepare);
    result.stages = schedule_steps(&p, &lowered.steps);
    fold_small_stages(&p, &result.stages);
    tile_tasks(&p, &result.prepare);
    result.local_bytes = tile_tasks(&p, &result.stages);
    result.scratch_bytes = place_scratch(&p, &result.stages);
    result.cache_bytes = place_cache(&p);
    result.buffer_count = p.buffers.count;
    result.kernel_count = p.kernel_count;
    return result;
}

Plan *plan_program(Compiler *c, const Program *program, const Target *target) {
    Plan *plan = plan_new(c, program);
    for (int i = 0; i < program->entries.count; i++)
        plan->entries[i] = plan_entry(c, plan, program->entries.items[i], target);
    plan->init = plan_entry(c, plan, program->init, target);
    return plan;
}
