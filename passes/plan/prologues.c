/* Drops the barrier after a stage that does little, such as a batch's statistics or the last sum of
 * a norm. Its tasks join the next stage, whose workers each work out for themselves what they used
 * to wait for. */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"
#include "passes/plan/merge.h"

enum { PROLOGUE_ALIGNMENT = 16 }; /* That of the widest load. */
enum { READS = 1, WRITES = 2 };

/* What is known of a buffer, for one pair of stages. */
typedef struct {
    unsigned early, late; /* How each stage uses it. */
    int early_writers;
    int readers;     /* In the two stages. */
    bool may_differ; /* Its copy comes from a sum, which the prologue may add in another order. */
    Buffer *copy;    /* In the prologue. */
} Facts;

typedef struct {
    int readers, writers; /* Accesses, in the whole entry. */
} Traffic;

typedef struct {
    Planner *planner;
    VEC(Traffic) traffic; /* By buffer id, as are the next two. */
    VEC(Facts) facts;
    VEC(bool) is_read;
    VEC(const Buffer *) known; /* Those that have facts. */
    Task *prologue;
} Folder;

typedef void AccessVisitor(Folder *f, Access *access, bool writes);

static void visit_kernel(Folder *f, const Kernel *kernel, AccessVisitor *visit) {
    for (int i = 0; i < kernel->accesses.count; i++)
        if (kernel->accesses.items[i].buffer)
            visit(f, &kernel->accesses.items[i], kernel_writes(kernel, i));
}

static void visit_accesses(Folder *f, const Steps *steps, AccessVisitor *visit) {
    FOR_EACH (item, *steps) {
        Step *step = *item;
        if (step->kind == STEP_IF)
            visit(f, &step->control.condition, false);
        if (step->kernel)
            visit_kernel(f, step->kernel, visit);
        for (int i = 0; i < COUNT(step->bodies); i++)
            visit_accesses(f, &step->bodies[i], visit);
    }
}

static void visit_stage(Folder *f, const Stage *stage, AccessVisitor *visit) {
    FOR_EACH (task, stage->tasks)
        visit_accesses(f, &(*task)->steps, visit);
}

static Facts *facts_of(Folder *f, const Buffer *buffer) {
    Facts *facts = &f->facts.items[buffer->id];
    if (!facts->early && !facts->late)
        PUSH(f->planner->compiler, f->known, buffer);
    return facts;
}

static void note_early(Folder *f, Access *access, bool writes) {
    Facts *facts = facts_of(f, access->buffer);
    facts->early |= writes ? WRITES : READS;
    facts->readers += !writes;
    /* Of a stack, earlier steps of the loop have written other parts. */
    facts->early_writers += writes && !access_moves_in_loops(access);
}

static void note_inherited(Folder *f, Access *access, bool writes) {
    if (!writes)
        facts_of(f, access->buffer)->early |= READS;
}

static void note_late(Folder *f, Access *access, bool writes) {
    Facts *facts = facts_of(f, access->buffer);
    facts->late |= writes ? WRITES : READS;
    facts->readers += !writes;
}

static void forget_facts(Folder *f) {
    FOR_EACH (buffer, f->known)
        f->facts.items[(*buffer)->id] = (Facts){0};
    f->known.count = 0;
}

/* Asks the prologue for a buffer that the early stage writes. False if it cannot supply it. */
static bool demand(Folder *f, const Buffer *buffer) {
    Facts *facts = &f->facts.items[buffer->id];
    if (buffer->is_mutable || facts->early_writers != f->traffic.items[buffer->id].writers)
        return false;
    if (!facts->copy) {
        facts->copy = COPY_ARRAY(f->planner->compiler, buffer, 1);
        facts->copy->space = SPACE_PROLOGUE;
        facts->copy->offset = f->prologue->local_bytes;
        f->prologue->local_bytes +=
            round_up(buffer->elements * dtype_bytes(buffer->dtype), PROLOGUE_ALIGNMENT);
    }
    return true;
}

/* Whether the stages could run at once, given a prologue for what passes from one to the other. */
static bool demand_crossing_buffers(Folder *f) {
    FOR_EACH (item, f->known) {
        const Buffer *buffer = *item;
        const Facts *facts = &f->facts.items[buffer->id];
        if (buffer->space == SPACE_CALL && buffer->is_mutable)
            return false; /* A fault word, which kernels write without an access. */
        if (facts->early && (facts->late & WRITES) && buffer->is_mutable)
            return false;
        if ((facts->early & WRITES) && (facts->late & READS) && !demand(f, buffer))
            return false;
    }
    return true;
}

