/* Runs a warp. Where its lanes diverge, the path that is earliest in the code goes first, and paths
 * merge as they meet. A path that reaches a collective instruction waits there for its members. */
#include "tests/device/machine/warp.h"

#include <stdalign.h>

static void add_path(Warp *warp, Path path) {
    if (!path.lanes)
        return;
    for (Path *other = warp->paths; other < warp->paths + warp->path_count; other++) {
        if (other->next == path.next) {
            *other = (Path){path.next, other->lanes | path.lanes};
            return;
        }
    }
    warp->paths[warp->path_count++] = path;
}

/* Removes the earliest path that can run; it has no lanes if there is none. */
static Path take_path(Warp *warp) {
    Path *earliest = NULL;
    for (Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (!path->is_waiting && (!earliest || path->next < earliest->next))
            earliest = path;
    if (!earliest)
        return (Path){0};
    Path taken = *earliest;
    *earliest = warp->paths[--warp->path_count];
    return taken;
}

/* The first instruction after `from` at which another path stands, or else the code's end. */
static const Instruction *next_meeting(const Warp *warp, const Instruction *from) {
    const PtxKernel *kernel = warp->block->launch->kernel;
    const Instruction *meeting = kernel->code.items + kernel->code.count;
    for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++)
        if (path->next > from && path->next < meeting)
            meeting = path->next;
    return meeting;
}

static void compute_some_lanes(Warp *warp, const Instruction *instruction, LaneMask lanes) {
    alignas(ROW_BYTES) uint64_t values[LANES];
    instruction->compute(values, &warp->banks, instruction->inputs);
    if (instruction->element_bytes == 4) {
        write_lanes(row_at(&warp->banks, instruction->outputs[0]), (uint32_t *)values, lanes);
        return;
    }
    uint64_t *row = row_at(&warp->banks, instruction->outputs[0]);
#pragma omp simd
    for (uint64_t lane = 0; lane < LANES; lane++)
        row[lane] = (uint64_t)lanes >> lane & 1 ? values[lane] : row[lane];
}

static uint32_t special_value(const Warp *warp, unsigned special, unsigned lane) {
    const Launch *launch = warp->block->launch;
    unsigned axis = special % 3, thread = warp->first_thread + lane;
    switch (special - axis) {
    case TID:
        for (unsigned inner = 0; inner < axis; inner++)
            thread /= launch->block[inner];
        return thread < launch->block[axis] ? thread : thread % launch->block[axis];
    case NTID: return launch->block[axis];
    case CTAID: return warp->block->index[axis];
    case NCTAID: return launch->grid[axis];
    default: return lane;
    }
}

static void read_special(Warp *warp, const Instruction *instruction, LaneMask lanes) {
    uint32_t *row = row_at(&warp->banks, instruction->outputs[0]);
    FOR_LANES (lane, lanes)
        row[lane] = special_value(warp, instruction->variant, lane);
}

static void exit_lanes(Warp *warp, LaneMask lanes) {
    warp->running &= ~lanes;
    for (int i = 0; i < warp->path_count; i++)
        warp->paths[i].is_waiting = false;
}

/* The lanes that must all be at the instruction for it to run. */
static LaneMask awaited_lanes(const Warp *warp, const Instruction *instruction, LaneMask lanes) {
    if (instruction->action == DO_BARRIER)
        return warp->existing;
    if (instruction->action == DO_MMA)
        return ALL_LANES;
    const uint32_t *members = row_at(&warp->banks, instruction->inputs[0]);
    LaneMask awaited = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        awaited |= lanes & 1U << lane ? members[lane] : 0;
    return awaited & warp->running;
}

static bool fail(Warp *warp, LaneMask lanes, const char *message) {
    machine_fail(warp->block->machine, CUDA_ERROR_LAUNCH_FAILED, "%s", message);
    return blame(warp, first_lane(lanes));
}

static bool run_collective(Warp *warp, const Instruction *instruction, LaneMask lanes) {
    if (instruction->action == DO_MMA) {
        warp_multiply(warp, instruction);
        return true;
    }
    const uint32_t *members = row_at(&warp->banks, instruction->inputs[0]);
    LaneMask named = 0;
    for (unsigned lane = 0; lane < LANES; lane++)
        named |= members[lane] & 1U << lane;
    if (lanes & ~named)
        return fail(warp, lanes & ~named, "a lane is missing from its own member mask");
    if (instruction->action == DO_SHUFFLE)
        return warp_shuffle(warp, instruction, lanes);
    if (instruction->action == DO_VOTE) {
        warp_vote(warp, instruction, lanes);
        return true;
    }
    Timeline *timeline = &warp->block->machine->timeline;
    warp->barrier = timeline_tick(timeline);
    return !timeline_is_exhausted(timeline) || fail(warp, lanes, "too many barriers in one block");
}

