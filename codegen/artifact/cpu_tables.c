/* The stages of the CPU plan, as runtime/cpu/program.h has them. */
#include "codegen/artifact/tables.h"

#include <stdlib.h>

typedef struct {
    Image *image;
    const CpuCode *code;
    int stage_count; /* So far in this entry, in the order of list_stages. */
} StageWriter;

static CpuSpace space_of(Compiler *c, Space space) {
    switch (space) {
    case SPACE_INPUT: return CPU_INPUT;
    case SPACE_OUTPUT: return CPU_OUTPUT;
    case SPACE_STATE: return CPU_STATE;
    case SPACE_CONSTANT: return CPU_CONSTANT;
    case SPACE_CALL: return CPU_CALL;
    case SPACE_SCRATCH: return CPU_SCRATCH;
    case SPACE_CACHE: return CPU_CACHE;
    case SPACE_LOCAL:
    case SPACE_PROLOGUE: break;
    }
    fail_internal(c, "a stage uses a tile's local memory");
}

static void set_place(Compiler *c, CpuPlace *place, const Access *access) {
    const Buffer *buffer = access->buffer;
    int width = dtype_bytes(buffer->dtype);
    place->space = space_of(c, buffer->space);
    place->index = buffer->index;
    place->offset = buffer->offset + access->offset * width;
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        place->loop_strides[depth] = access->loop_strides[depth] * width;
}

static int compare_tile_work(const void *left, const void *right) {
    const CpuTaskCode *a = left, *b = right;
    int64_t a_work = a->work / a->tiles, b_work = b->work / b->tiles;
    return a_work != b_work ? (a_work < b_work ? 1 : -1) : strcmp(a->symbol, b->symbol);
}

static const CpuTask *add_tasks(const StageWriter *writer, const Stage *stage) {
    Image *image = writer->image;
    int count = stage->tasks.count;
    CpuTaskCode *sorted = NEW_ARRAY(image->compiler, CpuTaskCode, count);
    for (int i = 0; i < count; i++)
        sorted[i] = *cpu_task_code(writer->code, stage->tasks.items[i]);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_tile_work);
    CpuTask *tasks = IMAGE_NEW(image, CpuTask, count);
    for (int i = 0; i < count; i++) {
        IMAGE_POINT(image, tasks[i].run, image_symbol(image, sorted[i].symbol));
        tasks[i].tiles = sorted[i].tiles;
        tasks[i].work = sorted[i].work;
    }
    return tasks;
}

static void set_stages(StageWriter *writer, CpuStages *target, const Stages *stages);

static const CpuStage *add_stage(StageWriter *writer, const Stage *source) {
    Image *image = writer->image;
    CpuStage *stage = IMAGE_NEW(image, CpuStage, 1);
    switch (source->kind) {
    case STAGE_TASKS:
        stage->kind = CPU_TASKS;
        stage->index = writer->stage_count++;
        stage->count = source->tasks.count;
        IMAGE_POINT(image, stage->tasks, add_tasks(writer, source));
        break;
    case STAGE_LOOP:
        stage->kind = CPU_LOOP;
        stage->count = source->control.count;
        stage->depth = source->control.depth;
        stage->reverse = source->control.reverse;
        stage->pause_every = source->control.pause_every;
        stage->counted_steps = source->control.counted_steps;
        break;
    case STAGE_IF:
        stage->kind = CPU_IF;
        set_place(image->compiler, &stage->place, &source->control.condition);
        break;
    case STAGE_RANK_SUM:
        stage->kind = CPU_RANK_SUM;
        stage->index = writer->stage_count++;
        stage->count = source->summed->elements;
        set_place(image->compiler, &stage->place, &(Access){source->summed});
        break;
    }
    for (int i = 0; i < COUNT(stage->bodies); i++)
        set_stages(writer, &stage->bodies[i], &source->bodies[i]);
    return stage;
}

