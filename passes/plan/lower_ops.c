/* A kernel for each op that computes or moves data. */
#include "passes/plan/lower.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"
#include "passes/plan/affine.h"

#include <string.h>

const Tensor *operand_of(const Lowering *l, const Node *node, int index) {
    return l->values[node->inputs[index]->id];
}

Kernel *kernel_over(Lowering *l, const Shape *shape) {
    Kernel *kernel = NEW(l->compiler, Kernel);
    kernel->axis_count = shape->rank;
    for (int axis = 0; axis < shape->rank; axis++)
        kernel->axes[axis].extent = shape->dims[axis];
    return kernel;
}

int add_load(Lowering *l, Kernel *kernel, const Tensor *tensor) {
    static const InstrKind kinds[] = {
        [TENSOR_MEMORY] = INSTR_LOAD, [TENSOR_CONST] = INSTR_CONST, [TENSOR_INDEX] = INSTR_INDEX};
    Instr instr = instr_of(kinds[tensor->kind], tensor->type.dtype, NO_VALUE);
    instr.value = tensor->value;
    return kernel_append(l->compiler, kernel, instr,
                         tensor->kind == TENSOR_CONST ? NULL : &tensor->access);
}

int add_binary(Lowering *l, Kernel *kernel, Op op, int x, int y) {
    Instr instr =
        instr_of(INSTR_COMPUTE, op_is(op, COMPARES) ? BOOL : kernel->body.items[x].dtype, x);
    instr.op = op;
    instr.args[1] = y;
    return kernel_append(l->compiler, kernel, instr, NULL);
}

void add_store(Lowering *l, Kernel *kernel, const Tensor *to, int value) {
    kernel_append(l->compiler, kernel, instr_of(INSTR_STORE, to->type.dtype, value), &to->access);
}

Instr write_instr(Op combine, Dtype dtype, int value) {
    Instr instr = instr_of(combine == REPLACE ? INSTR_STORE : INSTR_ACCUMULATE, dtype, value);
    instr.op = combine;
    return instr;
}

static void add_reduce(Lowering *l, Kernel *kernel, const Tensor *to, Op combine, int value) {
    bool reduces = kernel_role_points(kernel, AXIS_REDUCED) > 1;
    Instr instr = instr_of(reduces ? INSTR_REDUCE : INSTR_STORE, to->type.dtype, value);
    instr.op = combine;
    kernel_append(l->compiler, kernel, instr, &to->access);
}

static int add_compute(Lowering *l, Kernel *kernel, const Node *node, const Tensor **leader);

/* `leader` becomes the first operand whose layout the result can follow. */
static int add_operand(Lowering *l, Kernel *kernel, const Node *node, const Tensor **leader) {
    if (l->uses[node->id].is_inlined) {
        if (!l->inlined_at[node->id])
            l->inlined_at[node->id] = 1 + add_compute(l, kernel, node, leader);
        return l->inlined_at[node->id] - 1;
    }
    const Tensor *tensor = l->values[node->id];
    if (!*leader && tensor_is_full(tensor))
        *leader = tensor;
    return add_load(l, kernel, tensor);
}

static int add_compute(Lowering *l, Kernel *kernel, const Node *node, const Tensor **leader) {
    Instr instr = instr_of(INSTR_COMPUTE, node->type.dtype, NO_VALUE);
    instr.op = node->op;
    for (int i = 0; i < node->input_count; i++)
        instr.args[i] = add_operand(l, kernel, node->inputs[i], leader);
    kernel_add_span(l->compiler, kernel, node->span);
    kernel_add_work(l->compiler, kernel, node_purpose(node));
    return kernel_append(l->compiler, kernel, instr, NULL);
}

static Layout layout_following(const Tensor *leader) {
    return leader ? tensor_layout(leader) : layout_row_major();
}

/* Puts the axes in the order of `layout`, and drops those of size 1. */
static void arrange_axes(Kernel *kernel, Layout layout) {
    int order[MAX_AXES], count = 0;
    for (int i = 0; i < kernel->axis_count; i++) {
        int axis = i < MAX_RANK ? layout.order[i] : i;
        if (kernel->axes[axis].extent.size > 1)
            order[count++] = axis;
    }
    kernel_select_axes(kernel, order, count);
}

void finish_kernel(Lowering *l, Kernel *kernel) {
    kernel->row_axis = NO_VALUE;
    memcpy(kernel->loop_counts, l->block.loop_counts, sizeof kernel->loop_counts);
    kernel_add_span(l->compiler, kernel, l->span);
    kernel_add_work(l->compiler, kernel, l->work);
    append_kernel(l->planner, l->block.steps, kernel);
}

void finish_map(Lowering *l, Kernel *kernel, Layout layout) {
    arrange_axes(kernel, layout);
    finish_kernel(l, kernel);
}

