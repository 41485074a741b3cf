/* Where a NaN or an infinity arose, followed from tensor to tensor by the eager reference. One
 * that a mask removes is forgotten, and an infinite constant counts as meant. */
#ifndef POLC_IR_REFERENCE_ORIGIN_H
#define POLC_IR_REFERENCE_ORIGIN_H

#include "ir/reference/array.h"
#include "ir/scalar.h"

typedef struct {
    double least, most;
} Extremes;

typedef struct {
    const Node *node; /* NULL if there is nothing to report. */
    int64_t element;
    double value;
    /* For an element-wise op, of that element alone. */
    Extremes operands[MAX_SCALAR_OPERANDS];
} Origin;

/* The origin of what `node` has computed, given its operands and their origins. */
Origin origin_of(const Node *node, const Array *result, const Array *operands,
                 const Origin *origins);
/* A diagnostic. `destination` says what the value has reached. */
const char *origin_report(Compiler *c, const Entry *entry, const Origin *origin,
                          const char *destination);

#endif
