#include "cli/check/compare.h"

#include <float.h>
#include <math.h>

/* An element's tolerance, as multiples of what it depends on. */
static const double ROUNDINGS_OF_VALUE = 8, ROUNDINGS_OF_CHANGE = 128;
static const double TIMES_OWN_SPREAD = 4, TIMES_TYPICAL_SPREAD = 2;
static const double FLUSHED = 16 * FLT_MIN; /* Compiled code has no denormals. */
/* A tensor whose typical spread is this much of its typical value is noise. */
static const double NOISE = 0.05;

/* What the samples have shown of an integer. */
enum {
    TIE_MATCHED = 1, /* One had the compiled code's value. */
    TIE_SLIDES = 2,  /* They had several values of their own: it is a count, or a rounded float. */
};

static bool compares_floats(const Comparison *comparison) {
    return comparison->info->dtype.code == POLC_FLOAT;
}

/* What float32 cannot hold counts as infinite. */
static inline double float_distance(double a, double b) {
    float narrow_a = (float)a, narrow_b = (float)b;
    if (isfinite(narrow_a) && isfinite(narrow_b))
        return fabs(a - b);
    return narrow_a == narrow_b || (isnan(narrow_a) && isnan(narrow_b)) ? 0 : INFINITY;
}

static double integer_distance(int64_t a, int64_t b) {
    return (double)(a > b ? (uint64_t)a - (uint64_t)b : (uint64_t)b - (uint64_t)a);
}

static void add_floats(Comparison *comparison, const Scalar *sample) {
    for (int64_t i = 0; i < comparison->count; i++) {
        float apart = (float)float_distance(sample[i].f, comparison->expected[i].f);
        comparison->spread[i] = apart > comparison->spread[i] ? apart : comparison->spread[i];
    }
}

static void add_integers(Comparison *comparison, const Scalar *sample) {
    for (int64_t i = 0; i < comparison->count; i++) {
        float apart = (float)integer_distance(sample[i].i, comparison->expected[i].i);
        float *spread = &comparison->spread[i];
        if (sample[i].i == scalar_at(comparison->info->dtype, comparison->actual, i).i)
            comparison->ties[i] |= TIE_MATCHED;
        if (apart > 0 && *spread > 0 && apart != *spread)
            comparison->ties[i] |= TIE_SLIDES;
        *spread = fmaxf(*spread, apart);
    }
}

void comparison_add_sample(Comparison *comparison, const Scalar *sample) {
    if (comparison->samples++ == 0) {
        memset(comparison->spread, 0, (size_t)comparison->count * sizeof *comparison->spread);
        if (!compares_floats(comparison))
            memset(comparison->ties, 0, (size_t)comparison->count);
    }
    (compares_floats(comparison) ? add_floats : add_integers)(comparison, sample);
}

static inline double float_before(const Comparison *comparison, int64_t index) {
    return comparison->before ? ((const float *)comparison->before)[index] : 0;
}

static inline double spread_at(const Comparison *comparison, int64_t index) {
    return comparison->samples ? comparison->spread[index] : 0;
}

static inline double finite_size(double value) {
    return fabs(value) <= FLT_MAX ? fabs(value) : 0;
}

/* Root mean squares over a tensor of floats, the change only where there is one. */
typedef struct {
    double value, change, spread, error;
    double widest_spread;
} Typical;

static Typical find_typical(const Comparison *comparison) {
    double values = 0, changes = 0, spreads = 0, errors = 0, widest = 0;
    int64_t changed = 0;
    for (int64_t i = 0; i < comparison->count; i++) {
        double expected = comparison->expected[i].f, value = finite_size(expected);
        double change = finite_size(expected - float_before(comparison, i));
        double spread = finite_size(spread_at(comparison, i));
        double error = finite_size(((const float *)comparison->actual)[i] - expected);
        errors += error * error;
        values += value * value;
        changes += change * change;
        spreads += spread * spread;
        widest = spread > widest ? spread : widest;
        changed += change > 0;
    }
    double count = (double)comparison->count;
    return (Typical){sqrt(values / count), sqrt(changes / fmax((double)changed, 1)),
                     sqrt(spreads / count), sqrt(errors / count), widest};
}

/* Errors of sums do not shrink with an element that happens to be small, so what is typical of the
 * whole tensor adds to each element's own share. */
