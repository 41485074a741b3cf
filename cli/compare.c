#include "cli/compare.h"

#include <float.h>
#include <math.h>

/* An element's tolerance, as multiples of what it depends on. */
static const double ROUNDINGS_OF_VALUE = 8, ROUNDINGS_OF_CHANGE = 128;
static const double TIMES_OWN_SPREAD = 4, TIMES_TYPICAL_SPREAD = 2;
static const double FLUSHED = 16 * FLT_MIN; /* Compiled code has no denormals. */

static bool compares_floats(const Comparison *comparison) {
    return comparison->info->dtype.code == POLC_FLOAT;
}

/* What float32 cannot hold counts as infinite. */
static double distance(const Comparison *comparison, Scalar a, Scalar b) {
    if (!compares_floats(comparison))
        return a.i == b.i ? 0 : fmax(1, fabs((double)a.i - (double)b.i));
    float narrow_a = (float)a.f, narrow_b = (float)b.f;
    if (isfinite(narrow_a) && isfinite(narrow_b))
        return fabs(a.f - b.f);
    return narrow_a == narrow_b || (isnan(narrow_a) && isnan(narrow_b)) ? 0 : INFINITY;
}

void comparison_add_sample(Comparison *comparison, const Scalar *sample) {
    for (int64_t i = 0; i < comparison->count; i++) {
        float apart = (float)distance(comparison, sample[i], comparison->expected[i]);
        if (apart > comparison->spread[i])
            comparison->spread[i] = apart;
    }
}

static Scalar value_before(const Comparison *comparison, int64_t index) {
    return comparison->before ? scalar_at(comparison->info->dtype, comparison->before, index)
                              : (Scalar){0};
}

static double finite_size(double value) {
    return isfinite((float)value) ? fabs(value) : 0;
}

static double change_at(const Comparison *comparison, int64_t index) {
    return finite_size(comparison->expected[index].f - value_before(comparison, index).f);
}

/* Errors of sums do not shrink with an element that happens to be small, so the whole tensor's
 * root mean square adds to each element's own share. */
static double shared_tolerance(const Comparison *comparison, double rounding) {
    double changes = 0, spreads = 0, changed = 0;
    for (int64_t i = 0; i < comparison->count; i++) {
        double change = change_at(comparison, i), spread = finite_size(comparison->spread[i]);
        changes += change * change;
        spreads += spread * spread;
        changed += change > 0;
    }
    return FLUSHED + ROUNDINGS_OF_CHANGE * rounding * sqrt(changes / fmax(changed, 1)) +
           TIMES_TYPICAL_SPREAD * sqrt(spreads / (double)comparison->count);
}

static double tolerance_at(const Comparison *comparison, int64_t index, double rounding,
                           double shared) {
    if (!compares_floats(comparison))
        return comparison->spread[index] > 0 ? INFINITY : 0;
    return shared + TIMES_OWN_SPREAD * comparison->spread[index] +
           ROUNDINGS_OF_VALUE * FLT_EPSILON / 2 * finite_size(comparison->expected[index].f) +
           ROUNDINGS_OF_CHANGE * rounding * change_at(comparison, index);
}

double verdict_severity(const Verdict *verdict) {
    return verdict->error == 0 || isinf(verdict->tolerance) ? 0
                                                            : verdict->error / verdict->tolerance;
}

Verdict comparison_judge(const Comparison *comparison, double rounding) {
    double shared = compares_floats(comparison) ? shared_tolerance(comparison, rounding) : 0;
    Verdict worst = {0};
    bool has_changed = !comparison->before, has_non_finite = false;
    for (int64_t i = 0; i < comparison->count; i++) {
        Verdict here = {.index = i, .expected = comparison->expected[i]};
        here.actual = scalar_at(comparison->info->dtype, comparison->actual, i);
        here.error = distance(comparison, here.actual, here.expected);
        here.tolerance = tolerance_at(comparison, i, rounding, shared);
        if (i == 0 || verdict_severity(&here) > verdict_severity(&worst))
            worst = here;
        has_changed |= here.error > 0 || here.expected.i != value_before(comparison, i).i;
        has_non_finite |= compares_floats(comparison) && !isfinite((float)here.expected.f);
    }
    worst.has_changed = has_changed;
    worst.has_non_finite = has_non_finite;
    return worst;
}
