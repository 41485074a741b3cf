/* Follows a param forwards to the loss, with a condition for each value on the way. An `if` hands
 * out what is known only within its arms, as one more result. */
#include "frontend/builtins/reach.h"

#include "frontend/elaborate/tensor.h"
#include "frontend/elaborate/view.h"
#include "ir/reach.h"

/* NULL stands for never. With a `branch`, the part of the arm that is taken; otherwise either. */
typedef struct Condition {
    Node *branch;
    struct Condition *parts[2];
    int result; /* Of the branch, once it has been added there; or -1. */
    Node *node; /* As last built, in `region`. */
    const Region *region;
} Condition;

struct Reach {
    Elaborator *e;
    Node *loss;
    Table may_reach; /* By state. */
    Nodes sources;   /* What the loss depends on, in order; none if no `if` is among it. */
    Condition always;
    VEC(Condition *) known;
};

typedef struct {
    Reach *reach;
    const State *param;
    NodeMap conditions;
    const Node *scan;
    Condition *of_scan;
} Trail;

static Condition *combine(Reach *reach, Node *branch, Condition *a, Condition *b) {
    if (a == b)
        return a;
    spend(reach->e, reach->known.count / 8);
    FOR_EACH (known, reach->known)
        if ((*known)->branch == branch && (*known)->parts[0] == a && (*known)->parts[1] == b)
            return *known;
    Condition *made = NEW(reach->e->c, Condition);
    *made = (Condition){branch, {a, b}, -1};
    PUSH(reach->e->c, reach->known, made);
    return made;
}

static Condition *either(Reach *reach, Condition *a, Condition *b) {
    if (a == &reach->always || b == &reach->always)
        return &reach->always;
    return !a ? b : !b ? a : combine(reach, NULL, a, b);
}

static bool reads_param(const Trail *t, const Node *node) {
    return node->op == OP_READ && node->attrs.state == t->param;
}

static void note_scan_use(Node **use, void *context) {
    Trail *t = context;
    if (reads_param(t, *use))
        t->of_scan = &t->reach->always;
    else if ((*use)->id < t->scan->regions[0]->arguments.items[0]->id)
        t->of_scan = either(t->reach, t->of_scan, node_map_get(&t->conditions, *use));
}

static Condition *condition_of_result(Trail *t, const Node *result) {
    Node *tuple = result->inputs[0];
    if (tuple->op == OP_GRADIENT)
        return node_map_get(&t->conditions, tuple->inputs[0]);
    if (tuple->op == OP_IF) {
        Condition *arms[2];
        for (int i = 0; i < COUNT(arms); i++)
            arms[i] =
                node_map_get(&t->conditions, tuple->regions[i]->results.items[result->attrs.index]);
        return combine(t->reach, tuple, arms[0], arms[1]);
    }
    if (t->scan != tuple) {
        t->scan = tuple;
        t->of_scan = NULL;
        node_visit_uses(tuple, note_scan_use, t);
    }
    return t->of_scan;
}

static Condition *condition_of(Trail *t, const Node *node) {
    if (node->op == OP_RESULT)
        return condition_of_result(t, node);
    Condition *condition = reads_param(t, node) ? &t->reach->always : NULL;
    for (int i = 0; i < node->input_count && node->op != OP_DETACH; i++)
        condition = either(t->reach, condition, node_map_get(&t->conditions, node->inputs[i]));
    return condition;
}

static Node *build_condition(Reach *reach, Builder b, Condition *condition);

static void add_result(Reach *reach, Builder b, Condition *condition) {
    condition->result = tuple_size(condition->branch);
    for (int arm = 0; arm < COUNT(condition->parts); arm++) {
        b.region = condition->branch->regions[arm];
        Node *part = build_condition(reach, b, condition->parts[arm]);
        PUSH(b.compiler, b.region->results, part);
    }
}

static Node *build_condition(Reach *reach, Builder b, Condition *condition) {
    if (!condition || condition == &reach->always)
        return build_const(&b, (Type){BOOL}, (Scalar){.i = condition != NULL});
    if (condition->region == b.region)
        return condition->node;
    if (condition->branch) {
        if (condition->result < 0)
            add_result(reach, b, condition);
        condition->node = build_result(&b, condition->branch, condition->result);
    } else {
        Node *first = build_condition(reach, b, condition->parts[0]);
        condition->node =
            build_binary(&b, OP_OR, first, build_condition(reach, b, condition->parts[1]));
    }
    condition->region = b.region;
    return condition->node;
}

Value reach_condition(Reach *reach, const State *param) {
    Elaborator *e = reach->e;
    param = storage_of(e, param);
    bool may_reach = table_get(&reach->may_reach, param) != NULL;
    if (!may_reach || !reach->sources.count)
        return bool_value(may_reach);
    spend(e, reach->sources.count / 8);
    Trail t = {reach, param, {e->c}};
    FOR_EACH (node, reach->sources) {
        Condition *condition = condition_of(&t, *node);
        if (condition)
            node_map_set(&t.conditions, *node, condition);
    }
    Condition *condition = node_map_get(&t.conditions, reach->loss);
    if (!condition || condition == &reach->always)
        return bool_value(true);
    return tensor_value(e, build_condition(reach, e->b, condition));
}

Reach *reach_of(Elaborator *e, Node *loss) {
    size_t allocated = e->c->allocated;
    Reach *reach = NEW(e->c, Reach);
    *reach = (Reach){e, loss};
    Nodes sources = gradient_sources(e->c, loss);
    /* The walk may cover the whole graph, and its memory tells how far it went. */
    spend(e, (int64_t)(e->c->allocated - allocated) / 32);
    FOR_EACH (node, sources) {
        if ((*node)->op == OP_READ)
            table_set(e->c, &reach->may_reach, (*node)->attrs.state, *node);
        if ((*node)->op == OP_RESULT && (*node)->inputs[0]->op == OP_IF)
            reach->sources = sources;
    }
    sort_by_id(&reach->sources);
    return reach;
}
