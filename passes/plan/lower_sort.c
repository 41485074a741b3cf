/* An argsort, a select or a shuffle is one kernel where the target has such a thing. Elsewhere each
 * is built on a merge sort. They all go along the last dim. */
#include "passes/plan/merge_sort.h"

#include "base/numbers.h"

enum { LINKS_IN_A_MAP = 16 }; /* A guess. Few chains are longer, and the others idle in cache. */

/* Only a select has `ranks`. */
static Tensor order_by_kernel(Lowering *l, const Node *node, const Tensor *keys,
                              const Tensor *ranks, Type type) {
    int last = last_dim(keys);
    Tensor positions = tensor_new(l->planner, type, layout_row_major());
    Kernel *kernel = kernel_over(l, &type.shape);
    kernel->kind = KERNEL_SORT;
    kernel->op = node->op;
    kernel->reverse = node->attrs.reverse;
    kernel->axes[last].role = AXIS_ORDERED;
    kernel_insert_axis(kernel, last + 1, (Axis){keys->type.shape.dims[last], AXIS_ORDERED});
    Access source = keys->access;
    source.strides[last + 1] = source.strides[last];
    source.strides[last] = 0;
    PUSH(l->compiler, kernel->accesses, source);
    PUSH(l->compiler, kernel->accesses, positions.access);
    if (ranks) {
        bool is_dense = length_of(ranks) == 1 || ranks->access.strides[last] == 1;
        PUSH(l->compiler, kernel->accesses,
             (is_dense ? in_memory(l, ranks) : copy_of(l, ranks)).access);
    }
    finish_kernel(l, kernel);
    return positions;
}

static Tensor select_by_merging(Lowering *l, const Tensor *keys, const Tensor *ranks) {
    int64_t highest = length_of(keys) - 1;
    if (ranks->kind == TENSOR_CONST)
        highest = min_i64(max_i64(ranks->value.i, 0), highest);
    Runs sorted = merge_sort(l, keys, highest + 1, false);
    Formula f = formula_over(l, ranks);
    int position = load_at(f, &sorted.positions, clamped(f, load(f, ranks), 0, highest));
    return finish_formula(f, position, layout_row_major());
}

/* The place that each step of a shuffle swaps with. The product is taken in halves. */
static Tensor swap_targets(Lowering *l, const Tensor *draws) {
    Formula f = formula_over(l, draws);
    int draw = load(f, draws), count = op_number(f, OP_ADD, own_place(f), 1);
    int upper = op(f, OP_MUL, op_number(f, OP_SHR, draw, 32), count);
    int lower = op(f, OP_MUL, op_number(f, OP_AND, draw, UINT32_MAX), count);
    int product = op(f, OP_ADD, upper, op_number(f, OP_SHR, lower, 32));
    return finish_formula(f, op_number(f, OP_SHR, product, 32), layout_row_major());
}

/* What each step finds at its target: the number of the step that was there last, plus the length;
 * or, if it is the first there, a link to the step of that number, whose find is still in place. */
static Tensor link_steps(Lowering *l, const Runs *visits) {
    Tensor links = tensor_new(l->planner, visits->keys.type, layout_row_major());
    Formula f = formula_over(l, &links);
    int place = own_place(f), before = op_number(f, OP_MAX, op_number(f, OP_SUB, place, 1), 0);
    int target = load(f, &visits->keys);
    int follows = op(f, OP_AND, op(f, OP_LT, before, place),
                     op(f, OP_EQ, load_at(f, &visits->keys, before), target));
    int found = op_number(f, OP_ADD, load_at(f, &visits->positions, before), length_of(&links));
    Instr store = write_instr(REPLACE, I64, choose(f, follows, found, target));
    store.at = load(f, &visits->positions);
    store.is_in_range = true;
    write_alone(f, store, &links, always(f));
    finish_map(l, f.kernel, layout_row_major());
    return links;
}

/* Each round follows links that the round before has lengthened, so a few reach any chain's end. */
static Tensor follow_links(Lowering *l, Tensor links) {
    int64_t length = length_of(&links);
    for (int64_t reach = 1;; reach *= LINKS_IN_A_MAP) {
        Formula f = formula_over(l, &links);
        int link = load(f, &links), last = number(f, length - 1);
        for (int followed = 1; followed < LINKS_IN_A_MAP; followed++)
            link = choose(f, op(f, OP_LT, last, link), link,
                          load_at(f, &links, op(f, OP_MIN, link, last)));
        if (reach * LINKS_IN_A_MAP >= length)
            return finish_formula(f, op_number(f, OP_SUB, link, length), layout_row_major());
        links = finish_formula(f, link, layout_row_major());
    }
}

/* A place ends up with the number of the last step that had it as its target, or else with what its
 * own step found. Sorting the targets shows both, so the steps need not run in turn. */
static Tensor shuffle_by_merging(Lowering *l, const Tensor *draws) {
    Tensor targets = swap_targets(l, draws);
    Runs visits = merge_sort(l, &targets, length_of(draws), false);
    Tensor order = follow_links(l, link_steps(l, &visits));
    order.access.buffer->is_mutable = true;
    Formula f = formula_over(l, &order);
    Instr store = write_instr(REPLACE, I64, load(f, &visits.positions));
    store.at = load(f, &visits.keys);
    store.is_in_range = true;
    write_alone(f, store, &order, ends_its_ties(f, &visits.keys));
    finish_map(l, f.kernel, layout_row_major());
    return order;
}

Tensor lower_order(Lowering *l, const Node *node) {
    int axis = node->attrs.axis, last = node->type.shape.rank - 1;
    Tensor keys = tensor_move_dim(in_memory(l, operand_of(l, node, 0)), axis, last);
    Tensor ranks = tensor_move_dim(*operand_of(l, node, node->input_count - 1), axis, last);
    Type type = {I64, keys.type.shape};
    type.shape.dims[last] = node->type.shape.dims[axis];
    Tensor positions;
    if (l->planner->target->sorts)
        positions = order_by_kernel(l, node, &keys, node->op == OP_SELECT ? &ranks : NULL, type);
    else if (node->op == OP_SELECT)
        positions = select_by_merging(l, &keys, &ranks);
    else if (node->op == OP_SHUFFLE)
        positions = shuffle_by_merging(l, &keys);
    else
        positions = merge_sort(l, &keys, type.shape.dims[last].size, node->attrs.reverse).positions;
    return tensor_move_dim(positions, last, axis);
}
