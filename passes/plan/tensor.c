#include "passes/plan/tensor.h"

#include "ir/plan/geometry.h"

#include <string.h>

Layout layout_row_major(void) {
    Layout layout;
    for (int i = 0; i < MAX_RANK; i++)
        layout.order[i] = i;
    return layout;
}

Layout layout_of_result(const Node *tuple, int index) {
    Layout layout = layout_row_major();
    if (tuple->op != OP_SCAN || index < tuple->attrs.carry_count)
        return layout;
    for (int i = 0; i < tuple_type(tuple, index).shape.rank - 2; i++) {
        layout.order[i] = i + 1;
        layout.order[i + 1] = 0;
    }
    return layout;
}

Layout tensor_layout(const Tensor *tensor) {
    Layout layout = layout_row_major();
    const int64_t *strides = tensor->access.strides;
    int rank = tensor->type.shape.rank;
    /* Dims that do not move through memory keep their place. */
    for (int i = 0; i < rank; i++)
        for (int j = i + 1; j < rank; j++) {
            int outer = layout.order[i], inner = layout.order[j];
            if (strides[outer] != 0 && strides[outer] < strides[inner]) {
                layout.order[i] = inner;
                layout.order[j] = outer;
            }
        }
    return layout;
}

bool tensor_is_full(const Tensor *tensor) {
    const Shape *shape = &tensor->type.shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis].size > 1 && tensor->access.strides[axis] == 0)
            return false;
    return tensor->kind == TENSOR_MEMORY;
}

Tensor tensor_over(Buffer *buffer, Type type, Layout layout) {
    Tensor tensor = {.kind = TENSOR_MEMORY, .type = type, .access.buffer = buffer};
    int64_t stride = 1;
    for (int i = type.shape.rank - 1; i >= 0; i--) {
        int64_t size = type.shape.dims[layout.order[i]].size;
        tensor.access.strides[layout.order[i]] = size > 1 ? stride : 0;
        stride *= size;
    }
    return tensor;
}

Tensor tensor_new(Planner *p, Type type, Layout layout) {
    Buffer *buffer = buffer_new(p, SPACE_SCRATCH, type.dtype, shape_elements(&type.shape));
    return tensor_over(buffer, type, layout);
}

bool tensor_view(Tensor *tensor, const Node *view) {
    const Attrs *attrs = &view->attrs;
    const Shape *from = &tensor->type.shape, *to = &view->type.shape;
    const Access before = tensor->access;
    int64_t *strides = tensor->access.strides;
    if (view->op == OP_RESHAPE) {
        if (!access_reshape(&tensor->access, from->dims, from->rank, to->dims, to->rank))
            return false;
    } else if (view->op == OP_PERMUTE) {
        for (int axis = 0; axis < to->rank; axis++)
            strides[axis] = before.strides[attrs->order[axis]];
    } else if (view->op == OP_SLICE) {
        tensor->access.offset += attrs->start * strides[attrs->axis];
        strides[attrs->axis] *= attrs->step;
    } else if (view->op == OP_WINDOW) {
        for (int axis = attrs->axis; axis < from->rank; axis++)
            strides[axis + 1] = before.strides[axis];
        strides[attrs->axis] *= attrs->step;
    }
    /* A dim of size 1 always has stride 0, which is all that a broadcast needs. */
    for (int axis = 0; axis < to->rank; axis++)
        if (to->dims[axis].size == 1)
            strides[axis] = 0;
    tensor->type = view->type;
    return true;
}

Tensor tensor_move_dim(Tensor tensor, int from, int to) {
    Dim dim = tensor.type.shape.dims[from];
    int64_t *strides = tensor.access.strides, stride = strides[from];
    for (int step = from < to ? 1 : -1, axis = from; axis != to; axis += step)
        strides[axis] = strides[axis + step];
    strides[to] = stride;
    tensor.type.shape = shape_insert(shape_remove(tensor.type.shape, from), to, dim);
    return tensor;
}

Tensor tensor_at_step(Tensor sequence, int depth) {
    int64_t *strides = sequence.access.strides;
    sequence.access.loop_strides[depth] += strides[0];
    memmove(strides, strides + 1, (MAX_AXES - 1) * sizeof *strides);
    sequence.type.shape = shape_remove(sequence.type.shape, 0);
    return sequence;
}
