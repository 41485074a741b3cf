/* Two accesses meet if their difference can be zero: a bounded linear equation in whole numbers.
 * That is hard in general, but strides nest, so the largest leaves only a few values to try. */
#include "ir/plan/verify/footprint.h"

#include "base/numbers.h"

#include <stdlib.h>

enum { MAX_TERMS = 2 * TERM_COUNT + 1 };

/* offset + the terms = 0, with distinct positive strides from the largest down. */
typedef struct {
    int64_t offset;
    Term terms[MAX_TERMS];
    int count;
} Equation;

static int64_t term_span(Term term) {
    return term.stride * (term.count - 1);
}

int64_t footprint_lowest(const Footprint *footprint) {
    int64_t lowest = footprint->offset;
    for (int i = 0; i < TERM_COUNT; i++)
        lowest += min_i64(0, term_span(footprint->terms[i]));
    return lowest;
}

int64_t footprint_highest(const Footprint *footprint) {
    int64_t highest = footprint->offset;
    for (int i = 0; i < TERM_COUNT; i++)
        highest += max_i64(0, term_span(footprint->terms[i]));
    return highest;
}

static void add_term(Equation *equation, int64_t stride, int64_t count) {
    Term term = {llabs(stride), count};
    if (!term_span(term))
        return;
    if (stride < 0)
        equation->offset -= term_span(term);
    for (int i = 0; i < equation->count; i++)
        if (equation->terms[i].stride == term.stride) {
            equation->terms[i].count += count - 1;
            return;
        }
    int place = equation->count++;
    for (; place > 0 && equation->terms[place - 1].stride < term.stride; place--)
        equation->terms[place] = equation->terms[place - 1];
    equation->terms[place] = term;
}

static bool can_add_up_to(const Term *terms, int count, int64_t wanted) {
    if (wanted < 0 || !count)
        return wanted == 0;
    int64_t rest = 0, divisor = terms->stride;
    for (int i = 1; i < count; i++) {
        rest += term_span(terms[i]);
        divisor = gcd(divisor, terms[i].stride);
    }
    if (wanted % divisor)
        return false;
    int64_t last = min_i64(terms->count - 1, wanted / terms->stride);
    for (int64_t i = ceil_div(max_i64(0, wanted - rest), terms->stride); i <= last; i++)
        if (can_add_up_to(terms + 1, count - 1, wanted - i * terms->stride))
            return true;
    return false;
}

/* In the term `differing`, a's index is ahead of b's. */
static bool meet_in_order(const Footprint *a, const Footprint *b, unsigned shared, int differing) {
    Equation equation = {a->offset - b->offset};
    for (int i = 0; i < TERM_COUNT; i++) {
        Term x = a->terms[i], y = b->terms[i];
        if (i == differing) {
            equation.offset += x.stride;
            add_term(&equation, x.stride, x.count - 1);
            add_term(&equation, x.stride - y.stride, x.count - 1);
        } else if (shared >> i & 1) {
            add_term(&equation, x.stride - y.stride, max_i64(x.count, y.count));
        } else {
            add_term(&equation, x.stride, x.count);
            add_term(&equation, -y.stride, y.count);
        }
    }
    return can_add_up_to(equation.terms, equation.count, -equation.offset);
}

bool footprints_meet(const Footprint *a, const Footprint *b, unsigned shared, int differing) {
    if (differing == NO_VALUE)
        return meet_in_order(a, b, shared, NO_VALUE);
    /* With unequal strides the ordered test lets an index run past its end, so it comes second. */
    shared &= ~(1U << differing);
    return a->terms[differing].count > 1 && meet_in_order(a, b, shared, NO_VALUE) &&
           (meet_in_order(a, b, shared, differing) || meet_in_order(b, a, shared, differing));
}
