/* Random inputs and state for the calls of `polc check`. */
#ifndef POLC_CLI_CHECK_DRAW_H
#define POLC_CLI_CHECK_DRAW_H

#include "cli/check/checker.h"

/* Values far from the usual ones. */
typedef struct {
    const char *name;
    double scale;     /* Of floats. */
    double decades;   /* If not 0, each float is up to this many powers of ten from `scale`. */
    int integer_bits; /* Integers have either sign, and any number of bits up to this. */
} Extent;

/* At their limits in the first step, at 1 in the third, and otherwise at random. */
void draw_bounds(Checker *checker, Subject *subject, int step);
/* Inputs that are as varied as the entry is known to take. */
void draw_usual_inputs(Checker *checker, Subject *subject);
/* The same, but tamed until the reference gives the fewest faults and NaNs that it can. Returns as
 * expect_call does. */
polc_code draw_valid_inputs(Checker *checker, Subject *subject);
/* With `keeps_indices`, integers that end up as indices stay as usual. */
void draw_extreme_inputs(Checker *checker, Subject *subject, const Extent *extent,
                         bool keeps_indices);

/* Fills the zeros in the entry's buffers, as a long run would: they hide most faults. */
void draw_full_buffers(Checker *checker, const Subject *subject);
/* Scales each weight at random, so that a target network is far from its source, as it is later. */
void draw_trained_weights(Checker *checker, const Subject *subject);
/* Sets the entry's counters as late in a long run. */
void draw_late_counters(Checker *checker, const Subject *subject);

/* Below 2^bits, with any number of bits as likely as any other. */
int64_t draw_magnitude(Random *random, int bits);

#endif