static bool is_needed_write(const Folder *f, const Kernel *kernel, const Instr *instr) {
    return instr_writes(instr) &&
           f->facts.items[kernel->accesses.items[instr->access].buffer->id].copy;
}

static bool writes_needed(const Folder *f, const Kernel *kernel) {
    FOR_EACH (instr, kernel->body)
        if (is_needed_write(f, kernel, instr))
            return true;
    return false;
}

/* The part of the kernel that makes what is needed. */
static Kernel *needed_part(Folder *f, const Kernel *whole) {
    Compiler *c = f->planner->compiler;
    Kernel *kernel = kernel_clone(c, whole);
    kernel->row_axis = NO_VALUE;
    FOR_EACH (instr, kernel->body) {
        bool is_unwanted = instr_writes(instr) && !is_needed_write(f, kernel, instr);
        if (is_unwanted || instr->kind == INSTR_REQUIRE)
            *instr = instr_of(INSTR_CONST, I64, NO_VALUE);
    }
    tidy_kernel(c, kernel, NULL);
    return kernel;
}

static bool copy_kernel(Folder *f, const Kernel *whole, Steps *reversed) {
    Kernel *kernel = needed_part(f, whole);
    PUSH(f->planner->compiler, *reversed, kernel_step(f->planner->compiler, kernel));
    FOR_EACH (access, kernel->accesses)
        if (access->buffer && (f->facts.items[access->buffer->id].early & WRITES) &&
            !demand(f, access->buffer))
            return false;
    return true;
}

/* A loop or a branch is never repeated, so what it writes cannot be asked for. */
static void withhold(Folder *f, Access *access, bool writes) {
    if (writes)
        f->facts.items[access->buffer->id].early_writers = -1;
}

static bool build_prologue(Folder *f, const Stage *early) {
    FOR_EACH (task, early->tasks)
        FOR_EACH (step, (*task)->steps)
            for (int i = 0; i < COUNT((*step)->bodies); i++)
                visit_accesses(f, &(*step)->bodies[i], withhold);
    if (!demand_crossing_buffers(f))
        return false;
    Steps reversed = {0};
    for (int task = early->tasks.count - 1; task >= 0; task--) {
        const Steps *steps = &early->tasks.items[task]->steps;
        for (int i = steps->count - 1; i >= 0; i--) {
            const Kernel *kernel = steps->items[i]->kernel;
            if (kernel && writes_needed(f, kernel) && !copy_kernel(f, kernel, &reversed))
                return false;
        }
    }
    while (reversed.count > 0)
        PUSH(f->planner->compiler, f->prologue->steps, reversed.items[--reversed.count]);
    return true;
}

static bool result_may_differ(const Folder *f, const Kernel *kernel) {
    bool may_differ = kernel->kind == KERNEL_MATMUL;
    FOR_EACH (instr, kernel->body)
        may_differ |= instr->kind == INSTR_REDUCE && (instr->op == OP_ADD || instr->op == OP_MUL) &&
                      is_float(instr->dtype);
    FOR_EACH (access, kernel->accesses)
        may_differ |= access->buffer && f->facts.items[access->buffer->id].may_differ;
    return may_differ;
}

/* Whether other stages would see a tensor with other last bits than the late stage does. Its
 * maximum, taken in one, might then equal none of its elements in the other. */
static bool makes_two_versions(Folder *f, const Steps *copies) {
    FOR_EACH (step, *copies) {
        const Kernel *kernel = (*step)->kernel;
        if (!result_may_differ(f, kernel))
            continue;
        for (int i = 0; i < kernel->accesses.count; i++) {
            if (!kernel_writes(kernel, i))
                continue;
            const Buffer *buffer = kernel->accesses.items[i].buffer;
            Facts *facts = &f->facts.items[buffer->id];
            facts->may_differ = true;
            if (buffer->elements > 1 && f->traffic.items[buffer->id].readers > facts->readers)
                return true;
        }
    }
    return false;
}

static void redirect(Folder *f, Access *access, bool writes) {
    (void)writes;
    Buffer *copy = f->facts.items[access->buffer->id].copy;
    if (copy)
        access->buffer = copy;
}

/* A library reads only memory that all workers share. */
static void note_library_use(Kernel *kernel, int64_t repeats, void *context) {
    (void)repeats;
    for (int i = 0; kernel->placement == PLACE_LIBRARY && i < 2; i++)
        withhold(context, &kernel->accesses.items[i], true);
}

