/* A scatter goes through its indices in order, since they may collide. Where the target has workers
 * to spare, pieces of a long scatter_add go to tables of their own, which are then added up. */
#include "passes/plan/lower.h"

#include "base/numbers.h"
#include "ir/plan/geometry.h"
#include "passes/plan/affine.h"

/* These are guesses. */
enum {
    LONG_SCATTER = 1024, /* A shorter one is over before two more stages would have paid. */
    SHORTEST_PIECE = 32,
    FEWEST_PIECES = 4,
    MOST_GROWTH = 4, /* Of the tables' elements over the values'. */
};

/* The access that it writes is the last. */
static Kernel *scatter_kernel(Lowering *l, Op combine, const Tensor *to, const Tensor *indices,
                              const Tensor *values, int axis, int site) {
    Kernel *kernel = kernel_over(l, &values->type.shape);
    kernel->axes[axis].role = AXIS_ORDERED;
    Instr store = write_instr(combine, to->type.dtype, add_load(l, kernel, values));
    store.at = add_load(l, kernel, indices);
    store.site = site;
    Access access = indirect_access(to, axis);
    store.is_in_range = indices_are_in_range(indices, access.indirect_extent);
    kernel_append(l->compiler, kernel, store, &access);
    return kernel;
}

static bool may_divide(const Lowering *l, const Tensor *to, Dim length) {
    for (int axis = 0; axis < to->type.shape.rank; axis++)
        if (to->type.shape.dims[axis].bound)
            return false;
    return l->planner->target->scatters_in_pieces && !length.bound && length.size >= LONG_SCATTER;
}

/* Adds the sum of the rows of `tables`, each of which is row-major, to `to`. */
static void add_tables(Lowering *l, const Tensor *to, const Tensor *tables) {
    Tensor total = tensor_new(l->planner, to->type, layout_row_major());
    Kernel *sum = kernel_over(l, &tables->type.shape);
    sum->axes[0].role = AXIS_REDUCED;
    Instr reduce = instr_of(INSTR_REDUCE, to->type.dtype, add_load(l, sum, tables));
    reduce.op = OP_ADD;
    kernel_append(l->compiler, sum, reduce, &(Access){total.access.buffer, .strides = {0, 1}});
    finish_map(l, sum, layout_row_major());

    Kernel *update = kernel_over(l, &to->type.shape);
    Instr add = write_instr(OP_ADD, to->type.dtype, add_load(l, update, &total));
    kernel_append(l->compiler, update, add, &to->access);
    finish_map(l, update, tensor_layout(to));
}

/* Along the last dim, whose size is a multiple of `pieces`. */
static void add_in_pieces(Lowering *l, const Tensor *to, const Tensor *indices,
                          const Tensor *values, int64_t pieces, int site) {
    int last = to->type.shape.rank - 1;
    int64_t elements = shape_elements(&to->type.shape);
    Type type = {to->type.dtype, {2, {{pieces}, {elements}}}};
    Tensor tables = copy_of(l, &(Tensor){TENSOR_CONST, type});
    tables.access.buffer->is_mutable = true;
    Tensor first = tensor_over(tables.access.buffer, to->type, layout_row_major());
    Kernel *kernel = scatter_kernel(l, OP_ADD, &first, indices, values, last, site);
    kernel_split_last_axis(kernel, values->type.shape.dims[last].size / pieces);
    kernel->accesses.items[kernel->accesses.count - 1].strides[last] = elements;
    finish_map(l, kernel, layout_row_major());
    add_tables(l, to, &tables);
}

static Tensor part_along(Tensor tensor, int axis, int64_t start, int64_t count) {
    tensor.access.offset += start * tensor.access.strides[axis];
    tensor.type.shape.dims[axis].size = count;
    return tensor;
}

void emit_scatter(Lowering *l, const Tensor *to, const Tensor *indices, const Tensor *values,
                  const Node *node) {
    int axis = node->attrs.axis, site = node->attrs.site, last = to->type.shape.rank - 1;
    Dim length = values->type.shape.dims[axis];
    int64_t piece = max_i64(SHORTEST_PIECE, to->type.shape.dims[axis].size / MOST_GROWTH);
    int64_t pieces =
        node->attrs.combine == OP_ADD && may_divide(l, to, length) ? length.size / piece : 0;
    int64_t done = pieces < FEWEST_PIECES ? 0 : pieces * piece;
    if (done) {
        Tensor table = tensor_move_dim(*to, axis, last);
        Tensor places = tensor_move_dim(part_along(*indices, axis, 0, done), axis, last);
        Tensor terms = tensor_move_dim(part_along(*values, axis, 0, done), axis, last);
        add_in_pieces(l, &table, &places, &terms, pieces, site);
    }
    if (done < length.size) {
        Tensor places = part_along(*indices, axis, done, length.size - done);
        Tensor terms = part_along(*values, axis, done, length.size - done);
        finish_map(l, scatter_kernel(l, node->attrs.combine, to, &places, &terms, axis, site),
                   layout_row_major());
    }
}