static Verdict judge_floats(const Comparison *comparison) {
    Typical typical = find_typical(comparison);
    bool is_noise = typical.spread > NOISE * typical.value, has_changed = !comparison->before;
    bool pools = is_noise || (comparison->pools_spread && typical.error <= typical.spread);
    double per_change = ROUNDINGS_OF_CHANGE * ROUNDING;
    double shared = FLUSHED + per_change * typical.change +
                    TIMES_TYPICAL_SPREAD * (pools ? typical.widest_spread : typical.spread);
    const float *actual = comparison->actual;
    Verdict worst = {0};
    int64_t unbounded = 0;
    for (int64_t i = 0; i < comparison->count; i++) {
        double expected = comparison->expected[i].f, before = float_before(comparison, i);
        double error = float_distance(actual[i], expected);
        double tolerance = shared + TIMES_OWN_SPREAD * spread_at(comparison, i) +
                           ROUNDINGS_OF_VALUE * ROUNDING * finite_size(expected) +
                           per_change * finite_size(expected - before);
        if (isinf(tolerance))
            unbounded++;
        else if (worst.tolerance == 0 || error * worst.tolerance > worst.error * tolerance)
            worst = (Verdict){error, tolerance, i, {.f = actual[i]}, {.f = expected}};
        has_changed |= error > 0 || expected != before;
    }
    worst.has_changed = has_changed;
    worst.is_moved = typical.spread > 0;
    worst.is_noise = is_noise || unbounded == comparison->count;
    return worst;
}

/* An integer may differ only at a tie, and only as it did in the samples. */
static Verdict judge_integers(const Comparison *comparison) {
    polc_dtype dtype = comparison->info->dtype;
    Verdict worst = {0};
    bool has_changed = !comparison->before;
    int64_t sliding = 0;
    double spreads = 0, values = 0;
    for (int64_t i = 0; i < comparison->count; i++) {
        Verdict here = {.index = i,
                        .actual = scalar_at(dtype, comparison->actual, i),
                        .expected = comparison->expected[i]};
        unsigned tie = comparison->samples ? comparison->ties[i] : 0;
        here.error = integer_distance(here.actual.i, here.expected.i);
        here.tolerance = tie & TIE_MATCHED  ? here.error
                         : tie & TIE_SLIDES ? TIMES_OWN_SPREAD * comparison->spread[i]
                                            : 0;
        if (verdict_severity(&here) > verdict_severity(&worst))
            worst = here;
        has_changed = has_changed || here.error > 0 ||
                      here.expected.i != scalar_at(dtype, comparison->before, i).i;
        sliding += (tie & TIE_SLIDES) != 0;
        spreads += spread_at(comparison, i);
        values += fabs((double)here.expected.i);
    }
    /* Where most have moved there is no telling ties from the rest. */
    if (4 * sliding > comparison->count && spreads > NOISE * values)
        worst = (Verdict){worst.error, fmax(worst.error, worst.tolerance), .is_noise = true};
    worst.is_moved = spreads > 0;
    worst.has_changed = has_changed;
    return worst;
}

Verdict comparison_judge(const Comparison *comparison) {
    return compares_floats(comparison) ? judge_floats(comparison) : judge_integers(comparison);
}

double verdict_severity(const Verdict *verdict) {
    return verdict->error == 0 ? 0 : verdict->error / verdict->tolerance;
}

typedef struct {
    int64_t nans, new_nans, new_infinities;
} NonFinite;

static NonFinite count_non_finite(const Comparison *comparison) {
    NonFinite found = {0};
    for (int64_t i = 0; compares_floats(comparison) && i < comparison->count; i++) {
        float expected = (float)comparison->expected[i].f;
        if (isfinite(expected))
            continue;
        double before = float_before(comparison, i);
        found.nans += isnan(expected) != 0;
        found.new_nans += isnan(expected) && !isnan(before);
        found.new_infinities += isinf(expected) && isfinite(before);
    }
    return found;
}

bool comparison_is_blind(const Comparison *comparison) {
    NonFinite found = count_non_finite(comparison);
    return found.new_nans || found.nans + found.new_infinities == comparison->count;
}

bool comparison_gains_non_finite(const Comparison *comparison) {
    NonFinite found = count_non_finite(comparison);
    return found.new_nans || found.new_infinities;
}
