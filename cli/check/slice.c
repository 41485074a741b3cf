#include "cli/check/slice.h"

#include "base/numbers.h"
#include "ir/reference/loops.h"

enum { WORK_TO_RUN_A_NODE = 100, WORK_TO_PASS_A_NODE = 5, WORK_TO_SORT_A_KEY = 100 };

static const double MOST_WORK = 1e18;

static void survey(Slice *slice, const Region *region, Standing within, bool is_in_scan,
                   int *position) {
    FOR_EACH (argument, region->arguments)
        slice->standings[(*argument)->id] = within;
    FOR_EACH (item, region->nodes) {
        Node *node = *item;
        within.position = *position += !is_in_scan;
        slice->standings[node->id] = within;
        if (node->op == OP_WRITE || node->op == OP_WRITE_AT)
            PUSH(slice->compiler, slice->writes[node->attrs.state->index], node);
        for (int arm = 0; arm < node_region_count(node); arm++)
            survey(slice, node->regions[arm], (Standing){node, arm},
                   is_in_scan || node->op == OP_SCAN, position);
    }
}

Slice slice_new(Compiler *c, const Program *program, const Entry *entry) {
    Slice slice = {c, entry, NEW_ARRAY(c, Standing, entry->id_count),
                   NEW_ARRAY(c, Nodes, program->states.count), NEW_ARRAY(c, bool, entry->id_count)};
    survey(&slice, entry->body, (Standing){0}, false, &(int){0});
    return slice;
}

void slice_clear(Slice *slice) {
    FOR_EACH (node, slice->nodes)
        slice->wanted[(*node)->id] = false;
    slice->nodes.count = 0;
}

static void want(Slice *slice, const Node *node) {
    bool has_type = !op_is(node->op, TUPLE | EFFECT);
    if (slice->wanted[node->id] ||
        (slice->stops_at_floats && has_type && is_float(node->type.dtype)))
        return;
    slice->wanted[node->id] = true;
    PUSH(slice->compiler, slice->nodes, node);
}

static void want_result(Slice *slice, const Node *tuple, int index) {
    want(slice, tuple);
    for (int i = 0; i < node_region_count(tuple); i++)
        want(slice, tuple->regions[i]->results.items[index]);
}

static void want_sources(Slice *slice, const Node *node) {
    Standing standing = slice->standings[node->id];
    int index = node->attrs.index;
    if (standing.owner)
        want(slice, standing.owner);
    if (node->op == OP_RESULT) {
        want_result(slice, node->inputs[0], index);
    } else if (node->op == OP_ARGUMENT && standing.owner && index > 0) {
        want(slice, standing.owner->inputs[index - 1]);
        if (index - 1 < standing.owner->attrs.carry_count)
            want_result(slice, standing.owner, index - 1);
    } else if (node->op == OP_READ) {
        FOR_EACH (write, slice->writes[node->attrs.state->index])
            if (slice->standings[(*write)->id].position <= standing.position)
                want(slice, *write);
    } else if (node->op != OP_SCAN) {
        for (int i = 0; i < node->input_count; i++)
            want(slice, node->inputs[i]);
    }
}

void slice_add(Slice *slice, const Node *node) {
    int next = slice->nodes.count;
    want(slice, node);
    for (; next < slice->nodes.count; next++)
        want_sources(slice, slice->nodes.items[next]);
}

static int64_t node_work(const Node *node) {
    if (op_is(node->op, VIEW | TUPLE | EFFECT) || node->op == OP_RESULT || node->op == OP_CONST)
        return 0;
    int64_t elements = shape_elements(&node->type.shape);
    if (node->op == OP_REDUCE || node->op == OP_FOLD)
        return shape_elements(&node->inputs[0]->type.shape);
    if (node->op == OP_ARGSORT || node->op == OP_SELECT)
        return WORK_TO_SORT_A_KEY * shape_elements(&node->inputs[0]->type.shape);
    if (node->op != OP_MATMUL)
        return op_is(node->op, COSTLY) ? 10 * elements : elements;
    const Shape *lhs = &node->inputs[0]->type.shape, *rhs = &node->inputs[1]->type.shape;
    return matmul_work(elements, lhs->dims[lhs->rank - 1].size) + shape_elements(lhs) +
           shape_elements(rhs);
}

static double region_work(const Region *region, const bool *wanted) {
    double work = 0;
    FOR_EACH (item, region->nodes) {
        const Node *node = *item;
        work += WORK_TO_PASS_A_NODE;
        if (wanted && !wanted[node->id])
            continue;
        work += WORK_TO_RUN_A_NODE + (double)node_work(node);
        double repeats = node->op == OP_SCAN ? (double)node->attrs.count : 1;
        for (int i = 0; i < node_region_count(node); i++)
            work += repeats * region_work(node->regions[i], wanted);
    }
    return work < MOST_WORK ? work : MOST_WORK;
}

int64_t slice_work(const Slice *slice) {
    return 1 + (int64_t)region_work(slice->entry->body, slice->wanted);
}

int64_t entry_work(const Entry *entry) {
    return 1 + (int64_t)region_work(entry->body, NULL);
}
