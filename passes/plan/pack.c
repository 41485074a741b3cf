/* Copies a matmul's right operand into panels, as early and as seldom as it can: outside loops,
 * once for all who use it, and between calls if it is state that the entry never writes. */
#include "passes/plan/lower.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

#include <string.h>

static bool changes_in(const Block *block, const Access *source) {
    const Buffer *buffer = source->buffer;
    if (block->is_loop && source->loop_strides[block->loop_depth - 1])
        return true;
    if (buffer->space == SPACE_STATE)
        return block->writes[buffer->index];
    return buffer->is_mutable || buffer->id >= block->first_buffer;
}

bool is_fixed_state(const Lowering *l, const Access *access) {
    for (const Block *block = l->block; block; block = block->outer)
        if (changes_in(block, access))
            return false;
    return access->buffer->space == SPACE_STATE;
}

static bool is_fixed_between_calls(const Lowering *l, const Kernel *pack) {
    for (int axis = 0; axis < pack->axis_count; axis++)
        if (pack->axes[axis].extent.bound)
            return false;
    return is_fixed_state(l, &pack->accesses.items[0]);
}

static Block *home_of(Lowering *l, const Kernel *pack) {
    if (is_fixed_between_calls(l, pack))
        return &l->prepare;
    Block *block = l->block;
    while (block->is_loop && !changes_in(block, &pack->accesses.items[0]))
        block = block->outer;
    return block;
}

static const PackedOperand *find_packed(const Block *block, const PackedOperand *wanted) {
    for (; block; block = block->outer)
        FOR_EACH (known, block->packed) {
            bool same =
                known->panel == wanted->panel && access_equal(&known->source, &wanted->source);
            for (int axis = 0; same && axis < MAX_AXES; axis++)
                same = dim_equal(known->dims[axis], wanted->dims[axis]);
            if (same)
                return known;
        }
    return NULL;
}

/* The axes of the matmul that its right operand moves along. Returns their number. */
static int operand_axes(const Kernel *matmul, int *out_axes) {
    int count = 0;
    for (int axis = 0; axis < matmul->axis_count; axis++)
        if (axis >= n_axis(matmul) || matmul->accesses.items[1].strides[axis])
            out_axes[count++] = axis;
    return count;
}

static Access new_panels(Lowering *l, const Kernel *pack, Space space) {
    Access packed = {0};
    int64_t stride = 1;
    for (int axis = k_axis(pack); axis >= 0; axis--) {
        int64_t size = pack->axes[axis].extent.size;
        packed.strides[axis] = stride;
        stride *= axis == n_axis(pack) ? round_up(size, pack->panel) : size;
    }
    packed.buffer = buffer_new(l->planner, space, F32, stride);
    return packed;
}

void pack_operand(Lowering *l, Kernel *matmul, int panel) {
    int axes[MAX_AXES];
    int count = operand_axes(matmul, axes);
    Kernel *pack = NEW(l->compiler, Kernel);
    *pack = (Kernel){.kind = KERNEL_PACK, .panel = panel};
    memcpy(pack->axes, matmul->axes, sizeof pack->axes);
    PUSH(l->compiler, pack->accesses, matmul->accesses.items[1]);
    kernel_select_axes(pack, axes, count);

    PackedOperand operand = {.source = pack->accesses.items[0], .panel = panel};
    for (int axis = 0; axis < count; axis++) {
        operand.dims[axis] = pack->axes[axis].extent;
        pack->axes[axis].role = AXIS_PARALLEL;
    }
    Block *home = home_of(l, pack);
    const PackedOperand *known = find_packed(home, &operand);
    if (known) {
        operand = *known;
    } else {
        operand.packed = new_panels(l, pack, home == &l->prepare ? SPACE_CACHE : SPACE_SCRATCH);
        PUSH(l->compiler, pack->accesses, operand.packed);
        if (kernel_work(pack) > l->planner->target->serial_work)
            pack->placement = PLACE_ALONE;
        append_kernel(l, home, pack);
        /* A carry changes without notice, so its panels serve this matmul alone. */
        if (operand.source.buffer->space == SPACE_STATE || !operand.source.buffer->is_mutable)
            PUSH(l->compiler, home->packed, operand);
    }

    Access *rhs = &matmul->accesses.items[1];
    *rhs = (Access){.buffer = operand.packed.buffer};
    for (int axis = 0; axis < count; axis++)
        rhs->strides[axes[axis]] = operand.packed.strides[axis];
    matmul->panel = panel;
}

void forget_packed(Lowering *l, const Buffer *buffer) {
    for (Block *block = l->block; block; block = block->outer) {
        int kept = 0;
        FOR_EACH (known, block->packed)
            if (known->source.buffer != buffer)
                block->packed.items[kept++] = *known;
        block->packed.count = kept;
    }
}
