#include "cli/check/coverage.h"

#include "ir/reference/loops.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { DEEPEST_CONDITION = 12 };

/* A float is steered this far past its threshold, since at a tie either result is accepted. */
static const double CLEARANCE = 0.02;

static bool is_flag(const Node *node) {
    return (node->op == OP_INPUT || node->op == OP_READ) && node->type.dtype == BOOL;
}

static bool tests_for_zero(const Node *node) {
    return node->op == OP_CAST && node->type.dtype == BOOL && node->inputs[0]->op != OP_REDUCE;
}

static Outcomes wanted_outcomes(const Node *node) {
    if (node->op == OP_IF || node->op == OP_RELU || is_flag(node) || tests_for_zero(node))
        return TRUTHS;
    if (!op_is(node->op, ELEMENTWISE))
        return 0;
    Outcomes edges = is_float(node->inputs[0]->type.dtype) ? 0 : EDGES;
    if (op_is(node->op, COMPARES) || node->op == OP_MIN || node->op == OP_MAX || node->op == OP_ABS)
        return TRUTHS | edges;
    return node->op == OP_DIV ? edges : 0; /* Where a counter first wraps around. */
}

static bool is_own(const Span *span) {
    while (span && span->source->is_library && span->function &&
           strncmp(span->function, "clamp", strlen("clamp")) == 0)
        span = span->caller;
    return span && !span->source->is_library;
}

static DecisionKind kind_of(const Node *node) {
    if (node->op == OP_IF)
        return DECISION_BRANCH;
    bool is_written = node->op != OP_DIV && !is_flag(node) && !tests_for_zero(node);
    return is_written && is_own(node->span) ? DECISION_OWN : DECISION_LIBRARY;
}

typedef struct {
    Compiler *compiler;
    Coverage coverage;
} Listing;

static void list_decision(Node *node, void *context) {
    Listing *listing = context;
    Outcomes wanted = node->backward ? 0 : wanted_outcomes(node);
    if (wanted)
        PUSH(listing->compiler, listing->coverage.decisions,
             (Decision){node, kind_of(node), wanted});
}

Coverage coverage_new(Compiler *c, const Entry *entry) {
    Listing listing = {c, {.by_id = NEW_ARRAY(c, Decision *, entry->id_count)}};
    region_visit(entry->body, list_decision, &listing);
    FOR_EACH (decision, listing.coverage.decisions)
        listing.coverage.by_id[decision->node->id] = decision;
    return listing.coverage;
}

void coverage_start(Coverage *coverage, bool measures) {
    coverage->measures = measures;
    FOR_EACH (decision, coverage->decisions) {
        decision->seen = 0;
        for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
            decision->nearest[outcome] = INFINITY;
    }
}

/* What every decision comes down to: `a < b`, `a <= b` or `a == b`, maybe negated. */
typedef struct {
    Decision *decision;
    Op op;
    bool on_floats, is_negated, measures;
} Test;

static void measure(const Test *test, double difference, double size, bool holds) {
    Decision *decision = test->decision;
    double clearance = test->on_floats ? CLEARANCE * size : 0, step = test->on_floats ? FLT_MIN : 1;
    double to_true = difference + clearance + (test->op == OP_LT ? step : 0);
    double to_false = clearance - difference + (test->op == OP_LE ? step : 0);
    if (test->op == OP_EQ) {
        to_true = holds ? 0 : fabs(difference);
        to_false = holds;
    }
    double distances[OUTCOME_COUNT] = {fmax(0, test->is_negated ? to_true : to_false),
                                       fmax(0, test->is_negated ? to_false : to_true),
                                       fabs(difference + 1), fabs(difference),
                                       fabs(difference - 1)};
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        decision->nearest[outcome] = fmin(decision->nearest[outcome], distances[outcome]);
    for (int truth = 0; truth < 2; truth++)
        decision->all[truth] += distances[truth];
}

