#include "runtime/cpu/sharing.h"

enum {
    /* A thread must save more than a barrier costs, along with the data that then changes cores. */
    WORK_PER_THREAD = 300000,
    /* A shorter entry gains nothing from a second thread. */
    WORK_PER_ENTRY = 2000000,
    /* A shorter entry is nearly over by the time that a worker has woken up. */
    WORK_PER_WAKING = 10000000,
    /* Small pieces even out the end of a stage, and each costs an atomic operation. */
    PIECES_PER_THREAD = 24,
    WORK_PER_REPORT = 100000,
};

/* It runs twice: first to count pieces and starts, then, given room for them, to write them. */
typedef struct {
    Sharing *sharing;
    int threads, members;
    CpuTaskFunction *run_members;
    uint32_t *starts;
    size_t piece_count, start_count;
    int64_t *loads, *counts; /* For each thread: its work so far, and its tiles of one task. */
    uint32_t *cursors;       /* For each thread: where its next piece goes. */
} Planner;

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t stage_work(const CpuStage *stage) {
    int64_t work = 0;
    for (int64_t i = 0; i < stage->count; i++)
        work += stage->tasks[i].work;
    return work;
}

static double total_work(CpuStages stages) {
    double work = 0;
    for (int32_t i = 0; i < stages.count; i++) {
        const CpuStage *stage = stages.items[i];
        double within = total_work(stage->bodies[0]) + total_work(stage->bodies[1]);
        work += stage->kind == CPU_TASKS  ? (double)stage_work(stage)
                : stage->kind == CPU_LOOP ? (double)stage->count * within
                                          : within;
    }
    return work;
}

static int useful_threads(const CpuStage *stage, int available) {
    int64_t tiles = 0;
    for (int64_t i = 0; i < stage->count; i++)
        tiles += stage->tasks[i].tiles;
    return (int)least(least(available, tiles), stage_work(stage) / WORK_PER_THREAD);
}

static int64_t tile_work(const CpuTask *task) {
    return task->work / task->tiles + 1;
}

/* Each thread gets an equal run of tiles, and the odd ones go to those with the least work. */
static void deal_tiles(Planner *planner, const CpuTask *task, int threads) {
    int64_t each = task->tiles / threads;
    for (int t = 0; t < threads; t++)
        planner->counts[t] = each;
    for (int64_t odd = task->tiles % threads; odd > 0; odd--) {
        int idlest = 0;
        for (int t = 1; t < threads; t++)
            if (planner->loads[t] < planner->loads[idlest])
                idlest = t;
        planner->counts[idlest]++;
        planner->loads[idlest] += tile_work(task);
    }
}

/* Moves each thread's cursor past its pieces, and writes them if `pieces` is not NULL. */
static void cut_pieces(Planner *planner, const CpuStage *stage, int threads, Piece *pieces) {
    int64_t piece_work = stage_work(stage) / threads / PIECES_PER_THREAD;
    memset(planner->loads, 0, (size_t)threads * sizeof *planner->loads);
    for (const CpuTask *task = stage->tasks; task < stage->tasks + stage->count; task++) {
        deal_tiles(planner, task, threads);
        int64_t first = 0, length = piece_work / tile_work(task) + 1;
        if (task->tiles >= 2 * (int64_t)threads)
            length += length % 2; /* Tiles may be halves, which run faster in pairs. */
        for (int t = 0; t < threads; t++) {
            for (int64_t end = first + planner->counts[t]; first < end; planner->cursors[t]++) {
                Piece piece = {task->run, first, least(first + length, end)};
                if (pieces)
                    pieces[planner->cursors[t]] = piece;
                first = piece.end;
            }
        }
    }
}

static void share_stage(Planner *planner, const CpuStage *stage, StageSharing *out_sharing) {
    int threads = useful_threads(stage, planner->threads);
    if (threads < 2)
        return;
    memset(planner->cursors, 0, (size_t)threads * sizeof *planner->cursors);
    cut_pieces(planner, stage, threads, NULL);
    for (int t = 0; t < threads; t++) {
        uint32_t count = planner->cursors[t];
        planner->cursors[t] = (uint32_t)planner->piece_count;
        planner->piece_count += count;
    }
    if (planner->starts) {
        uint32_t *starts = planner->starts + planner->start_count;
        memcpy(starts, planner->cursors, (size_t)threads * sizeof *starts);
        starts[threads] = (uint32_t)planner->piece_count;
        cut_pieces(planner, stage, threads, planner->sharing->pieces);
        out_sharing->shares = (Shares){threads, starts};
        out_sharing->least_fraction = 2.0 * WORK_PER_THREAD / (double)stage_work(stage);
    }
    planner->start_count += (size_t)threads + 1;
    if (threads > planner->sharing->threads)
        planner->sharing->threads = threads;
}

