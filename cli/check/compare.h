/* Judges one compiled tensor against the float64 reference.
 *
 * No fixed tolerance is both tight and safe: a ReLU or an argmax may tip the other way on a
 * rounding error, and Adam turns noise in a gradient near zero into a whole step. So the tolerance
 * of each element is a few roundings, plus a multiple of how far the reference itself moves there
 * when it computes in float32, on values nudged in their last bits. Such a run is a sample. */
#ifndef POLC_CLI_CHECK_COMPARE_H
#define POLC_CLI_CHECK_COMPARE_H

#include "cli/scalars.h"

#define ROUNDING 0x1p-24 /* The relative error of one operation in float32. */

typedef struct {
    const polc_tensor_info *info;
    int64_t count;
    const void *actual;
    const void *before; /* Of state, whose change is what matters. NULL for an output. */
    const Scalar *expected;
    /* Where samples are dear or kinks many: if the errors are on the whole smaller than a sample's,
     * each element may be as far off as any was there. One sample then stands for the kinks that it
     * missed. */
    bool pools_spread;
    int samples;
    /* With room for each element, and filled by the samples: */
    float *spread; /* The furthest that one was from `expected`. */
    uint8_t *ties; /* Of integers and bools only. */
} Comparison;

/* Of the element that came closest to its tolerance, or went furthest past it. */
typedef struct {
    double error, tolerance;
    int64_t index;
    Scalar actual, expected;
    bool has_changed; /* On either side. */
    bool is_moved;    /* By rounding alone, in some sample. */
    bool is_noise;    /* And by a good part of its size. */
} Verdict;

void comparison_add_sample(Comparison *comparison, const Scalar *sample);
Verdict comparison_judge(const Comparison *comparison);

/* Whether the reference has made NaN, or nothing but overflow. Wrong code would agree with that. */
bool comparison_is_blind(const Comparison *comparison);
/* Whether it has made any NaN or infinity. */
bool comparison_gains_non_finite(const Comparison *comparison);

static inline bool verdict_passes(const Verdict *verdict) {
    return verdict->error <= verdict->tolerance;
}

/* Above 1 for one that fails. */
double verdict_severity(const Verdict *verdict);

#endif