static LaneMask guarded_lanes(const Warp *warp, const Instruction *instruction, LaneMask lanes) {
    if (instruction->guard == NO_REF)
        return lanes;
    LaneMask passing = true_lanes(row_at(&warp->banks, instruction->guard));
    return lanes & (instruction->is_guard_negated ? ~passing : passing);
}

typedef enum { PATH_GOES_ON, PATH_ENDED, PATH_AT_BARRIER, PATH_FAULTED } PathStop;

/* Any instruction but arithmetic. `lanes` are those of the path that pass its guard. */
static PathStop step(Warp *warp, Path path, LaneMask lanes) {
    const Instruction *instruction = path.next;
    Path others = {instruction + 1, path.lanes & ~lanes};
    switch ((Action)instruction->action) {
    case DO_COMPUTE: compute_some_lanes(warp, instruction, lanes); return PATH_GOES_ON;
    case DO_SPECIAL: read_special(warp, instruction, lanes); return PATH_GOES_ON;
    case DO_LOAD:
    case DO_STORE:
    case DO_ATOMIC: return warp_access(warp, instruction, lanes) ? PATH_GOES_ON : PATH_FAULTED;
    case DO_FINISH_COPIES: warp_finish_copies(warp, lanes); return PATH_GOES_ON;
    case DO_AWAIT_PREDECESSOR: warp->early &= ~lanes; return PATH_GOES_ON;
    case DO_LAUNCH_DEPENDENTS:
        return warp_has_awaited(warp, lanes, "launch of dependents") ? PATH_GOES_ON : PATH_FAULTED;
    case DO_BRANCH:
        add_path(warp,
                 (Path){warp->block->launch->kernel->code.items + instruction->offset, lanes});
        add_path(warp, others);
        return PATH_ENDED;
    case DO_EXIT:
        if (!warp_may_exit(warp, lanes))
            return PATH_FAULTED;
        exit_lanes(warp, lanes);
        add_path(warp, others);
        return PATH_ENDED;
    case DO_TRAP: fail(warp, lanes, "trap"); return PATH_FAULTED;
    case DO_BARRIER:
    case DO_WARP_BARRIER:
    case DO_SHUFFLE:
    case DO_VOTE:
    case DO_MMA: break;
    }
    if (awaited_lanes(warp, instruction, lanes) & ~lanes) {
        add_path(warp, (Path){instruction, lanes, true});
        add_path(warp, others);
        return PATH_ENDED;
    }
    if (instruction->action != DO_BARRIER)
        return run_collective(warp, instruction, lanes) ? PATH_GOES_ON : PATH_FAULTED;
    add_path(warp, (Path){instruction + 1, lanes});
    return PATH_AT_BARRIER;
}

static PathStop run_path(Warp *warp, Path path) {
    const Instruction *at = path.next, *meeting = next_meeting(warp, at);
    const Banks *banks = &warp->banks;
    const bool is_whole = path.lanes == ALL_LANES;
    PathStop stop = PATH_GOES_ON;
    for (; stop == PATH_GOES_ON && at != meeting; at++) {
        if (at->action == DO_COMPUTE && at->guard == NO_REF && is_whole) {
            at->compute(banks->start[0] + at->outputs[0], banks, at->inputs);
            continue;
        }
        LaneMask lanes = guarded_lanes(warp, at, path.lanes);
        if (lanes)
            stop = step(warp, (Path){at, path.lanes}, lanes);
    }
    warp->block->launch->counters->instructions += at - path.next;
    warp->block->faulting_line = at[-1].line;
    if (stop == PATH_GOES_ON)
        add_path(warp, (Path){at, path.lanes});
    return stop;
}

WarpStop warp_run(Warp *warp) {
    for (Path path = take_path(warp); path.lanes; path = take_path(warp)) {
        PathStop stop = run_path(warp, path);
        if (stop == PATH_AT_BARRIER)
            return WARP_AT_BARRIER;
        if (stop == PATH_FAULTED)
            return WARP_FAULTED;
    }
    if (warp->path_count == 0)
        return WARP_EXITED;
    const Path *stuck = &warp->paths[0];
    warp->block->faulting_line = stuck->next->line;
    fail(warp, stuck->lanes,
         stuck->next->action == DO_BARRIER
             ? "divergent barrier: some lanes of the warp never reach it"
             : "divergent warp instruction: some of its members never reach it");
    return WARP_FAULTED;
}
