/* Copies a matmul's right operand into panels, as early and as seldom as it can: outside loops,
 * once for all who use it, and between calls if it is state that the entry never writes. */
#include "passes/plan/context.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

typedef struct Block {
    struct Block *outer;
    Steps *steps;
    const Step *loop; /* That it is the body of, or NULL. */
} Block;

/* Panels that are up to date, as long as their block is open. */
typedef struct Ready {
    const Kernel *pack;
    const Block *block;
    struct Ready *next;
} Ready;

typedef struct {
    bool is_written;   /* Anywhere in the entry. */
    unsigned in_loops; /* Bit d: the open loop at depth d writes it. */
    bool is_rectified; /* A ReLU made it. */
    Ready *ready;
} Operand;

typedef struct {
    Planner *planner;
    Operand *operands; /* By buffer id, for the buffers that there were before. */
    int operand_count;
    Block *block;
    unsigned depth_bit; /* Of the loop that is being entered or left. */
} Packer;

static void note_write(Buffer *buffer, bool writes, void *context) {
    ((Packer *)context)->operands[buffer->id].is_written |= writes;
}

static void forget_panels(Buffer *buffer, bool writes, void *context) {
    Packer *packer = context;
    if (writes && buffer->id < packer->operand_count)
        packer->operands[buffer->id].ready = NULL;
}

static void enter_loop(Buffer *buffer, bool writes, void *context) {
    Packer *packer = context;
    forget_panels(buffer, writes, packer);
    if (writes)
        packer->operands[buffer->id].in_loops |= packer->depth_bit;
}

static void leave_loop(Buffer *buffer, bool writes, void *context) {
    Packer *packer = context;
    if (writes && buffer->id < packer->operand_count)
        packer->operands[buffer->id].in_loops &= ~packer->depth_bit;
}

/* Where a matmul's panels can be made, and how many of its runs they then serve. */
typedef struct {
    Block *block; /* NULL for between calls. */
    int64_t runs;
} Home;

static bool is_fixed_between_calls(const Packer *packer, const Kernel *matmul) {
    const Access *source = &matmul->accesses.items[1];
    for (int axis = 0; axis < matmul->axis_count; axis++)
        if (matmul->axes[axis].extent.bound && source->strides[axis])
            return false;
    return source->buffer->space == SPACE_STATE &&
           !packer->operands[source->buffer->id].is_written && !access_moves_in_loops(source);
}

static Home find_home(const Packer *packer, const Kernel *matmul) {
    if (is_fixed_between_calls(packer, matmul))
        return (Home){NULL, UNLIMITED};
    const Access *source = &matmul->accesses.items[1];
    Home home = {packer->block, 1};
    for (; home.block->loop; home.block = home.block->outer) {
        int depth = home.block->loop->control.depth;
        if (source->loop_strides[depth] ||
            packer->operands[source->buffer->id].in_loops >> depth & 1)
            break;
        home.runs =
            min_i64(home.runs, INT32_MAX) * min_i64(home.block->loop->control.count, INT32_MAX);
    }
    return home;
}

static bool is_within(const Block *block, const Block *outer) {
    while (block && block != outer)
        block = block->outer;
    return block == outer;
}

static bool same_pack(const Kernel *a, const Kernel *b) {
    for (int axis = 0; axis < MAX_AXES; axis++)
        if (!dim_equal(a->axes[axis].extent, b->axes[axis].extent))
            return false;
    return a->panel == b->panel && access_equal(&a->accesses.items[0], &b->accesses.items[0]);
}

/* With a spare row, a back end can leave out the weights that meet a zero. That pays for one row of
 * a ReLU's results, if there are enough to outweigh listing the others, and few enough for a list.
 */
static bool wants_spare_row(const Kernel *matmul) {
    enum { FEWEST_COLUMNS = 64, LEAST_DEPTH = 64, MOST_DEPTH = 4096 };
    return matmul->is_rectified && matmul->placement == PLACE_IN_ROWS && m_size(matmul) == 1 &&
           n_size(matmul) >= FEWEST_COLUMNS && k_size(matmul) >= LEAST_DEPTH &&
           k_size(matmul) <= MOST_DEPTH;
}

static Access new_panels(Planner *p, const Kernel *pack, Space space, bool has_spare_row) {
    Access packed = {0};
    int64_t stride = 1;
    for (int axis = k_axis(pack); axis >= 0; axis--) {
        int64_t size = pack->axes[axis].extent.size + (has_spare_row && axis == k_axis(pack));
        packed.strides[axis] = stride;
        stride *= axis == n_axis(pack) ? round_up(size, pack->panel) : size;
    }
    packed.buffer = buffer_new(p, space, F32, stride);
    return packed;
}

/* Emits the pack, unless its panels are ready. Returns the one that makes them. */
static const Kernel *emit_pack(Packer *packer, Kernel *pack, Block *home, bool has_spare_row) {
    Planner *p = packer->planner;
    Ready **list = &packer->operands[pack->accesses.items[0].buffer->id].ready;
    for (const Ready *ready = *list; ready; ready = ready->next)
        if (is_within(packer->block, ready->block) && same_pack(ready->pack, pack))
            return ready->pack;
    for (const Block *left = packer->block; left != home; left = left->outer)
        if (left->loop)
            pack->loop_counts[left->loop->control.depth] = 0;
    PUSH(p->compiler, pack->accesses,
         new_panels(p, pack, home ? SPACE_SCRATCH : SPACE_CACHE, has_spare_row));
    if (!home)
        pack->row_axis = NO_VALUE;
    if (pack->row_axis == NO_VALUE && kernel_work(pack) > p->schedule->serial_work)
        pack->placement = PLACE_ALONE;
    append_kernel(p, home ? home->steps : unstaged_steps(p, &p->plan->prepare), pack);
    *list = COPY_ARRAY(p->compiler, (&(Ready){pack, home, *list}), 1);
    return pack;
}

