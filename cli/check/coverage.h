/* The places where an entry decides something, which ways each has gone, and how far a run of the
 * reference was from sending one another way. */
#ifndef POLC_CLI_CHECK_COVERAGE_H
#define POLC_CLI_CHECK_COVERAGE_H

#include "cli/check/slice.h"
#include "ir/reference/array.h"

/* Of a condition. A `min` or a `max` is true where its first operand is the smaller, and an `abs`
 * or a `relu` where that is negative. The edges are those of two integers, and show an error by
 * one. */
typedef enum {
    OUTCOME_FALSE,
    OUTCOME_TRUE,
    OUTCOME_ONE_BELOW,
    OUTCOME_EQUAL,
    OUTCOME_ONE_ABOVE,
    OUTCOME_COUNT
} Outcome;

typedef unsigned Outcomes; /* A bit for each. */

enum {
    TRUTHS = 1 << OUTCOME_FALSE | 1 << OUTCOME_TRUE,
    EDGES = 1 << OUTCOME_ONE_BELOW | 1 << OUTCOME_EQUAL | 1 << OUTCOME_ONE_ABOVE,
};

typedef enum {
    DECISION_BRANCH,  /* An `if`. */
    DECISION_OWN,     /* A comparison, a clamp or the like in the model's own source. */
    DECISION_LIBRARY, /* Any other. Many guard against values that no model has. */
    DECISION_KIND_COUNT
} DecisionKind;

typedef struct {
    const Node *node;
    DecisionKind kind;
    Outcomes wanted;
    Outcomes reached;  /* In any call of the compiled code. */
    Outcomes compared; /* In such a call that gave no NaN. */

    /* In the reference's latest run: */
    Outcomes seen;
    double nearest[OUTCOME_COUNT]; /* How far the closest element was from each outcome. */
    double all[2];                 /* How far all elements were from being false, and true. */
} Decision;

typedef struct {
    VEC(Decision) decisions;
    Decision **by_id;
    bool measures; /* Whether runs fill in the distances too. */
} Coverage;

Coverage coverage_new(Compiler *c, const Entry *entry);
/* Before a run of the reference, which then passes each node to coverage_watch. */
void coverage_start(Coverage *coverage, bool measures);
void coverage_watch(Coverage *coverage, const Node *node, const Array *operands,
                    const Array *result);
/* Counts what that run has seen, now that the compiled code has had the same call. */
void coverage_commit(Coverage *coverage, bool gave_nan);

/* From a run that measures. Less is closer, and zero in both is there. */
typedef struct {
    int branches; /* Those around the decision that kept the run from it. */
    double distance;
} Remoteness;

Remoteness coverage_remoteness(const Coverage *coverage, const Slice *slice,
                               const Decision *decision, Outcome outcome);

#endif
