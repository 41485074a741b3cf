/* The guard's checks beyond those of `minimize`: of each write that depends on a `grad` of the
 * user's own. Dependence passes through buffers, from any entry to any other, and ends at a param
 * or at the gradient of a `minimize`. */
#include "frontend/elaborate/elaborator.h"

#include <math.h>

typedef struct {
    NodeMap nodes;
    bool *states;
    bool has_grown; /* In a way that earlier nodes can see. */
} Dependence;

static bool is_own_gradient(const Node *node) {
    return node->op == OP_GRADIENT && !node->span->source->is_library;
}

static bool is_write(const Node *node) {
    return node->op == OP_WRITE || node->op == OP_WRITE_AT;
}

static bool any_depends(const Dependence *d, Node *const *nodes, int count) {
    for (int i = 0; i < count; i++)
        if (node_map_has(&d->nodes, nodes[i]))
            return true;
    return false;
}

static bool depends(const Dependence *d, const Node *node) {
    if (node->op == OP_GRADIENT)
        return is_own_gradient(node);
    if (node->op == OP_READ)
        return d->states[node->attrs.state->index];
    bool found = any_depends(d, node->inputs, node->input_count);
    for (int i = 0; i < node_region_count(node); i++)
        found |= any_depends(d, node->regions[i]->results.items, node->regions[i]->results.count);
    return found;
}

/* An `if` or a scan counts as one operation, all of whose results depend on all that it takes. */
static void mark_region(Dependence *d, const Region *region) {
    FOR_EACH (item, region->nodes) {
        Node *node = *item;
        for (int i = 0; i < node_region_count(node); i++)
            mark_region(d, node->regions[i]);
        if (!depends(d, node) || !node_map_add(&d->nodes, node))
            continue;
        if (node->op == OP_SCAN)
            FOR_EACH (argument, node->regions[0]->arguments)
                d->has_grown |= node_map_add(&d->nodes, *argument);
        if (is_write(node) && node->attrs.state->role != STATE_PARAM) {
            d->has_grown |= !d->states[node->attrs.state->index];
            d->states[node->attrs.state->index] = true;
        }
    }
}

static Node *build_is_finite(Builder *b, Node *x) {
    Node *size = build_unary(b, OP_ABS, x);
    return build_binary(b, OP_LT, size, build_like(b, x, INFINITY));
}

void require_finite(Builder *b, Node *x) {
    build_require(b, build_is_finite(b, x), FAULT_NOT_FINITE, NULL);
}

/* An infinity that the state already holds may be written back. */
static void check_write(Builder *b, const Node *write) {
    const State *state = write->attrs.state;
    Node *value = write->inputs[write->input_count - 1];
    Node *old = write->op == OP_WRITE
                    ? build_read(b, state)
                    : build_read_at(b, state, write->inputs[0], write->attrs.axis);
    Node *is_kept = build_binary(b, OP_EQ, value, old);
    build_require(b, build_binary(b, OP_OR, build_is_finite(b, value), is_kept), FAULT_NOT_FINITE,
                  NULL);
}

static bool needs_check(const Dependence *d, const Node *node) {
    return is_write(node) && node_map_has(&d->nodes, node) &&
           is_float(node->attrs.state->type.dtype);
}

static void add_checks(const Dependence *d, Builder b) {
    Nodes nodes = b.region->nodes;
    b.region->nodes = (Nodes){0};
    FOR_EACH (item, nodes) {
        Node *node = *item;
        b.span = node->span;
        for (int i = 0; i < node_region_count(node); i++)
            add_checks(d, (Builder){b.compiler, b.entry, node->regions[i]});
        if (is_own_gradient(node))
            require_finite(&b, node->inputs[0]);
        else if (needs_check(d, node))
            check_write(&b, node);
        PUSH(b.compiler, b.region->nodes, node);
    }
}

typedef struct {
    const Dependence *dependence;
    bool needs_checks, has_checks, has_collective;
    const State *calls;
} Survey;

static void survey_node(Node *node, void *context) {
    Survey *survey = context;
    survey->needs_checks |= needs_check(survey->dependence, node);
    survey->has_checks |= node->op == OP_REQUIRE && node->attrs.index == FAULT_NOT_FINITE;
    survey->has_collective |= node->op == OP_RANK_SUM;
    if (node->op == OP_WRITE && node->attrs.state->role == STATE_CALLS)
        survey->calls = node->attrs.state;
}

static void skip_together(Builder *b) {
    Node *failures = build_rank_sum(b, build_cast(b, build_is_skipped(b), F32));
    Node *none_failed = build_binary(b, OP_EQ, failures, build_like(b, failures, 0));
    build_require(b, none_failed, FAULT_NOT_FINITE, NULL);
}

/* The count of calls is not rolled back, so the next call draws afresh. Its sign notes the skip. */
static void note_skip(Builder *b, const State *calls) {
    Node *count = build_read(b, calls);
    Node *negated = build_unary(b, OP_NEG, count);
    build_write(b, calls, build_ternary(b, OP_WHERE, build_is_skipped(b), negated, count));
}

static void guard_entry(Compiler *c, const Dependence *d, Entry *entry) {
    Builder b = {c, entry, entry->body, entry->span};
    Survey survey = {d};
    region_visit(entry->body, survey_node, &survey);
    if (survey.needs_checks)
        add_checks(d, b);
    if (survey.needs_checks && survey.has_collective)
        skip_together(&b);
    if (survey.calls && (survey.needs_checks || survey.has_checks))
        note_skip(&b, survey.calls);
}

void guard_entries(Compiler *c, const Program *program) {
    Dependence d = {{c}, NEW_ARRAY(c, bool, program->states.count)};
    do {
        d.has_grown = false;
        FOR_EACH (entry, program->entries)
            mark_region(&d, (*entry)->body);
    } while (d.has_grown);
    FOR_EACH (entry, program->entries)
        guard_entry(c, &d, *entry);
}
