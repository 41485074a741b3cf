/* Turns stages into launches, shares each launch's blocks among its tasks, and models its time. */
#include "codegen/cuda/schedule/launch.h"

#include "base/numbers.h"
#include "codegen/cuda/schedule/dram.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* A graph takes kilobytes and microseconds to make for each node, so a longer loop is replayed. */
enum { UNROLLED_STAGE_LIMIT = 1 << 13 };
_Static_assert((int)CUDA_LOOP_DEPTH == (int)MAX_LOOP_DEPTH, "a kernel gets the step of every loop");

typedef struct {
    Compiler *compiler;
    LaunchList *list;
    const char *name;
    int slots;
    Launch *latest; /* Within the stage being listed. */
} Lister;

static void add_launch(Lister *lister, Launch launch) {
    launch.code.slot = lister->slots++;
    lister->list->launch_count += launch.repeats;
    PUSH(lister->compiler, lister->list->launches, launch);
    lister->latest = &lister->list->launches.items[lister->list->launches.count - 1];
}

/* The task's kernel, if that is all that it has. */
static const Kernel *lone_kernel(const Task *task) {
    if (task->steps.count != 1 || task->local_bytes > 0 || task->members > 1)
        return NULL;
    return task->steps.items[0]->kind == STEP_KERNEL ? task->steps.items[0]->kernel : NULL;
}

static bool moves_with(const Kernel *kernel, unsigned depths) {
    FOR_EACH (access, kernel->accesses)
        for (int depth = 0; depth < MAX_LOOP_DEPTH; depth++)
            if (depths >> depth & 1 && access->loop_strides[depth])
                return true;
    return false;
}

/* A graph can neither skip a call of cuBLAS nor change its addresses. Where it would have to, our
 * own kernel does the work. */
static bool goes_to_library(const LaunchList *list, const Task *task, const Launch *context) {
    const Kernel *kernel = lone_kernel(task);
    return kernel && kernel->placement == PLACE_LIBRARY && !context->guard &&
           !moves_with(kernel, context->replayed_depths) && library_accepts(kernel) &&
           (list->machine->members == 1 || library_takes_members(kernel));
}

static double add_library_calls(Lister *lister, const Kernel *matmul, const Launch *context) {
    double cycles = 0;
    for (int64_t i = 0; i < library_call_count(matmul); i++) {
        Launch launch = *context;
        launch.code = (CudaLaunch){CUDA_GEMM, .gemm = library_call(lister->list, matmul, i)};
        launch.cycles = LAUNCH_CYCLES + library_cycles(&launch.code.gemm);
        PUSH(lister->compiler, launch.kernels, matmul);
        add_launch(lister, launch);
        cycles += launch.cycles;
    }
    return cycles;
}

static Setting lone_setting(const LaunchList *list, const Launch *launch, double sms) {
    const Schedule *schedule = &list->plan->schedule;
    bool may_copy = schedule->async_copies && list->machine->archs.items[0] >= AMPERE;
    return (Setting){.sms = fmax(1, sms / list->machine->members),
                     .precision = list->machine->precision,
                     .async_bytes = may_copy ? SHARED_BYTES - workspace_offset(launch, NULL) : 0,
                     .smallest_tile = schedule->smallest_tile};
}

static Part make_part(const Lister *lister, const Launch *launch, const Task *task, double sms) {
    CudaPrecision precision = lister->list->machine->precision;
    const Kernel *kernel = lone_kernel(task);
    Part part = {task, .is_alone = kernel != NULL, .blocks = task_tiles(task)};
    if (kernel) {
        Setting setting = lone_setting(lister->list, launch, sms);
        part.tiling = tile_kernel(kernel, &setting);
        part.blocks = part.tiling.blocks;
    }
    part.cost = kernel ? part.tiling.cost : task_cost(lister->compiler, task, precision);
    Uses uses = {0};
    collect_uses(lister->compiler, &task->steps, &uses);
    FOR_EACH (use, uses)
        part.needs_prologue |= use->buffer->space == SPACE_PROLOGUE;
    return part;
}

static double part_use(const Part *part) {
    return (double)part->blocks * (part->cost.busy + part->cost.waiting / 2);
}

/* Tiles each lone kernel again, for the SMs that it can expect beside the launch's other parts. */
static void share_sms(const Lister *lister, Launch *launch) {
    double total = 0;
    FOR_EACH (part, launch->parts)
        total += part_use(part);
    FOR_EACH (part, launch->parts)
        if (part->is_alone)
            *part =
                make_part(lister, launch, part->task, fmax(1, SM_COUNT * part_use(part) / total));
}

