/* Runs the rules over each node, and shares nodes that are equal. */
#include "passes/simplify/simplify.h"

#include "base/numbers.h"
#include "passes/passes.h"

#include <string.h>

enum { MAX_ROUNDS = 8, MANY_USES = 2 };

typedef struct Shared {
    Node *node;
    const Rewriter *scope;
    struct Shared *next;
} Shared;

typedef struct {
    /* By id, for the nodes that the round began with. Never too low. */
    int *uses;
    int old_count;
    int depth; /* Of rules within rules. */
    Shared **buckets;
    NodeMap gathers; /* From indices to the latest Shared gather by them. */
    bool changed;
} Simplifier;

static Simplifier *simplifier_of(const Builder *b) {
    return ((Rewriter *)b->context)->context;
}

static bool is_open(const Rewriter *r, const Rewriter *scope) {
    while (r && r != scope)
        r = r->outer;
    return r != NULL;
}

bool has_one_use(const Builder *b, const Node *node) {
    const Simplifier *s = simplifier_of(b);
    return s->depth == 0 && node->id < s->old_count && s->uses[node->id] == 1;
}

bool indices_are_checked(const Builder *b, const Node *indices, int64_t size) {
    const Shared *shared = node_map_get(&simplifier_of(b)->gathers, indices);
    if (shared && is_open(b->context, shared->scope)) {
        Dim extent = shared->node->inputs[0]->type.shape.dims[shared->node->attrs.axis];
        if (extent.size <= size)
            return true;
    }
    indices = node_behind_views(indices);
    int64_t limit =
        indices->op == OP_INPUT ? b->entry->inputs.items[indices->attrs.index].index_limit : 0;
    return limit > 0 && limit <= size;
}

static void add_uses(Simplifier *s, const Node *node, int count) {
    if (node->id < s->old_count)
        s->uses[node->id] = (int)min_i64(s->uses[node->id] + count, MANY_USES);
}

/* A use from a nested region counts as many, so that no work moves into a loop. */
static void count_uses(Simplifier *s, const Region **homes, const Region *region) {
    FOR_EACH (item, region->nodes) {
        const Node *node = *item;
        homes[node->id] = region;
        for (int i = 0; i < node->input_count; i++)
            add_uses(s, node->inputs[i], homes[node->inputs[i]->id] == region ? 1 : MANY_USES);
        for (int i = 0; i < node_region_count(node); i++)
            count_uses(s, homes, node->regions[i]);
    }
    FOR_EACH (result, region->results)
        add_uses(s, *result, MANY_USES);
}

/* Operands are hashed so that their order does not count, for the ops that commute. */
static uint64_t hash_node(const Node *node) {
    const Attrs *attrs = &node->attrs;
    uint64_t operands = 0;
    for (int i = 0; i < node->input_count; i++)
        operands += hash_int(HASH_START, node->inputs[i]->id);
    int64_t fields[] = {node->op,     (int64_t)operands, attrs->value.i,
                        attrs->index, attrs->start,      shape_elements(&node->type.shape)};
    uint64_t hash = HASH_START;
    for (int i = 0; i < COUNT(fields); i++)
        hash = hash_int(hash, fields[i]);
    if (node->op == OP_TABLE)
        hash = hash_int(hash, attrs->table[shape_elements(&node->type.shape) - 1].i);
    return hash;
}

static bool same_attrs(const Node *node, const Attrs *y) {
    const Attrs *x = &node->attrs;
    for (int64_t i = 0; node->op == OP_TABLE && i < shape_elements(&node->type.shape); i++)
        if (x->table[i].i != y->table[i].i)
            return false;
    return x->value.i == y->value.i && x->index == y->index && x->axis == y->axis &&
           x->axes == y->axes && x->combine == y->combine && x->start == y->start &&
           x->step == y->step && x->reverse == y->reverse &&
           memcmp(x->order, y->order, sizeof x->order) == 0;
}

