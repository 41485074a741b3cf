#include "runtime/cpu/run.h"

#include "runtime/cpu/processor.h"
#include "runtime/process.h"
#include "runtime/ranks.h"

static const char *space_base(const CpuFrame *frame, const CpuPlace *place) {
    switch (place->space) {
    case CPU_INPUT: return frame->inputs[place->index];
    case CPU_OUTPUT: return frame->outputs[place->index];
    case CPU_STATE: return frame->state;
    case CPU_CONSTANT: return frame->constants;
    case CPU_CALL: return (const char *)frame->call_words;
    case CPU_CACHE: return frame->cache;
    case CPU_SCRATCH: break;
    }
    return frame->scratch;
}

static char *address_of(const CpuFrame *frame, const CpuPlace *place) {
    int64_t offset = place->offset;
    for (int depth = 0; depth < CPU_LOOP_DEPTH; depth++)
        offset += place->loop_strides[depth] * frame->loop_steps[depth];
    return (char *)space_base(frame, place) + offset;
}

static void run_tasks(const Run *run, const CpuStage *stage) {
    const StageSharing *sharing = &run->sharing[stage->index];
    if (is_shared(sharing, run->fraction)) {
        pool_run(run->pool, &sharing->shares);
        return;
    }
    for (const CpuTask *task = stage->tasks; task < stage->tasks + stage->count; task++)
        task->run(run->frame, run->local, 0, task->tiles);
}

static bool run_timed(const Run *run, const CpuStage *stage) {
    int64_t start = run->stage_seconds ? process_nanoseconds() : 0;
    bool ok = true;
    if (stage->kind == CPU_TASKS)
        run_tasks(run, stage);
    else
        ok = ranks_sum(&run->setup->collectives, (float *)address_of(run->frame, &stage->place),
                       stage->count, run->status);
    if (run->stage_seconds)
        run->stage_seconds[stage->index] += 1e-9 * (double)(process_nanoseconds() - start);
    return ok;
}

void run_report(const Run *run) {
    set_float_mode(run->callers_mode);
    if (run->frame)
        log_show(run->setup->log, run->member, run->status);
    if (run->is_caller)
        observer_report(run->setup->observer);
    set_float_mode(KERNEL_FLOAT_MODE);
}

/* A guarded call that has met a NaN must reach its end, where it is undone. */
static bool run_pause(const Run *run, int64_t counted_steps) {
    Observer *observer = run->setup->observer;
    bool must_finish = run->frame->call_words[WORD_NOT_FINITE] != 0;
    observer_add_steps(observer, counted_steps);
    observer->has_met_nan = must_finish;
    run_report(run);
    return !observer_wants_stop(observer) || must_finish || observer_stop(observer, run->status);
}

static bool run_loop(const Run *run, const CpuStage *loop) {
    for (int64_t i = 0, next_pause = loop->pause_every; i < loop->count; i++) {
        run->frame->loop_steps[loop->depth] = loop->reverse ? loop->count - 1 - i : i;
        if (!run_stages(run, loop->bodies[0]))
            return false;
        if (i + 1 != next_pause)
            continue;
        next_pause += loop->pause_every;
        if (!run_pause(run, loop->counted_steps))
            return false;
    }
    return true;
}

static bool run_branch(const Run *run, const CpuStage *branch) {
    bool condition = *address_of(run->frame, &branch->place) != 0;
    return run_stages(run, branch->bodies[condition ? 0 : 1]);
}

bool run_stages(const Run *run, CpuStages stages) {
    for (int32_t i = 0; i < stages.count; i++) {
        const CpuStage *stage = stages.items[i];
        bool ok = stage->kind == CPU_LOOP ? run_loop(run, stage)
                  : stage->kind == CPU_IF ? run_branch(run, stage)
                                          : run_timed(run, stage);
        if (!ok)
            return false;
    }
    return true;
}
