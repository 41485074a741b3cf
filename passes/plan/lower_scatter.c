/* A scatter goes through its indices in order, since they may collide. Where the target has workers
 * to spare, a long one is divided among them:
 * - indices that are known to differ are written at once;
 * - for a small table, pieces of them go to tables of their own, which are then combined;
 * - otherwise they are sorted, and the last of each run of equals writes for them all. */
#include "passes/plan/merge_sort.h"

#include "base/numbers.h"
#include "ir/scalar.h"
#include "passes/plan/affine.h"

/* These are guesses. */
enum {
    LONG_SCATTER = 1024,   /* A shorter one is over before more stages would have paid. */
    MANY_LINES = 16 << 10, /* With so many scatters side by side, each worker has its own. */
    SHORTEST_PIECE = 32,
    LONGEST_PIECE = 256, /* It takes about as long as a sort's stages. */
    MOST_GROWTH = 4,     /* Of the tables' elements over the values'. */
    BRANCH_BITS = 2,     /* A block of sorted values is made of 2 ** this smaller ones. */
};

enum { BRANCHES = 1 << BRANCH_BITS, MOST_LEVELS = 64 / BRANCH_BITS };

typedef struct {
    Tensor to, indices, values;
    Op combine;
    int site;
} Scatter;

/* The access that it writes is the last. */
static Kernel *scatter_kernel(Lowering *l, const Scatter *s, int axis) {
    Kernel *kernel = kernel_over(l, &s->values.type.shape);
    kernel->axes[axis].role = AXIS_ORDERED;
    Instr store = write_instr(s->combine, s->to.type.dtype, add_load(l, kernel, &s->values));
    store.at = add_load(l, kernel, &s->indices);
    store.site = s->site;
    Access access = indirect_access(&s->to, axis);
    store.is_in_range = indices_are_in_range(&s->indices, access.indirect_extent);
    kernel_append(l->compiler, kernel, store, &access);
    return kernel;
}

/* All the ways to divide one go along the last dim. */
static Scatter along_last_dim(Scatter s, int axis) {
    Tensor *tensors[] = {&s.to, &s.indices, &s.values};
    for (int i = 0; i < COUNT(tensors); i++)
        *tensors[i] = tensor_move_dim(*tensors[i], axis, last_dim(tensors[i]));
    return s;
}

static void scatter_in_order(Lowering *l, const Scatter *s, int axis) {
    finish_map(l, scatter_kernel(l, s, axis), layout_row_major());
}

static void finish_alone(Formula f, const Scatter *s, int at, int value, int takes_part) {
    Instr write = write_instr(s->combine, s->to.type.dtype, value);
    write.at = at;
    write.site = s->site;
    write.is_in_range = indices_are_in_range(&s->indices, s->to.type.shape.dims[last_dim(&s->to)]);
    write_alone(f, write, &s->to, takes_part);
    finish_map(f.lowering, f.kernel, tensor_layout(&s->to));
}

static void scatter_at_once(Lowering *l, const Scatter *s) {
    Formula f = formula_over(l, &s->values);
    int at = load(f, &s->indices), value = load(f, &s->values);
    finish_alone(f, s, at, value, always(f));
}

/* Combines the rows of `tables`, each of which is row-major, with `to`. */
static void combine_tables(Lowering *l, const Scatter *s, const Tensor *tables) {
    Dtype dtype = s->to.type.dtype;
    Tensor total = tensor_new(l->planner, s->to.type, layout_row_major());
    Kernel *sum = kernel_over(l, &tables->type.shape);
    sum->axes[0].role = AXIS_REDUCED;
    Instr reduce = instr_of(INSTR_REDUCE, dtype, add_load(l, sum, tables));
    reduce.op = s->combine;
    kernel_append(l->compiler, sum, reduce, &(Access){total.access.buffer, .strides = {0, 1}});
    finish_map(l, sum, layout_row_major());

    Kernel *update = kernel_over(l, &s->to.type.shape);
    Instr write = write_instr(s->combine, dtype, add_load(l, update, &total));
    kernel_append(l->compiler, update, write, &s->to.access);
    finish_map(l, update, tensor_layout(&s->to));
}

static Scatter part_of(Scatter s, int64_t start, int64_t count) {
    Tensor *tensors[] = {&s.indices, &s.values};
    for (int i = 0, last = last_dim(&s.to); i < COUNT(tensors); i++) {
        tensors[i]->access.offset += start * tensors[i]->access.strides[last];
        tensors[i]->type.shape.dims[last].size = count;
    }
    return s;
}

static void scatter_in_pieces(Lowering *l, const Scatter *s, int64_t piece) {
    int last = last_dim(&s->to);
    int64_t pieces = length_of(&s->values) / piece, elements = shape_elements(&s->to.type.shape);
    Type type = {s->to.type.dtype, {2, {{pieces}, {elements}}}};
    Tensor tables =
        copy_of(l, &(Tensor){TENSOR_CONST, type, .value = scalar_identity(s->combine, type.dtype)});
    tables.access.buffer->is_mutable = true;
    Scatter whole = part_of(*s, 0, pieces * piece);
    whole.to = tensor_over(tables.access.buffer, s->to.type, layout_row_major());
    Kernel *kernel = scatter_kernel(l, &whole, last);
    kernel_split_last_axis(kernel, piece);
    kernel->accesses.items[kernel->accesses.count - 1].strides[last] = elements;
    finish_map(l, kernel, layout_row_major());
    combine_tables(l, s, &tables);
    Scatter rest = part_of(*s, pieces * piece, length_of(&s->values) % piece);
    if (length_of(&rest.values))
        scatter_in_order(l, &rest, last);
}

