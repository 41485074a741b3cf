/* The elements that an access reaches, and whether two accesses can reach the same one. */
#ifndef POLC_IR_PLAN_VERIFY_FOOTPRINT_H
#define POLC_IR_PLAN_VERIFY_FOOTPRINT_H

#include "ir/plan/plan.h"

/* stride * i, for each i below count. */
typedef struct {
    int64_t stride, count;
} Term;

/* The terms of the axes come first. That of the row axis covers only one row of the task. */
enum {
    LOOP_TERMS = MAX_AXES,
    INDIRECT_TERM = LOOP_TERMS + MAX_LOOP_DEPTH,
    ROW_TERM,
    MEMBER_TERM,
    TERM_COUNT
};

/* The offset, plus one value of each term. */
typedef struct {
    int64_t offset;
    Term terms[TERM_COUNT];
} Footprint;

int64_t footprint_lowest(const Footprint *footprint);
int64_t footprint_highest(const Footprint *footprint);

/* Whether the two have an element in common, with the same index in each term of the set `shared`,
 * and with different ones in the term `differing`, which may be NO_VALUE. */
bool footprints_meet(const Footprint *a, const Footprint *b, unsigned shared, int differing);

#endif