/* Blocks start in order, so the slowest go first. */
static bool goes_before(const Part *a, const Part *b) {
    if (a->needs_prologue != b->needs_prologue)
        return a->needs_prologue;
    return grid_cycles(a->cost, 1, SM_COUNT) > grid_cycles(b->cost, 1, SM_COUNT);
}

static void sort_parts(Launch *launch) {
    Part *parts = launch->parts.items;
    for (int i = 1; i < launch->parts.count; i++) {
        Part part = parts[i];
        int place = i;
        for (; place > 0 && goes_before(&part, &parts[place - 1]); place--)
            parts[place] = parts[place - 1];
        parts[place] = part;
    }
}

typedef struct {
    const Lister *lister;
    Launch *launch;
    const Part *part;
} PartVisit;

static void note_kernel(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    const PartVisit *visit = context;
    const Part *part = visit->part;
    Launch *launch = visit->launch;
    Setting setting = {.task = part->task, .precision = visit->lister->list->machine->precision};
    Tiling tiling = part->is_alone ? part->tiling : tile_kernel(kernel, &setting);
    int64_t offset = workspace_offset(launch, part->task == launch->prologue ? NULL : part->task);
    uint32_t *shared_bytes = &launch->code.kernel.shared_bytes;
    *shared_bytes = max_i64(*shared_bytes, offset + tiling.workspace_bytes);
    PUSH(visit->lister->compiler, launch->kernels, kernel);
}

static double add_kernel_launch(Lister *lister, Launch launch) {
    share_sms(lister, &launch);
    sort_parts(&launch);
    launch.code = (CudaLaunch){.kind = CUDA_KERNEL};
    launch.code.kernel.name = string_format(lister->compiler, "%s_%d", lister->name, lister->slots);
    Part prologue = {launch.prologue};
    if (launch.prologue) {
        prologue.cost =
            task_cost(lister->compiler, prologue.task, lister->list->machine->precision);
        steps_visit(&prologue.task->steps, note_kernel, &(PartVisit){lister, &launch, &prologue});
    }
    Load load = {0};
    int64_t blocks = 0, members = lister->list->machine->members;
    bool holds_weights = false;
    FOR_EACH (part, launch.parts) {
        steps_visit(&part->task->steps, note_kernel, &(PartVisit){lister, &launch, part});
        cost_add(&part->cost, prologue.cost, part->needs_prologue);
        load_add(&load, part->cost, part->blocks * members, SM_COUNT);
        blocks += part->blocks;
        holds_weights |= part->cost.holds_weights;
    }
    if (blocks > INT_MAX)
        fail_at(lister->compiler, lister->list->plan->entry->span,
                "this entry needs more blocks than a CUDA grid can have");
    launch.code.kernel.blocks = (uint32_t)blocks;
    /* Registers are traded for resident blocks only where there are blocks to be resident. */
    launch.resident_blocks = blocks * members > SM_COUNT && !holds_weights ? 2 : 1;
    launch.cycles = LAUNCH_CYCLES + load_cycles(&load, SM_COUNT);
    add_launch(lister, launch);
    return launch.cycles;
}

static void add_tasks(Lister *lister, const Stage *stage, const Launch *context) {
    LaunchList *list = lister->list;
    Launch launch = *context;
    launch.prologue = stage->prologue;
    lister->latest = NULL;
    double library = 0, own = 0;
    FOR_EACH (task, stage->tasks) {
        if (goes_to_library(list, *task, context))
            library += add_library_calls(lister, lone_kernel(*task), context);
        else
            PUSH(lister->compiler, launch.parts, make_part(lister, &launch, *task, SM_COUNT));
    }
    if (launch.parts.count > 0)
        own = add_kernel_launch(lister, launch);
    if (!lister->latest)
        return;
    double cycles = library + own - (library > 0 && own > 0 ? LAUNCH_CYCLES : 0);
    double dram = dram_cycles(lister->compiler, list->plan, stage,
                              __builtin_popcount(context->loop_depths), context->miss_rate);
    double stall = fmax(0, LAUNCH_CYCLES + dram - cycles);
    lister->latest->code.ends_stage = true;
    lister->latest->cycles += stall;
    list->cycles += (cycles + stall) * (double)context->repeats;
}

static void add_rank_sum(Lister *lister, const Buffer *summed, Launch launch) {
    if (summed->space != SPACE_SCRATCH)
        fail_internal(lister->compiler, "a sum over ranks is not in scratch");
    launch.code = (CudaLaunch){.kind = CUDA_RANK_SUM, .ends_stage = true};
    launch.code.sum.offset = summed->offset;
    launch.code.sum.elements = summed->elements;
    launch.cycles = rank_sum_cycles(summed->elements);
    lister->list->cycles += launch.cycles * (double)launch.repeats;
    add_launch(lister, launch);
}