static void set_stages(StageWriter *writer, CpuStages *target, const Stages *stages) {
    const CpuStage **items = IMAGE_NEW(writer->image, const CpuStage *, stages->count);
    for (int i = 0; i < stages->count; i++)
        IMAGE_POINT(writer->image, items[i], add_stage(writer, stages->items[i]));
    IMAGE_POINT(writer->image, target->items, items);
    target->count = stages->count;
}

/* A flag for each state, set if some kernel writes it or, failing `only_writes`, uses it at all. */
typedef struct {
    const int64_t *offsets;
    int count;
    bool only_writes;
    bool *flags;
} StateSet;

static void add_buffer(StateSet *set, const Buffer *buffer) {
    int low = 0;
    for (int high = set->count; high - low > 1;) {
        int middle = (low + high) / 2;
        if (set->offsets[middle] <= buffer->offset)
            low = middle;
        else
            high = middle;
    }
    int64_t end = buffer->offset + buffer->elements * dtype_bytes(buffer->dtype);
    for (int i = low; i < set->count && set->offsets[i] < end; i++)
        set->flags[i] = true;
}

static void add_kernel(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    StateSet *set = context;
    for (int i = 0; i < kernel->accesses.count; i++) {
        const Buffer *buffer = kernel->accesses.items[i].buffer;
        if (buffer && buffer->space == SPACE_STATE &&
            (!set->only_writes || kernel_writes(kernel, i)))
            add_buffer(set, buffer);
    }
}

static const bool *states_of(const Unit *unit, const Stages *stages, bool only_writes) {
    int count = unit->program->states.count;
    StateSet set = {state_offsets(unit->compiler, unit->program), count, only_writes,
                    NEW_ARRAY(unit->compiler, bool, count)};
    stages_visit(stages, add_kernel, &set);
    return set.flags;
}

/* So an entry that only fills a replay store, say, does not make any other pack its weights. */
static void set_dependents(Image *image, const Unit *unit, const EntryPlan *plan,
                           const bool *const *cached, CpuEntry *entry) {
    const bool *written = states_of(unit, &plan->stages, true);
    VEC(int32_t) found = {0};
    for (int other = 0; other < unit->program->entries.count; other++) {
        bool depends = false;
        for (int state = 0; state < unit->program->states.count; state++)
            depends |= written[state] && cached[other][state];
        if (depends)
            PUSH(unit->compiler, found, other);
    }
    entry->dependent_count = found.count;
    IMAGE_POINT(image, entry->dependents,
                image_copy(image, found.items, (size_t)found.count * sizeof *found.items));
}

static void set_entry(Image *image, const Unit *unit, const EntryPlan *plan, CpuEntry *entry) {
    StageWriter writer = {image, &unit->cpu};
    set_stages(&writer, &entry->prepare, &plan->prepare);
    set_stages(&writer, &entry->stages, &plan->stages);
    entry->counted_steps = plan->counted_steps;
    entry->stage_count = writer.stage_count;
    entry->scratch_bytes = plan->scratch_bytes;
    entry->cache_bytes = plan->cache_bytes;
    entry->local_bytes = plan->local_bytes;
}

const CpuProgram *add_cpu_program(const Tables *tables) {
    const Unit *unit = tables->unit;
    Image *image = tables->image;
    int count = unit->program->entries.count;
    const EntryPlan *plans = unit->cpu_plan->entries;
    const bool **cached = NEW_ARRAY(unit->compiler, const bool *, count);
    for (int i = 0; i < count; i++)
        cached[i] = states_of(unit, &plans[i].prepare, false);
    CpuEntry *entries = IMAGE_NEW(image, CpuEntry, count + 1);
    for (int i = 0; i < count; i++) {
        set_entry(image, unit, &plans[i], &entries[i]);
        set_dependents(image, unit, &plans[i], cached, &entries[i]);
    }
    set_entry(image, unit, &unit->cpu_plan->init, &entries[count]);

    CpuProgram *program = IMAGE_NEW(image, CpuProgram, 1);
    IMAGE_POINT(image, program->features, image_string(image, unit->cpu_features));
    IMAGE_POINT(image, program->constants, tables->constants);
    IMAGE_POINT(image, program->entries, entries);
    return program;
}