void emit_copy(Lowering *l, const Tensor *to, const Tensor *from) {
    Kernel *kernel = kernel_over(l, &from->type.shape);
    add_store(l, kernel, to, add_load(l, kernel, from));
    finish_map(l, kernel, tensor_layout(to));
}

Tensor copy_of(Lowering *l, const Tensor *tensor) {
    Tensor copy = tensor_new(l->planner, tensor->type, layout_row_major());
    emit_copy(l, &copy, tensor);
    return copy;
}

Tensor padded_copy(Lowering *l, const Tensor *tensor, int64_t start, int64_t size, Scalar filler) {
    Type type = tensor->type;
    type.shape.dims[type.shape.rank - 1] = (Dim){size, 0};
    Tensor padded = tensor_new(l->planner, type, layout_row_major()), part = padded;
    padded.access.buffer->is_mutable = true;
    emit_copy(l, &padded, &(Tensor){.kind = TENSOR_CONST, .type = type, .value = filler});
    part.access.offset = start;
    emit_copy(l, &part, tensor);
    return padded;
}

Tensor in_memory(Lowering *l, const Tensor *tensor) {
    return tensor->kind == TENSOR_MEMORY ? *tensor : copy_of(l, tensor);
}

Tensor lower_elementwise(Lowering *l, const Node *node) {
    Tensor index;
    if (lower_as_index(l, node, &index))
        return index;
    Kernel *kernel = kernel_over(l, &node->type.shape);
    const Tensor *leader = NULL;
    int value = add_compute(l, kernel, node, &leader);
    Layout layout = layout_following(leader);
    Tensor result = tensor_new(l->planner, node->type, layout);
    add_store(l, kernel, &result, value);
    finish_map(l, kernel, layout);
    return result;
}

Tensor lower_reduce(Lowering *l, const Node *node) {
    Kernel *kernel = kernel_over(l, &node->inputs[0]->type.shape);
    for (int axis = 0; axis < kernel->axis_count; axis++)
        if (node->attrs.axes & 1u << axis)
            kernel->axes[axis].role = AXIS_REDUCED;
    const Tensor *leader = NULL;
    int value = add_operand(l, kernel, node->inputs[0], &leader);
    Layout layout = layout_following(leader);
    Tensor result = tensor_new(l->planner, node->type, layout);
    add_reduce(l, kernel, &result, node->attrs.combine, value);
    finish_map(l, kernel, layout);
    return result;
}

/* With m, n or k of size 1 there is nothing for a register tile to reuse, so it is a map. */
static void emit_thin_matmul(Lowering *l, Kernel *kernel, const Tensor *lhs, const Tensor *rhs,
                             const Tensor *result) {
    int left = add_load(l, kernel, lhs), right = add_load(l, kernel, rhs);
    add_reduce(l, kernel, result, OP_ADD, add_binary(l, kernel, OP_MUL, left, right));
    arrange_axes(kernel, layout_row_major());
}

static void drop_unit_batch_axes(Kernel *matmul) {
    int kept[MAX_AXES], count = 0;
    for (int axis = 0; axis < matmul->axis_count; axis++)
        if (matmul->axes[axis].extent.size > 1 || axis >= m_axis(matmul))
            kept[count++] = axis;
    kernel_select_axes(matmul, kept, count);
}

/* Whether it is state that the entry never writes, and the same part of it at each step. */
static bool is_fixed_state(const Lowering *l, const Access *access) {
    const Buffer *buffer = access->buffer;
    return buffer->space == SPACE_STATE && !l->states[buffer->index].is_written &&
           !access_moves_in_loops(access);
}

/* A few columns leave most lanes idle, where a long k would fill them. */
static bool is_few_dot_products(const Lowering *l, const Kernel *matmul, const Tensor *lhs,
                                const Tensor *rhs) {
    enum { TERMS_PER_COLUMN = 32 }; /* They pay for adding up a column's lanes, on Zen 3. */
    /* One row alone takes as long as a tile of four, since it waits on its sums. */
    int64_t columns = m_size(matmul) == 1 ? ceil_div(n_size(matmul), 4) : n_size(matmul);
    int k = k_axis(matmul);
    return columns <= l->planner->target->few_columns &&
           k_size(matmul) >= TERMS_PER_COLUMN * columns && lhs->access.strides[k] == 1 &&
           rhs->access.strides[k] == 1;
}

