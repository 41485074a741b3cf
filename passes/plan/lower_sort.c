/* An argsort is one kernel where the target has such a thing. Elsewhere it is a merge sort, with a
 * map for each doubling of the runs, in which every element finds its source by a binary search.
 * A run keeps no more elements than the result has, so a selection halves its data at each level.
 */
#include "passes/plan/lower.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"

#include <math.h>

static Tensor sort_by_kernel(Lowering *l, const Tensor *keys, Type type, bool descending) {
    int last = type.shape.rank - 1;
    Tensor positions = tensor_new(l->planner, type, layout_row_major());
    Kernel *kernel = kernel_over(l, &type.shape);
    kernel->kind = KERNEL_SORT;
    kernel->reverse = descending;
    kernel->axes[last].role = AXIS_ORDERED;
    kernel_insert_axis(kernel, last + 1, (Axis){keys->type.shape.dims[last], AXIS_ORDERED});
    Access source = keys->access;
    source.strides[last + 1] = source.strides[last];
    source.strides[last] = 0;
    PUSH(l->compiler, kernel->accesses, source);
    PUSH(l->compiler, kernel->accesses, positions.access);
    finish_kernel(l, kernel);
    return positions;
}

/* Sorted runs of `width`, one after another along the last dim. */
typedef struct {
    Tensor keys, positions;
    int64_t width;
} Runs;

/* The map that merges pairs of runs. Its last axes are the pair, and the place in its result. */
typedef struct {
    Lowering *lowering;
    Kernel *kernel;
    const Runs *from;
    bool descending;
} Merge;

static int op(const Merge *m, Op code, int x, int y) {
    return add_binary(m->lowering, m->kernel, code, x, y);
}

static int number(const Merge *m, int64_t value) {
    return add_load(m->lowering, m->kernel, &(Tensor){TENSOR_CONST, {I64}, .value.i = value});
}

static int choose(const Merge *m, int condition, int if_true, int if_false) {
    Instr instr = instr_of(INSTR_COMPUTE, m->kernel->body.items[if_true].dtype, condition);
    instr.op = OP_WHERE;
    instr.args[1] = if_true;
    instr.args[2] = if_false;
    return kernel_append(m->lowering->compiler, m->kernel, instr, NULL);
}

/* The element `at` of the pair, whose second run follows its first. */
static int load_from_pair(const Merge *m, const Tensor *tensor, int at) {
    int last = tensor->type.shape.rank - 1;
    Access access = indirect_access(tensor, last);
    access.indirect_extent = (Dim){2 * m->from->width, 0};
    access.strides[last] = access.indirect_extent.size * access.indirect_stride;
    Instr load = instr_of(INSTR_LOAD, tensor->type.dtype, NO_VALUE);
    load.at = at;
    load.is_in_range = true;
    return kernel_append(m->lowering->compiler, m->kernel, load, &access);
}

/* Whether the element at `left`, of the first run, goes before that at `right`, as in a tie. */
static int goes_first(const Merge *m, int left, int right) {
    int low = load_from_pair(m, &m->from->keys, m->descending ? right : left);
    int high = load_from_pair(m, &m->from->keys, m->descending ? left : right);
    int is_ordered = op(m, OP_LE, low, high);
    if (!is_float(m->from->keys.type.dtype))
        return is_ordered;
    int is_number = op(m, OP_EQ, high, high);
    int always = add_load(m->lowering, m->kernel, &(Tensor){TENSOR_CONST, {BOOL}, .value.i = true});
    return choose(m, is_number, is_ordered, always);
}

/* Where in the pair the element is that takes this `place`. With `taken` of the places before it
 * filled from the first run, the next two are at `taken` and at `mirror - taken`. */