static void add_traffic(Folder *f, const Buffer *buffer, bool writes, int change) {
    while (!f->traffic.items || f->traffic.count <= buffer->id) {
        PUSH(f->planner->compiler, f->traffic, (Traffic){0});
        PUSH(f->planner->compiler, f->facts, (Facts){0});
        PUSH(f->planner->compiler, f->is_read, false);
    }
    Traffic *traffic = &f->traffic.items[buffer->id];
    *(writes ? &traffic->writers : &traffic->readers) += change;
    f->is_read.items[buffer->id] = traffic->readers > 0;
}

static void count_in(Folder *f, Access *access, bool writes) {
    add_traffic(f, access->buffer, writes, 1);
}

static void count_out(Folder *f, Access *access, bool writes) {
    add_traffic(f, access->buffer, writes, -1);
}

/* Drops what only the next stage used to read. */
static void drop_unread(Folder *f, Task *task) {
    Steps *steps = &task->steps;
    for (int i = steps->count - 1; i >= 0; i--) {
        Kernel *kernel = steps->items[i]->kernel;
        if (!kernel)
            continue;
        Kernel *before = kernel_clone(f->planner->compiler, kernel);
        tidy_kernel(f->planner->compiler, kernel, f->is_read.items);
        if (kernel->body.count > 0)
            visit_kernel(f, kernel, count_in);
        visit_kernel(f, before, count_out);
    }
    int kept = 0;
    FOR_EACH (step, *steps)
        if (!(*step)->kernel || (*step)->kernel->body.count > 0)
            steps->items[kept++] = *step;
    steps->count = kept;
}

static void commit(Folder *f, const Stage *early, Stage *late, const Steps *copies) {
    Planner *p = f->planner;
    FOR_EACH (buffer, f->known) {
        Buffer *copy = f->facts.items[(*buffer)->id].copy;
        if (copy) {
            copy->id = p->plan->buffers.count;
            PUSH(p->compiler, p->plan->buffers, copy);
        }
    }
    visit_stage(f, late, count_out);
    visit_stage(f, late, redirect);
    visit_stage(f, late, count_in);
    visit_accesses(f, copies, count_in);
    FOR_EACH (step, *copies)
        (*step)->kernel->id = p->plan->kernel_count++;
    FOR_EACH (task, early->tasks) {
        drop_unread(f, *task);
        if ((*task)->steps.count > 0)
            PUSH(p->compiler, late->tasks, *task);
    }
    late->prologue = f->prologue->steps.count > 0 ? f->prologue : NULL;
}

static bool fold(Folder *f, const Stage *early, Stage *late) {
    Compiler *c = f->planner->compiler;
    if (early->kind != STAGE_TASKS || late->kind != STAGE_TASKS)
        return false;
    forget_facts(f);
    Task *prologue = f->prologue = task_new(c, 1);
    if (early->prologue) {
        prologue->local_bytes = early->prologue->local_bytes;
        FOR_EACH (step, early->prologue->steps)
            PUSH(c, prologue->steps, *step);
        visit_accesses(f, &prologue->steps, note_inherited);
    }
    visit_stage(f, early, note_early);
    visit_stage(f, late, note_late);
    FOR_EACH (task, late->tasks)
        steps_visit(&(*task)->steps, note_library_use, f);
    int inherited = prologue->steps.count;
    if (!build_prologue(f, early))
        return false;
    Steps copies = {prologue->steps.items + inherited, prologue->steps.count - inherited};
    if (makes_two_versions(f, &copies))
        return false;
    visit_accesses(f, &copies, redirect);
    const Target *target = f->planner->target;
    if (!target->accepts_prologue(c, target, prologue))
        return false;
    commit(f, early, late, &copies);
    return true;
}

static void count_stages(Folder *f, const Stages *stages) {
    FOR_EACH (item, *stages) {
        Stage *stage = *item;
        visit_stage(f, stage, count_in);
        if (stage->kind == STAGE_IF)
            count_in(f, &stage->control.condition, false);
        if (stage->kind == STAGE_RANK_SUM)
            add_traffic(f, stage->summed, false, 1);
        for (int i = 0; i < COUNT(stage->bodies); i++)
            count_stages(f, &stage->bodies[i]);
    }
}

static void fold_block(Folder *f, Stages *stages) {
    int kept = 0;
    FOR_EACH (item, *stages) {
        Stage *stage = *item;
        for (int i = 0; i < COUNT(stage->bodies); i++)
            fold_block(f, &stage->bodies[i]);
        if (kept > 0 && fold(f, stages->items[kept - 1], stage))
            kept--;
        stages->items[kept++] = stage;
    }
    stages->count = kept;
}

void fold_small_stages(Planner *p) {
    if (!p->target->accepts_prologue)
        return;
    Folder f = {p};
    count_stages(&f, &p->plan->stages);
    fold_block(&f, &p->plan->stages);
}