Tensor lower_matmul(Lowering *l, const Node *node) {
    int n = node->type.shape.rank - 1, m = n - 1, k = n + 1;
    Tensor lhs = in_memory(l, operand_of(l, node, 0)), rhs = in_memory(l, operand_of(l, node, 1));
    Kernel *kernel = kernel_over(l, &node->type.shape);
    kernel_insert_axis(kernel, k, (Axis){lhs.type.shape.dims[n], AXIS_REDUCED});
    lhs.access.strides[k] = lhs.access.strides[n];
    lhs.access.strides[n] = 0;
    rhs.access.strides[k] = rhs.access.strides[m];
    rhs.access.strides[m] = 0;

    Tensor result = tensor_new(l->planner, node->type, layout_row_major());
    const Axis *axes = kernel->axes;
    /* One row has a use for panels only if packing them costs the call nothing. */
    bool takes_one_row = !l->planner->target->pack_panel || is_fixed_state(l, &rhs.access);
    if ((axes[m].extent.size == 1 && !takes_one_row) || axes[n].extent.size == 1 ||
        axes[k].extent.size == 1 || is_few_dot_products(l, kernel, &lhs, &rhs)) {
        emit_thin_matmul(l, kernel, &lhs, &rhs, &result);
    } else {
        kernel->kind = KERNEL_MATMUL;
        PUSH(l->compiler, kernel->accesses, lhs.access);
        PUSH(l->compiler, kernel->accesses, rhs.access);
        add_store(l, kernel, &result,
                  kernel_append(l->compiler, kernel, instr_of(INSTR_PRODUCT, F32, NO_VALUE), NULL));
        drop_unit_batch_axes(kernel);
    }
    finish_kernel(l, kernel);
    return result;
}

/* The first part that has a layout of its own, or NULL. */
static const Tensor *leading_part(const Lowering *l, const Node *concat) {
    for (int i = 0; i < concat->input_count; i++) {
        const Node *part = concat->inputs[i];
        const Tensor *tensor =
            l->uses[part->id].is_inlined ? leading_part(l, part) : operand_of(l, concat, i);
        if (tensor && tensor_is_full(tensor))
            return tensor;
    }
    return NULL;
}

static void copy_parts(Lowering *l, const Node *concat, Tensor slot) {
    int axis = concat->attrs.axis;
    for (int i = 0; i < concat->input_count; i++) {
        const Node *part = concat->inputs[i];
        if (l->uses[part->id].is_inlined)
            copy_parts(l, part, slot);
        else
            emit_copy(l, &slot, operand_of(l, concat, i));
        slot.access.offset += part->type.shape.dims[axis].size * slot.access.strides[axis];
    }
}

Tensor lower_concat(Lowering *l, const Node *node) {
    Tensor result = tensor_new(l->planner, node->type, layout_following(leading_part(l, node)));
    copy_parts(l, node, result);
    return result;
}

Tensor lower_fold(Lowering *l, const Node *node) {
    const Tensor *windows = operand_of(l, node, 0);
    int axis = node->attrs.axis;
    Tensor positions = *windows;
    positions.type = node->type;
    for (int i = axis + 1; i < windows->type.shape.rank; i++)
        positions.access.strides[i] = windows->access.strides[i + 1];
    Tensor result = tensor_new(l->planner, node->type, tensor_layout(&positions));
    result.access.buffer->is_mutable = true;
    emit_copy(l, &result, &(Tensor){.kind = TENSOR_CONST, .type = node->type});

    Node window = {.op = OP_WINDOW, .type = windows->type, .attrs = node->attrs};
    Tensor overlapping = result;
    tensor_view(&overlapping, &window);
    Kernel *kernel = kernel_over(l, &windows->type.shape);
    if (windows->type.shape.dims[axis + 1].size > node->attrs.step)
        kernel->axes[axis].role = kernel->axes[axis + 1].role = AXIS_ORDERED;
    int value = add_load(l, kernel, windows);
    kernel_append(l->compiler, kernel, write_instr(OP_ADD, node->type.dtype, value),
                  &overlapping.access);
    finish_map(l, kernel, tensor_layout(windows));
    return result;
}

Access indirect_access(const Tensor *tensor, int axis) {
    Access access = tensor->access;
    access.indirect_stride = access.strides[axis];
    access.indirect_extent = tensor->type.shape.dims[axis];
    access.strides[axis] = 0;
    return access;
}

Tensor lower_gather(Lowering *l, const Node *node) {
    Tensor source = in_memory(l, operand_of(l, node, 0));
    Kernel *kernel = kernel_over(l, &node->type.shape);
    Instr load = instr_of(INSTR_LOAD, node->type.dtype, NO_VALUE);
    load.at = add_load(l, kernel, operand_of(l, node, 1));
    load.site = node->attrs.site;
    Access access = indirect_access(&source, node->attrs.axis);
    load.is_in_range = indices_are_in_range(operand_of(l, node, 1), access.indirect_extent);
    Tensor result = tensor_new(l->planner, node->type, layout_row_major());
    add_store(l, kernel, &result, kernel_append(l->compiler, kernel, load, &access));
    finish_map(l, kernel, layout_row_major());
    return result;
}

void lower_require(Lowering *l, const Node *node) {
    Kernel *kernel = kernel_over(l, &node->inputs[0]->type.shape);
    Instr require = instr_of(INSTR_REQUIRE, BOOL, add_load(l, kernel, operand_of(l, node, 0)));
    require.value.i = node->attrs.index;
    require.site = node->attrs.site;
    kernel_append(l->compiler, kernel, require, NULL);
    finish_map(l, kernel, layout_row_major());
}