static int find_source(const Merge *m, int place, int64_t places) {
    int64_t width = m->from->width, step = 1;
    int zero = number(m, 0), one = number(m, 1), end = number(m, width);
    int last = number(m, 2 * width - 1), mirror = op(m, OP_ADD, place, end);
    int taken = op(m, OP_MAX, op(m, OP_SUB, place, end), zero), most = op(m, OP_MIN, place, end);
    while (2 * step <= min_i64(width, places - 1))
        step *= 2;
    for (; step > 0; step /= 2) {
        int more = op(m, OP_MIN, op(m, OP_ADD, taken, number(m, step)), most);
        int latest = op(m, OP_MAX, op(m, OP_SUB, more, one), zero);
        taken = choose(m, goes_first(m, latest, op(m, OP_SUB, mirror, more)), more, taken);
    }
    int rival = op(m, OP_SUB, mirror, taken);
    int wins = goes_first(m, taken, op(m, OP_MIN, rival, last));
    wins = op(m, OP_OR, op(m, OP_LT, last, rival), wins);
    return choose(m, op(m, OP_AND, op(m, OP_LT, taken, end), wins), taken, rival);
}

/* Room for the merged runs. Levels of one size take turns with two buffers. */
static Runs room_for_merge(Lowering *l, const Runs *from, Runs spare, int64_t kept) {
    Shape shape = from->keys.type.shape;
    Dim *length = &shape.dims[shape.rank - 1];
    spare.width = min_i64(2 * from->width, kept);
    length->size = length->size / (2 * from->width) * spare.width;
    if (spare.keys.access.buffer && shape_equal(&shape, &spare.keys.type.shape)) {
        spare.keys.access.buffer->is_mutable = spare.positions.access.buffer->is_mutable = true;
        return spare;
    }
    return (Runs){tensor_new(l->planner, (Type){from->keys.type.dtype, shape}, layout_row_major()),
                  tensor_new(l->planner, (Type){I64, shape}, layout_row_major()), spare.width};
}

static void merge_pairs(Lowering *l, const Runs *to, const Runs *from, bool descending) {
    int last = to->keys.type.shape.rank - 1;
    Merge m = {l, kernel_over(l, &to->keys.type.shape), from, descending};
    kernel_split_last_axis(m.kernel, to->width);
    Tensor places = {TENSOR_INDEX, {I64}};
    places.access.strides[last + 1] = 1;
    int source = find_source(&m, add_load(l, m.kernel, &places), to->width);
    const Tensor *given[] = {&from->keys, &from->positions};
    Tensor merged[] = {to->keys, to->positions};
    for (int i = 0; i < COUNT(merged); i++) {
        merged[i].access.strides[last] = to->width;
        merged[i].access.strides[last + 1] = 1;
        add_store(l, m.kernel, &merged[i], load_from_pair(&m, given[i], source));
    }
    finish_map(l, m.kernel, layout_row_major());
}

/* No key goes after it, and one that ties has an earlier position. */
static Scalar padding_key(Dtype dtype, bool descending) {
    if (is_float(dtype))
        return (Scalar){.f = descending ? -INFINITY : NAN};
    return (Scalar){.i = descending ? INT64_MIN : INT64_MAX};
}

static Tensor sort_by_merging(Lowering *l, const Tensor *keys, Type type, bool descending) {
    int last = type.shape.rank - 1;
    int64_t length = keys->type.shape.dims[last].size, padded = 1;
    while (padded < length)
        padded *= 2;
    Runs runs = {*keys, .width = 1};
    if (padded > length)
        runs.keys = padded_copy(l, keys, 0, padded, padding_key(keys->type.dtype, descending));
    Tensor positions = {TENSOR_INDEX, {I64, runs.keys.type.shape}};
    positions.access.strides[last] = 1;
    runs.positions = copy_of(l, &positions);
    Runs spare = {0};
    for (int64_t count = padded; count > 1; count /= 2) {
        Runs merged = room_for_merge(l, &runs, spare, type.shape.dims[last].size);
        merge_pairs(l, &merged, &runs, descending);
        if (count < padded) /* The first keys may be the caller's own. */
            spare = runs;
        runs = merged;
    }
    return runs.positions;
}

Tensor lower_argsort(Lowering *l, const Node *node) {
    int axis = node->attrs.axis, last = node->type.shape.rank - 1;
    Tensor keys = tensor_move_dim(in_memory(l, operand_of(l, node, 0)), axis, last);
    Type type = {I64, keys.type.shape};
    type.shape.dims[last] = node->type.shape.dims[axis];
    Tensor positions = (l->planner->target->sorts ? sort_by_kernel : sort_by_merging)(
        l, &keys, type, node->attrs.reverse);
    return tensor_move_dim(positions, last, axis);
}
