/* Runs a kernel: its blocks in a random order, and between barriers each block's warps likewise. */
#include "tests/device/machine/warp.h"

#include "base/numbers.h"

#include <stdlib.h>

enum { MAX_WARPS = MAX_BLOCK_THREADS / LANES };

static bool fail_at_barrier(Warp *warp, const char *message) {
    warp->block->faulting_line = warp->paths[0].next[-1].line;
    machine_fail(warp->block->machine, CUDA_ERROR_LAUNCH_FAILED, "%s", message);
    return blame(warp, 0);
}

static bool pass_barrier(Block *block, Warp *warps, int count) {
    Timeline *timeline = &block->machine->timeline;
    Warp *waiting = warps;
    while (!waiting->running)
        waiting++;
    timeline->barrier = timeline_tick(timeline);
    for (Warp *warp = warps; warp < warps + count; warp++) {
        if (!warp->running)
            return fail_at_barrier(waiting, "divergent barrier: another warp has exited");
        if (warp->paths[0].next != waiting->paths[0].next)
            return fail_at_barrier(waiting, "divergent barrier: another warp is at another one");
        warp->barrier = timeline->barrier;
    }
    block->launch->counters->barriers++;
    return !timeline_is_exhausted(timeline) ||
           fail_at_barrier(waiting, "too many barriers in one block");
}

static bool run_block(Block *block, Warp *warps, int count) {
    Machine *m = block->machine;
    machine_begin_block(m);
    Warp *order[MAX_WARPS];
    for (int i = 0; i < count; i++) {
        Warp *warp = order[i] = &warps[i];
        warp->running = warp->existing;
        warp->early = block->launch->starts_early ? warp->existing : 0;
        warp->barrier = m->timeline.barrier;
        warp->paths[0] = (Path){block->launch->kernel->code.items, warp->existing};
        warp->path_count = 1;
    }
    for (;;) {
        bool has_barrier = false;
        for (int left = count; left > 0; left--) {
            uint64_t drawn = machine_random(m, (uint64_t)left);
            Warp *warp = order[drawn];
            order[drawn] = order[left - 1];
            order[left - 1] = warp;
            WarpStop stop = warp_run(warp);
            if (stop == WARP_FAULTED)
                return false;
            has_barrier |= stop == WARP_AT_BARRIER;
        }
        if (!has_barrier)
            return true;
        if (!pass_barrier(block, warps, count))
            return false;
    }
}

static bool add_place_to_fault(const Block *block) {
    machine_explain(block->machine, ", in thread %u of block (%u, %u, %u) at PTX line %d",
                    block->faulting_thread, block->index[0], block->index[1], block->index[2],
                    block->faulting_line);
    return false;
}

/* Steps of a size that is coprime to the count visit every block once. */
static bool run_grid(Block *block, Warp *warps, int warp_count) {
    const unsigned *grid = block->launch->grid;
    uint64_t count = (uint64_t)grid[0] * grid[1] * grid[2], step;
    do
        step = machine_random(block->machine, count) + 1;
    while (gcd((int64_t)step, (int64_t)count) != 1);
    uint64_t index = machine_random(block->machine, count);
    for (uint64_t i = 0; i < count; i++, index = (index + step) % count) {
        block->index[0] = (unsigned)(index % grid[0]);
        block->index[1] = (unsigned)(index / grid[0] % grid[1]);
        block->index[2] = (unsigned)(index / grid[0] / grid[1]);
        block->launch->counters->blocks++;
        if (!run_block(block, warps, warp_count))
            return add_place_to_fault(block);
    }
    return true;
}

static void size_block_memory(Machine *m, const Launch *launch, int threads) {
    const PtxKernel *kernel = launch->kernel;
    memory_resize(&m->static_shared, SPACE_SHARED, STATIC_SHARED_START,
                  (uint64_t)kernel->shared_bytes);
    memory_resize(&m->dynamic_shared, SPACE_SHARED, DYNAMIC_SHARED_START,
                  launch->dynamic_shared_bytes);
    /* Every thread sees the same local addresses, and its own frame behind them. */
    memory_resize(&m->local, SPACE_LOCAL, 0,
                  (uint64_t)(threads * round_up(kernel->local_bytes, FRAME_ALIGNMENT)));
    m->local.size = (uint64_t)kernel->local_bytes;
}

bool machine_launch(Machine *m, const Launch *launch) {
    const PtxKernel *kernel = launch->kernel;
    int threads = (int)(launch->block[0] * launch->block[1] * launch->block[2]);
    int warp_count = (int)ceil_div(threads, LANES);
    size_block_memory(m, launch, threads);
    Block block = {m, launch,
                   .parameters = {space_window(SPACE_PARAM), (uint64_t)kernel->parameter_bytes,
                                  .data = launch->parameters, .space = SPACE_PARAM}};
    Warp *warps =
        allocate_zeroed(warp_count * (sizeof *warps + kernel->register_bytes) + ROW_BYTES);
    char *registers = (char *)(warps + warp_count);
    registers += -(uintptr_t)registers % ROW_BYTES;
    for (int i = 0; i < warp_count; i++) {
        warps[i].banks = (Banks){{registers + i * kernel->register_bytes, kernel->constants}};
        warps[i].block = &block;
        warps[i].first_thread = (unsigned)i * LANES;
        warps[i].existing = ALL_LANES >> max_i64((i + 1) * LANES - threads, 0);
    }
    launch->counters->launches++;
    launch->counters->early_launches += launch->starts_early;
    if (launch->starts_early)
        m->timeline.settled_before = m->timeline.previous_task;
    bool succeeded = run_grid(&block, warps, warp_count);
    for (int i = 0; i < warp_count; i++)
        warp_release(&warps[i]);
    free(warps);
    return succeeded;
}
