/* The stages of the CPU plan, as runtime/cpu/program.h has them. */
#include "codegen/tables.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct {
    Text *out;
    const CpuCode *code;
    int stage_count; /* So far in this entry, in the order of list_stages. */
} StageWriter;

static const char *space_name(Compiler *c, Space space) {
    switch (space) {
    case SPACE_INPUT: return "CPU_INPUT";
    case SPACE_OUTPUT: return "CPU_OUTPUT";
    case SPACE_STATE: return "CPU_STATE";
    case SPACE_CONSTANT: return "CPU_CONSTANT";
    case SPACE_CALL: return "CPU_CALL";
    case SPACE_SCRATCH: return "CPU_SCRATCH";
    case SPACE_CACHE: return "CPU_CACHE";
    case SPACE_LOCAL:
    case SPACE_PROLOGUE: break;
    }
    fail_internal(c, "a stage uses a tile's local memory");
}

static void print_place(Text *out, const Access *access) {
    const Buffer *buffer = access->buffer;
    int width = dtype_bytes(buffer->dtype);
    text_printf(out, ".place = {%s, %d, %" PRId64 ", {", space_name(out->compiler, buffer->space),
                buffer->index, buffer->offset + access->offset * width);
    for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
        text_printf(out, "%" PRId64 ", ", access->loop_strides[depth] * width);
    text_printf(out, "}}, ");
}

static int compare_tile_work(const void *left, const void *right) {
    const CpuTaskCode *a = left, *b = right;
    int64_t a_work = a->work / a->tiles, b_work = b->work / b->tiles;
    return a_work != b_work ? (a_work < b_work ? 1 : -1) : strcmp(a->symbol, b->symbol);
}

static void print_tasks(StageWriter *writer, const Stage *stage) {
    int count = stage->tasks.count;
    CpuTaskCode *tasks = NEW_ARRAY(writer->out->compiler, CpuTaskCode, count);
    for (int i = 0; i < count; i++)
        tasks[i] = *cpu_task_code(writer->code, stage->tasks.items[i]);
    qsort(tasks, (size_t)count, sizeof *tasks, compare_tile_work);
    text_printf(writer->out, "CPU_TASKS, %d, %d, (const CpuTask[]){", writer->stage_count++, count);
    for (int i = 0; i < count; i++)
        text_printf(writer->out, "{%s, %" PRId64 ", %" PRId64 "}, ", tasks[i].symbol,
                    tasks[i].tiles, tasks[i].work);
    text_printf(writer->out, "{0}}, ");
}

static void print_stages(StageWriter *writer, const Stages *stages);

static void print_stage(StageWriter *writer, const Stage *stage) {
    Text *out = writer->out;
    text_printf(out, "\n  &(const CpuStage){");
    switch (stage->kind) {
    case STAGE_TASKS: print_tasks(writer, stage); break;
    case STAGE_LOOP:
        text_printf(out, "CPU_LOOP, .count = %" PRId64 ", .depth = %d, .reverse = %d, ",
                    stage->control.count, stage->control.depth, stage->control.reverse);
        break;
    case STAGE_IF:
        text_printf(out, "CPU_IF, ");
        print_place(out, &stage->control.condition);
        break;
    case STAGE_RANK_SUM:
        text_printf(out, "CPU_RANK_SUM, %d, %" PRId64 ", ", writer->stage_count++,
                    stage->summed->elements);
        print_place(out, &(Access){stage->summed});
        break;
    }
    text_printf(out, ".bodies = {");
    print_stages(writer, &stage->bodies[0]);
    print_stages(writer, &stage->bodies[1]);
    text_printf(out, "}}, ");
}

static void print_stages(StageWriter *writer, const Stages *stages) {
    if (!stages->count) {
        text_printf(writer->out, "{0}, ");
        return;
    }
    text_printf(writer->out, "{(const CpuStage *const[]){");
    FOR_EACH (stage, *stages)
        print_stage(writer, *stage);
    text_printf(writer->out, "}, %d}, ", stages->count);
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
static void print_dependents(Text *out, const Unit *unit, const EntryPlan *plan,
                             const bool *const *cached) {
    const bool *written = states_of(unit, &plan->stages, true);
    Text list = {unit->compiler};
    int count = 0;
    for (int entry = 0; entry < unit->program->entries.count; entry++) {
        bool depends = false;
        for (int state = 0; state < unit->program->states.count; state++)
            depends |= written[state] && cached[entry][state];
        if (depends)
            text_printf(&list, "%d, ", entry);
        count += depends;
    }
    text_printf(out, "%d, (const int32_t[]){%s0}", count, text_string(&list));
}

static void print_entry(Text *out, const Unit *unit, const EntryPlan *plan,
                        const bool *const *cached) {
    StageWriter writer = {out, &unit->cpu};
    text_printf(out, "{");
    print_stages(&writer, &plan->prepare);
    print_stages(&writer, &plan->stages);
    text_printf(out, "%" PRId64 ", %" PRId64 ", %" PRId64 ", %d, ", plan->scratch_bytes,
                plan->cache_bytes, plan->local_bytes, writer.stage_count);
    print_dependents(out, unit, plan, cached);
    text_printf(out, "},\n");
}

void cpu_tables_print(Text *out, const Unit *unit) {
    text_printf(out, "#include \"runtime/cpu/program.h\"\n");
    FOR_EACH (task, unit->cpu.tasks)
        text_printf(out, "CpuTaskFunction %s;\n", task->symbol);
    text_printf(out,
                "static const CpuProgram polc_cpu_program = {\"%s\", polc_cpu_constants, "
                "(const CpuEntry[]){\n",
                unit->cpu_features);
    int count = unit->program->entries.count;
    const bool **cached = NEW_ARRAY(unit->compiler, const bool *, count);
    for (int i = 0; i < count; i++)
        cached[i] = states_of(unit, &unit->cpu_plan->entries[i].prepare, false);
    for (int i = 0; i < count; i++)
        print_entry(out, unit, &unit->cpu_plan->entries[i], cached);
    print_entry(out, unit, &unit->cpu_plan->init, cached);
    text_printf(out, "}};\n");
}