static void test_run(const ScalarRun *runs, int64_t length, const void *context) {
    const Test *test = context;
    Decision *decision = test->decision;
    for (int64_t i = 0; i < length; i++) {
        if (!test->measures && !(decision->wanted & ~decision->seen))
            return;
        Scalar a = runs[0].data[i * runs[0].stride], b = runs[1].data[i * runs[1].stride];
        double x = test->on_floats ? (float)a.f : (double)a.i;
        double y = test->on_floats ? (float)b.f : (double)b.i;
        bool holds = test->op == OP_EQ ? x == y : test->op == OP_LE ? x <= y : x < y;
        decision->seen |= 1U << (holds != test->is_negated);
        if (!test->on_floats && fabs(x - y) <= 1)
            decision->seen |= 1U << (OUTCOME_EQUAL + (int)(x - y));
        if (test->measures && isfinite(x - y))
            measure(test, x - y, fmin(fabs(x), fabs(y)), holds);
    }
}

static bool is_combined(const Node *node) {
    return node->op == OP_AND || node->op == OP_OR;
}

/* How far a bool, or a reduction of one, was from being `truth`: in all of its elements, or in any.
 */
static double distance_to(const Coverage *coverage, const Node *node, bool truth, bool in_all,
                          int depth) {
    const Decision *decision = coverage->by_id[node->id];
    if (decision && node->type.dtype == BOOL)
        return in_all ? decision->all[truth] : decision->nearest[truth];
    if (depth == DEEPEST_CONDITION || !node->input_count || op_is(node->op, TUPLE))
        return 0;
    if (node->op == OP_REDUCE && (node->attrs.combine == OP_MAX || node->attrs.combine == OP_MIN))
        in_all = truth == (node->attrs.combine == OP_MIN);
    else if (node->op == OP_XOR && node_is_splat(node->inputs[1], true))
        truth = !truth;
    else if (!op_is(node->op, VIEW) && node->op != OP_CAST && !is_combined(node))
        return 0;
    double first = distance_to(coverage, node->inputs[0], truth, in_all, depth + 1);
    if (!is_combined(node))
        return first;
    double second = distance_to(coverage, node->inputs[1], truth, in_all, depth + 1);
    return truth == (node->op == OP_AND) ? first + second : fmin(first, second);
}

static void watch_branch(const Coverage *coverage, Decision *decision, bool holds) {
    decision->seen |= 1U << holds;
    for (int truth = 0; coverage->measures && truth < 2; truth++) {
        double distance = distance_to(coverage, decision->node->inputs[0], truth, false, 0);
        decision->nearest[truth] =
            fmin(decision->nearest[truth], truth == holds ? distance : fmax(distance, FLT_MIN));
    }
}

void coverage_watch(Coverage *coverage, const Node *node, const Array *operands,
                    const Array *result) {
    Decision *decision = coverage->by_id[node->id];
    if (!decision || (!coverage->measures && !(decision->wanted & ~decision->compared)))
        return;
    if (node->op == OP_IF) {
        watch_branch(coverage, decision, operands->data->i);
        return;
    }
    const Array *first = node->input_count ? operands : result;
    Scalar zero = {0};
    Array zeros = *first;
    zeros.data = &zero;
    memset(zeros.strides, 0, sizeof zeros.strides);
    Test test = {decision, op_is(node->op, COMPARES) ? node->op : OP_LT,
                 node->input_count && is_float(node->inputs[0]->type.dtype),
                 .measures = coverage->measures};
    if (is_flag(node) || tests_for_zero(node)) {
        test.op = OP_EQ;
        test.is_negated = true;
    }
    decision->all[0] = decision->all[1] = 0;
    array_walk((const Array *[]){first, node->input_count > 1 ? &operands[1] : &zeros}, 2, 1,
               test_run, &test);
}

void coverage_commit(Coverage *coverage, bool gave_nan) {
    FOR_EACH (decision, coverage->decisions) {
        decision->reached |= decision->seen;
        decision->compared |= gave_nan ? 0 : decision->seen;
    }
}

Remoteness coverage_remoteness(const Coverage *coverage, const Slice *slice,
                               const Decision *decision, Outcome outcome) {
    int branches = 0;
    for (const Node *node = decision->node; !decision->seen && slice->standings[node->id].owner;) {
        Standing standing = slice->standings[node->id];
        node = standing.owner;
        if (!coverage->by_id[node->id])
            continue;
        decision = coverage->by_id[node->id];
        outcome = standing.arm == 0 ? OUTCOME_TRUE : OUTCOME_FALSE;
        branches++;
    }
    return (Remoteness){branches, decision->nearest[outcome]};
}
