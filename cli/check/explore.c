#include "cli/check/explore.h"

#include "base/numbers.h"
#include "cli/check/call.h"
#include "cli/check/draw.h"
#include "cli/check/steer.h"

/* In order of worth, since a large entry gets only the first few. */
static const Extent EXTENTS[] = {
    {"on large inputs, late in a run", .scale = 30, .integer_bits = 10},
    {"on inputs of mixed sizes", .scale = 1, .decades = 3, .integer_bits = 62},
    {"on small inputs", .scale = 1e-3, .integer_bits = 4},
    {"on huge and tiny inputs", .scale = 1, .decades = 12, .integer_bits = 34},
};

/* What an entry may spend, in the units of slice.h, so that a small model is checked in tens of
 * milliseconds. A branch is worth a call at any price. */
static const int64_t WORK_FOR_ONE_EXTENT = 1 << 28, WORK_FOR_EXTENTS = 1 << 24;

static const struct {
    Budget each;      /* For the search for one outcome. */
    int64_t all_work; /* For all searches of this kind, and for the calls that they lead to. */
} ALLOWANCES[DECISION_KIND_COUNT] = {
    [DECISION_BRANCH] = {{1000, 1 << 28}, INT64_MAX},
    [DECISION_OWN] = {{150, 1 << 24}, 1 << 27},
    [DECISION_LIBRARY] = {{30, 1 << 19}, 1 << 23},
};

static void announce(Checker *checker, const Subject *subject, const char *call) {
    checker->progress.entry = subject->entry->name;
    checker->progress.call = call;
}

bool explore_step(Checker *checker, Subject *subject, int step) {
    const char *name = string_format(checker->session->compiler, "at step %d", step + 1);
    announce(checker, subject, name);
    draw_bounds(checker, subject, step);
    return compare_call(checker, subject, draw_valid_inputs(checker, subject), name);
}

/* A call that faults reads zeros, and so says less than one that does not. */
static bool is_fault(polc_code code) {
    return code == POLC_INDEX_OUT_OF_RANGE || code == POLC_ASSERTION_FAILED;
}

static void explore_extent(Checker *checker, Subject *subject, const Extent *extent) {
    announce(checker, subject, extent->name);
    draw_bounds(checker, subject, 0);
    for (int is_careful = 0; is_careful < 2; is_careful++) {
        if (!is_careful)
            draw_full_buffers(checker, subject);
        if (!is_careful && extent == EXTENTS)
            draw_late_counters(checker, subject);
        if (extent == EXTENTS)
            draw_trained_weights(checker, subject);
        draw_extreme_inputs(checker, subject, extent, is_careful);
        polc_code expected = expect_call(checker, subject);
        if (!is_fault(expected))
            compare_call(checker, subject, expected, extent->name);
        checker_forget_steering(checker, subject);
        if (!is_fault(expected))
            return;
    }
}

static const char *name_goal(Compiler *c, const Decision *decision) {
    const Span *span = span_in_user_source(decision->node->span);
    return span ? string_format(c, "when steered for %s:%d", span->source->path, span->line)
                : "when steered";
}

static bool is_open(const Decision *decision, Outcome outcome) {
    Outcomes done = decision->kind == DECISION_BRANCH ? decision->compared : decision->reached;
    return (decision->wanted & ~done) >> outcome & 1;
}

/* Full buffers make for a better call, unless they lead to NaN or to a fault. */
static void explore_outcome(Checker *checker, Subject *subject, const Decision *decision,
                            Outcome outcome, int64_t *work_left) {
    const char *name = name_goal(checker->session->compiler, decision);
    bool is_branch = decision->kind == DECISION_BRANCH, is_found = true;
    announce(checker, subject, name);
    draw_bounds(checker, subject, 0);
    for (int is_careful = 0; is_careful < 2 && is_found && is_open(decision, outcome);
         is_careful++) {
        Budget budget = ALLOWANCES[decision->kind].each;
        if (is_branch)
            budget.work = max_i64(budget.work, 4 * subject->work);
        int64_t granted = budget.work;
        if (!is_careful)
            draw_full_buffers(checker, subject);
        draw_usual_inputs(checker, subject);
        is_found = steer(checker, subject, decision, outcome, &budget);
        *work_left -= granted - budget.work + subject->fresh_work + (is_found ? subject->work : 0);
        polc_code expected = is_found ? expect_call(checker, subject) : POLC_OK;
        if (is_found && (!is_fault(expected) || (is_careful && decision->kind != DECISION_LIBRARY)))
            compare_call(checker, subject, expected, name);
        checker_forget_steering(checker, subject);
    }
}

static void explore_decisions(Checker *checker, Subject *subject, DecisionKind kind, Outcome first,
                              Outcome last) {
    int64_t work_left = ALLOWANCES[kind].all_work;
    FOR_EACH (decision, subject->coverage.decisions)
        for (Outcome outcome = first; decision->kind == kind && outcome <= last; outcome++)
            if (is_open(decision, outcome) && work_left > subject->work)
                explore_outcome(checker, subject, decision, outcome, &work_left);
}

void explore_further(Checker *checker, Subject *subject, bool is_thorough) {
    subject->is_steered = true;
    explore_decisions(checker, subject, DECISION_BRANCH, OUTCOME_FALSE, OUTCOME_TRUE);
    int64_t extents =
        max_i64(WORK_FOR_EXTENTS / subject->work, subject->work < WORK_FOR_ONE_EXTENT);
    for (int i = 0; is_thorough && i < extents && i < COUNT(EXTENTS); i++)
        explore_extent(checker, subject, &EXTENTS[i]);
    explore_decisions(checker, subject, DECISION_OWN, OUTCOME_FALSE, OUTCOME_TRUE);
    if (!is_thorough)
        return;
    explore_decisions(checker, subject, DECISION_OWN, OUTCOME_ONE_BELOW, OUTCOME_ONE_ABOVE);
    explore_decisions(checker, subject, DECISION_LIBRARY, OUTCOME_FALSE, OUTCOME_ONE_ABOVE);
}