/* The pack has the axes of the matmul that the operand moves along. If the matmul's rows are among
 * those, each tile packs its own part. */
static void pack_operand(Packer *packer, Kernel *matmul, int panel, Block *home) {
    Compiler *c = packer->planner->compiler;
    Access *operand = &matmul->accesses.items[1];
    Kernel *pack = kernel_clone(c, matmul);
    pack->kind = KERNEL_PACK;
    pack->placement = PLACE_IN_ROWS;
    pack->row_axis = NO_VALUE;
    pack->panel = panel;
    pack->accesses.items[0] = *operand;
    pack->accesses.count = 1;
    pack->body.count = 0;
    pack->axes[k_axis(pack)].role = AXIS_PARALLEL;
    int axes[MAX_AXES], count = 0;
    for (int axis = 0; axis < matmul->axis_count; axis++) {
        if (axis < n_axis(matmul) && !operand->strides[axis])
            continue;
        if (axis == matmul->row_axis && matmul->placement == PLACE_IN_ROWS)
            pack->row_axis = count;
        axes[count++] = axis;
    }
    kernel_select_axes(pack, axes, count);

    bool has_spare_row = !home && wants_spare_row(matmul);
    const Access *panels = &emit_pack(packer, pack, home, has_spare_row)->accesses.items[1];
    *operand = (Access){panels->buffer};
    for (int axis = 0; axis < count; axis++)
        operand->strides[axes[axis]] = panels->strides[axis];
    matmul->panel = panel;
}

static bool is_zero(const Instr *instr) {
    return instr->kind == INSTR_CONST && is_float(instr->dtype) && instr->value.f == 0;
}

/* Whether the value is a ReLU's result, tells where that is zero, or is zero in the same places.
 * A wrong guess costs only time. */
static bool is_rectified(const Packer *packer, const Kernel *kernel, int position) {
    const Instr *body = kernel->body.items, *instr = &body[position];
    if (instr->kind == INSTR_LOAD)
        return packer->operands[kernel->accesses.items[instr->access].buffer->id].is_rectified;
    if (instr->kind != INSTR_COMPUTE)
        return false;
    bool is_gradient =
        (instr->op == OP_LE || instr->op == OP_WHERE) && is_zero(&body[instr->args[1]]);
    return instr->op == OP_RELU || (is_gradient && is_rectified(packer, kernel, instr->args[0]));
}

static void note_rectified(Packer *packer, Kernel *kernel) {
    if (kernel->kind == KERNEL_MATMUL)
        kernel->is_rectified = packer->operands[kernel->accesses.items[0].buffer->id].is_rectified;
    FOR_EACH (instr, kernel->body) {
        if (instr->kind != INSTR_STORE || !is_rectified(packer, kernel, instr->args[0]))
            continue;
        const Buffer *result = kernel->accesses.items[instr->access].buffer;
        bool fills_most = 4 * kernel_points(kernel) > 3 * result->elements;
        packer->operands[result->id].is_rectified |= fills_most;
    }
}

static void pack_block(Packer *packer, Steps *steps, const Step *loop);

static void pack_step(Packer *packer, Step *step) {
    const Target *target = packer->planner->target;
    Kernel *kernel = step->kernel;
    if (kernel)
        note_rectified(packer, kernel);
    if (kernel && kernel->kind == KERNEL_MATMUL) {
        Home home = find_home(packer, kernel);
        int panel = target->pack_panel(target, kernel, home.runs);
        if (panel)
            pack_operand(packer, kernel, panel, home.block);
    }
    if (step->kind == STEP_LOOP) {
        packer->depth_bit = 1U << step->control.depth;
        step_visit_buffers(step, enter_loop, packer);
        pack_block(packer, &step->bodies[0], step);
        packer->depth_bit = 1U << step->control.depth;
        step_visit_buffers(step, leave_loop, packer);
    } else if (step->kind == STEP_IF) {
        pack_block(packer, &step->bodies[0], NULL);
        pack_block(packer, &step->bodies[1], NULL);
    } else {
        step_visit_buffers(step, forget_panels, packer);
    }
}

static void pack_block(Packer *packer, Steps *steps, const Step *loop) {
    Compiler *c = packer->planner->compiler;
    Steps before = *steps;
    *steps = (Steps){0};
    packer->block = COPY_ARRAY(c, (&(Block){packer->block, steps, loop}), 1);
    FOR_EACH (step, before) {
        pack_step(packer, *step);
        PUSH(c, *steps, *step);
    }
    packer->block = packer->block->outer;
}

void pack_operands(Planner *p) {
    if (!p->target->pack_panel)
        return;
    int count = p->plan->buffers.count;
    Packer packer = {p, NEW_ARRAY(p->compiler, Operand, count), count};
    Steps *steps = unstaged_steps(p, &p->plan->stages);
    FOR_EACH (step, *steps)
        step_visit_buffers(*step, note_write, &packer);
    pack_block(&packer, steps, NULL);
}