/* Lines that share their indices, as the columns of an embedding do, share the sort. */
static Runs sort_indices(Lowering *l, Tensor indices) {
    for (int axis = 0; axis < last_dim(&indices); axis++)
        if (!indices.access.strides[axis])
            indices.type.shape.dims[axis] = (Dim){1, 0};
    indices = in_memory(l, &indices);
    return merge_sort(l, &indices, length_of(&indices), false);
}

/* The sorted values, in aligned blocks of one size. For each block, its last index, and the
 * combination of its values that have this index. */
typedef struct {
    Tensor indices, totals;
} Level;

/* Takes in the blocks from `first` on, and before `end`, that have this index. */
static int take_in_blocks(Formula f, const Scatter *s, const Level *level, int index, int first,
                          int end, int total) {
    for (int branch = 0; branch < BRANCHES - 1; branch++) {
        int wanted = op_number(f, OP_ADD, first, branch);
        int block = op_number(f, OP_MIN, wanted, length_of(&level->totals) - 1);
        int matches = op(f, OP_EQ, load_at(f, &level->indices, block), index);
        int more = op(f, s->combine, load_at(f, &level->totals, block), total);
        total = choose(f, op(f, OP_AND, op(f, OP_LT, wanted, end), matches), more, total);
    }
    return total;
}

static Tensor last_of_each_block(Tensor tensor) {
    int last = last_dim(&tensor);
    tensor.access.offset += (BRANCHES - 1) * tensor.access.strides[last];
    tensor.access.strides[last] *= BRANCHES;
    tensor.type.shape.dims[last].size /= BRANCHES;
    return tensor;
}

static Level level_above(Lowering *l, const Scatter *s, const Level *below) {
    Level level = {last_of_each_block(below->indices), last_of_each_block(below->totals)};
    Formula f = formula_over(l, &level.totals);
    int first = op_number(f, OP_MUL, own_place(f), BRANCHES);
    int end = op_number(f, OP_ADD, first, BRANCHES), index = load(f, &level.indices);
    int total = take_in_blocks(f, s, below, index, first, end, load(f, &level.totals));
    level.totals = finish_formula(f, total, tensor_layout(&s->to));
    return level;
}

/* Past the end of a bounded dim, they are zeros that no index within it has a use for. */
static Tensor sorted_values(Lowering *l, const Scatter *s, const Tensor *positions) {
    Tensor values = s->values.type.shape.dims[last_dim(&s->to)].bound
                        ? padded_copy(l, &s->values, 0, length_of(&s->values), (Scalar){0})
                        : in_memory(l, &s->values);
    Formula f = formula_over(l, &values);
    return finish_formula(f, load_at(f, &values, load(f, positions)), tensor_layout(&s->to));
}

/* All that lies before a place is a few blocks of each level, by the digits of its number. */
static void combine_runs(Lowering *l, const Scatter *s, const Runs *sorted) {
    Level levels[MOST_LEVELS] = {{sorted->keys, sorted_values(l, s, &sorted->positions)}};
    int count = 1;
    for (; length_of(&levels[count - 1].totals) >= BRANCHES; count++)
        levels[count] = level_above(l, s, &levels[count - 1]);
    Formula f = formula_over(l, &s->values);
    int index = load(f, &sorted->keys), total = load(f, &levels[0].totals), end = own_place(f);
    for (const Level *level = levels; level < levels + count; level++) {
        int first = op_number(f, OP_AND, end, -BRANCHES);
        total = take_in_blocks(f, s, level, index, first, end, total);
        end = op_number(f, OP_SHR, end, BRANCH_BITS);
    }
    finish_alone(f, s, index, total, ends_its_ties(f, &sorted->keys));
}

static void keep_last_of_runs(Lowering *l, const Scatter *s, const Runs *sorted) {
    Formula f = formula_over(l, &s->values);
    Tensor values = s->values.kind == TENSOR_CONST ? s->values : in_memory(l, &s->values);
    int value = values.kind == TENSOR_CONST ? load(f, &values)
                                            : load_at(f, &values, load(f, &sorted->positions));
    int index = load(f, &sorted->keys);
    finish_alone(f, s, index, value, ends_its_ties(f, &sorted->keys));
}

static bool is_static(const Tensor *tensor) {
    for (int axis = 0; axis < tensor->type.shape.rank; axis++)
        if (tensor->type.shape.dims[axis].bound)
            return false;
    return true;
}

static void scatter_in_parallel(Lowering *l, const Scatter *s) {
    int64_t piece = max_i64(SHORTEST_PIECE, length_of(&s->to) / MOST_GROWTH);
    if (s->combine != REPLACE && piece <= LONGEST_PIECE && is_static(&s->to) &&
        is_static(&s->values)) {
        scatter_in_pieces(l, s, piece);
        return;
    }
    Runs sorted = sort_indices(l, s->indices);
    (s->combine == REPLACE ? keep_last_of_runs : combine_runs)(l, s, &sorted);
}

void emit_scatter(Lowering *l, const Tensor *to, const Node *node) {
    int axis = node->attrs.axis, first = node->input_count - 2;
    Scatter given = {*to, *operand_of(l, node, first), *operand_of(l, node, first + 1),
                     node->attrs.combine, node->attrs.site};
    Scatter turned = along_last_dim(given, axis);
    int64_t length = length_of(&turned.values);
    int64_t lines = shape_elements(&turned.values.type.shape) / length;
    bool divides = l->planner->target->divides_ordered_work && length >= SHORTEST_PIECE;
    if (divides && indices_differ(l, node->inputs[first], axis))
        scatter_at_once(l, &turned);
    else if (divides && length >= LONG_SCATTER && lines < MANY_LINES)
        scatter_in_parallel(l, &turned);
    else
        scatter_in_order(l, &given, axis);
}