static void add_stages(Lister *lister, const Stages *stages, const Launch *context);

/* Infinite if there is a pause, which no graph can hold. */
static double unrolled_stages(const Stage *stage) {
    double count = stage->kind == STAGE_TASKS || stage->kind == STAGE_RANK_SUM;
    for (int i = 0; i < COUNT(stage->bodies); i++)
        FOR_EACH (inner, stage->bodies[i])
            count += unrolled_stages(*inner);
    if (stage->kind != STAGE_LOOP)
        return count;
    return stage->control.pause_every ? INFINITY : count * (double)stage->control.count;
}

static void add_loop(Lister *lister, const Stage *stage, Launch context) {
    LaunchList *list = lister->list;
    const Control *control = &stage->control;
    int position = list->launches.count;
    if (control->count > INT_MAX)
        fail_at(lister->compiler, list->plan->entry->span,
                "a scan here has too many steps for CUDA");
    PUSH(lister->compiler, list->launches, (Launch){.code.kind = CUDA_LOOP});
    context.repeats *= control->count;
    context.loop_depths |= 1U << control->depth;
    bool is_replayed = unrolled_stages(stage) > UNROLLED_STAGE_LIMIT;
    context.replayed_depths |= (unsigned)is_replayed << control->depth;
    list->cycles += is_replayed ? REPLAY_CYCLES * (double)context.repeats : 0;
    context.miss_rate =
        miss_rate(lister->compiler, list->plan, &stage->bodies[0], control->depth + 1);
    add_stages(lister, &stage->bodies[0], &context);
    CudaLaunch *code = &list->launches.items[position].code;
    code->loop.count = (int32_t)control->count;
    code->loop.depth = control->depth;
    code->loop.reverse = control->reverse;
    code->loop.is_replayed = is_replayed;
    code->loop.pause_every = control->pause_every;
    code->loop.counted_steps = control->counted_steps;
    code->loop.length = list->launches.count - position - 1;
}

static void add_branch(Lister *lister, const Stage *stage, const Launch *context) {
    for (int arm = 0; arm < 2; arm++) {
        Guard *guard = NEW(lister->compiler, Guard);
        *guard = (Guard){&stage->control.condition, arm == 0, context->guard};
        Launch inner = *context;
        inner.guard = guard;
        add_stages(lister, &stage->bodies[arm], &inner);
    }
}

/* `context` holds only what the enclosing loops and branches give each launch. */
static void add_stages(Lister *lister, const Stages *stages, const Launch *context) {
    FOR_EACH (item, *stages) {
        const Stage *stage = *item;
        switch (stage->kind) {
        case STAGE_TASKS: add_tasks(lister, stage, context); break;
        case STAGE_LOOP: add_loop(lister, stage, *context); break;
        case STAGE_IF: add_branch(lister, stage, context); break;
        case STAGE_RANK_SUM: add_rank_sum(lister, stage->summed, *context); break;
        }
    }
}

LaunchList launch_list(Compiler *c, const EntryPlan *plan, const char *name,
                       const CudaMachine *machine) {
    LaunchList list = {
        .plan = plan, .machine = machine, .code = lay_out_ports(c, plan, machine->members)};
    Lister lister = {c, &list, name};
    add_stages(&lister, &plan->stages,
               &(Launch){.repeats = 1, .miss_rate = miss_rate(c, plan, &plan->stages, 0)});
    return list;
}

/* Entry names may be any identifier of the language, so the position keeps them apart. */
static const char *kernel_prefix(Compiler *c, const Entry *entry, int position) {
    char *prefix = (char *)string_format(c, "e%d_%.40s", position, entry->name);
    for (char *letter = prefix; *letter; letter++)
        if (!isascii(*letter) || !isalnum(*letter))
            *letter = '_';
    return prefix;
}

const CudaProgram *cuda_program(Compiler *c, const CudaMachine *single, const Plan *plan) {
    CudaMachine *machine = COPY_ARRAY(c, single, 1);
    machine->members = (int)max_i64(1, plan->program->population);
    machine->state_bytes = state_offsets(c, plan->program)[plan->program->states.count];
    CudaProgram *program = NEW(c, CudaProgram);
    *program = (CudaProgram){machine->archs};
    /* Initial values are the same on every device. */
    CudaMachine *exact = COPY_ARRAY(c, machine, 1);
    exact->precision = CUDA_FLOAT32;
    int count = plan->program->entries.count;
    for (int i = 0; i <= count; i++) {
        const EntryPlan *entry = i < count ? &plan->entries[i] : &plan->init;
        PUSH(c, program->entries,
             launch_list(c, entry, kernel_prefix(c, entry->entry, i), i < count ? machine : exact));
        overlap_launches(c, &program->entries.items[i]);
    }
    return program;
}