static bool same_operands(const Node *x, const Node *y) {
    if (op_is(x->op, COMMUTES) && x->inputs[0] == y->inputs[1] && x->inputs[1] == y->inputs[0])
        return true;
    for (int i = 0; i < x->input_count; i++)
        if (x->inputs[i] != y->inputs[i])
            return false;
    return true;
}

static bool same_value(const Node *x, const Node *y) {
    return x->op == y->op && x->input_count == y->input_count && same_operands(x, y) &&
           type_equal(&x->type, &y->type) && same_attrs(x, &y->attrs);
}

/* Keeps the node, unless an equal one is in scope. */
static Node *share(Rewriter *r, Node *node) {
    Simplifier *s = r->context;
    if (op_is(node->op, EFFECT) || node->op == OP_READ || node_reads_faults(node))
        return rewrite_keep(r, node);
    Shared **bucket = &s->buckets[hash_node(node) % (uint64_t)s->old_count];
    for (Shared **link = bucket; *link;) {
        if (!is_open(r, (*link)->scope))
            *link = (*link)->next;
        else if (same_value((*link)->node, node))
            return (*link)->node;
        else
            link = &(*link)->next;
    }
    Shared *shared = NEW(r->builder.compiler, Shared);
    *shared = (Shared){node, r, *bucket};
    *bucket = shared;
    if (node->op == OP_GATHER)
        node_map_set(&s->gathers, node->inputs[1], shared);
    return rewrite_keep(r, node);
}

static Node *apply_rules(Builder *b, Node *node) {
    switch (node->op) {
    case OP_CONCAT: return simplify_concat(b, node);
    case OP_REDUCE: return simplify_reduce(b, node);
    case OP_MATMUL: return simplify_matmul(b, node);
    case OP_FOLD: return simplify_fold(b, node);
    case OP_SCATTER: return node->attrs.combine == OP_ADD ? simplify_scatter_add(b, node) : NULL;
    default: break;
    }
    if (op_is(node->op, VIEW))
        return simplify_view(b, node);
    return op_is(node->op, ELEMENTWISE) ? simplify_elementwise(b, node) : NULL;
}

static Node *simplify_value(Rewriter *r, Node *node) {
    Node *simpler = apply_rules(&r->builder, node);
    return simpler ? simpler : share(r, node);
}

static Node *simplify_new(Builder *b, Node *node) {
    Simplifier *s = simplifier_of(b);
    for (int i = 0; i < node->input_count; i++)
        add_uses(s, node->inputs[i], 1);
    s->depth++;
    Node *value = simplify_value(b->context, node);
    s->depth--;
    return value;
}

static Node *simplify_old(Rewriter *r, Node *node) {
    Simplifier *s = r->context;
    r->builder.intercept = simplify_new;
    r->builder.context = r;
    if (op_is(node->op, TUPLE)) {
        bool changed = node->op == OP_IF ? simplify_if(r, node) : simplify_scan(r, node);
        s->changed |= changed;
        return node;
    }
    if (node->op == OP_REQUIRE && node_is_splat(node->inputs[0], true))
        return node;
    Node *value = simplify_value(r, node);
    if (value != node) {
        add_uses(s, value, node->id < s->old_count ? s->uses[node->id] : MANY_USES);
        s->changed = true;
    }
    return value;
}

static bool simplify_nodes(Compiler *c, Entry *entry) {
    int count = entry->id_count + 1;
    Simplifier s = {.uses = NEW_ARRAY(c, int, count),
                    .old_count = entry->id_count,
                    .buckets = NEW_ARRAY(c, Shared *, count),
                    .gathers = {c}};
    count_uses(&s, NEW_ARRAY(c, const Region *, count), entry->body);
    rewrite_entry(c, entry, simplify_old, &s);
    return s.changed;
}

void simplify(Compiler *c, const Program *program, Entry *entry) {
    remove_dead_code(c, entry);
    bool changed = true;
    for (int round = 0; round < MAX_ROUNDS && changed; round++) {
        hoist_invariants(c, program, entry);
        changed = forward_state(c, program, entry);
        changed |= simplify_nodes(c, entry);
        changed |= remove_dead_code(c, entry);
    }
}
