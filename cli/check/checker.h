/* What the parts of `polc check` share: a model, its reference, and what is known of each entry. */
#ifndef POLC_CLI_CHECK_CHECKER_H
#define POLC_CLI_CHECK_CHECKER_H

#include "cli/batch.h"
#include "cli/check/compare.h"
#include "cli/check/coverage.h"
#include "cli/check/progress.h"

/* Of an output or a state, over all the calls of one entry. */
typedef struct {
    const Span *span; /* What computes or writes it. NULL for state that the entry only keeps. */
    Verdict verdict;  /* The first that failed, or else the worst. */
    const char *call; /* In which it came. */
    bool has_changed; /* In any call, and likewise the next two. */
    bool was_seen;    /* Without NaN. */
    bool was_seen_closely; /* And as more than noise. */
} Finding;

/* How an input is drawn: the higher, the likelier it is to be valid. */
typedef enum { UNTAMED, NARROWED, SMALL, TAME, TAMENESS_COUNT } Tameness;

/* An entry, or `init`, which has no batch. */
typedef struct {
    const Entry *entry;
    int64_t work;       /* Of one call; see slice.h. */
    int64_t fresh_work; /* Of drawing its inputs and its buffers. */
    Batch batch;
    int output_count;
    bool *touches; /* By state: whether the entry reads or writes it. */
    Slice slice;
    Coverage coverage;

    int64_t *index_sizes; /* By input: the least size that it ends up indexing, or 0. */
    Tameness *tameness;   /* By input. */
    int least_trouble;    /* Of any draw so far; see draw.c. */

    Scalar **inputs, **expected, **sampled;
    int result_count; /* The outputs, then all state. */
    Comparison *comparisons;
    Finding *findings;
    const char *status_mismatch; /* The first, or NULL. */
    int calls;
    bool is_steered; /* Its calls may now be on indices that it was not meant for. */
} Subject;

typedef struct {
    Session *session;
    const Program *program;
    const polc_info *info;
    Reference *wide, *narrow;
    int operand_bits; /* Of the fraction, that a matmul may cut its operands to; 0 for all. */
    Random random;
    Progress progress;

    /* By state: */
    polc_named_tensor *natural; /* As the steps so far have left it. */
    polc_named_tensor *before;  /* For the next call: the same, unless that is being steered. */
    polc_named_tensor *after;   /* What the compiled model holds. */
    Comparison *state_comparisons;
    int64_t *index_sizes;

    void *spare; /* For the search to save a tensor in. */
    int64_t spare_bytes;
} Checker;

/* For the session's artifact and model. */
Checker checker_new(Session *session);
/* `index` is that of an entry, or the number of entries for `init`. */
Subject subject_new(Checker *checker, int32_t index);

/* Reads the model's state into `after`. */
void checker_read_state(Checker *checker);
/* Whether a state differs between `before` and `after`. */
bool checker_has_changed(const Checker *checker, int32_t index);
/* Makes `after` the natural state. */
void checker_keep_state(Checker *checker);
/* Takes back what has been done to `before` for the sake of this entry. */
void checker_forget_steering(Checker *checker, const Subject *subject);
/* Gives the model the state `before`. */
void checker_write_state(Checker *checker);

#endif