static void share_stages(Planner *planner, CpuStages stages, StageSharing *by_index) {
    for (int32_t i = 0; i < stages.count; i++) {
        const CpuStage *stage = stages.items[i];
        if (stage->kind == CPU_TASKS)
            share_stage(planner, stage, &by_index[stage->index]);
        share_stages(planner, stage->bodies[0], by_index);
        share_stages(planner, stage->bodies[1], by_index);
    }
}

static void share_members(Planner *planner, double work, StageSharing *out_sharing) {
    const double plenty = 1e12; /* No choice depends on more, which could overflow. */
    CpuTask task = {planner->run_members, planner->members,
                    (int64_t)(work < plenty ? work : plenty) * planner->members};
    share_stage(planner, &(CpuStage){CPU_TASKS, .count = 1, .tasks = &task}, out_sharing);
}

static void share_entries(Planner *planner, const CpuEntry *entries, int32_t count) {
    planner->piece_count = planner->start_count = 0;
    for (int32_t i = 0; i < count; i++) {
        double work = total_work(entries[i].stages);
        EntrySharing *entry = &planner->sharing->entries[i];
        entry->is_worth_reporting = planner->members > 1 && work >= WORK_PER_REPORT;
        if (work * planner->members < WORK_PER_ENTRY || planner->threads < 2)
            continue;
        entry->is_brief = work * planner->members < WORK_PER_WAKING;
        size_t pieces_before = planner->piece_count;
        if (work >= WORK_PER_ENTRY) {
            share_stages(planner, entries[i].prepare, entry->stages);
            share_stages(planner, entries[i].stages, entry->stages);
        }
        /* Stages that are shared gain about half as much from a thread as members do. */
        if (planner->piece_count == pieces_before || 2 * planner->members > planner->threads)
            share_members(planner, work, &entry->members);
    }
}

static bool allocate_stages(const CpuEntry *entries, int32_t count, Heap *heap, Sharing *sharing,
                            polc_status *status) {
    sharing->entries = heap_allocate(heap, (size_t)count * sizeof *sharing->entries, status);
    for (int32_t i = 0; sharing->entries && i < count; i++) {
        size_t size = (size_t)entries[i].stage_count * sizeof(StageSharing);
        sharing->entries[i].stages = heap_allocate(heap, size, status);
        if (!sharing->entries[i].stages)
            return false;
    }
    return sharing->entries != NULL;
}

bool sharing_plan(const DeviceSetup *setup, CpuTaskFunction *run_members, Sharing *out_sharing,
                  polc_status *status) {
    const CpuEntry *entries = ((const CpuProgram *)setup->program)->entries;
    int32_t entry_count = setup->info->entry_count + 1, threads = setup->threads;
    Heap *heap = setup->heap;
    *out_sharing = (Sharing){.threads = 1};
    if (!allocate_stages(entries, entry_count, heap, out_sharing, status))
        return false;
    int64_t *tallies = heap_allocate(heap, 3 * (size_t)threads * sizeof *tallies, status);
    if (!tallies)
        return false;
    Planner planner = {.sharing = out_sharing,
                       .threads = threads,
                       .members = setup->members,
                       .run_members = run_members,
                       .loads = tallies,
                       .counts = tallies + threads,
                       .cursors = (uint32_t *)(tallies + 2 * threads)};
    share_entries(&planner, entries, entry_count);
    out_sharing->pieces = heap_allocate(heap, planner.piece_count * sizeof(Piece), status);
    if (out_sharing->pieces)
        planner.starts = heap_allocate(heap, planner.start_count * sizeof(uint32_t), status);
    if (!planner.starts)
        return false;
    share_entries(&planner, entries, entry_count);
    return true;
}
