/* Joins two kernels into one, and tidies a kernel's body. */
#ifndef POLC_PASSES_PLAN_MERGE_H
#define POLC_PASSES_PLAN_MERGE_H

#include "ir/plan/plan.h"

/* A kernel that does `first` and then `second` at each point, or NULL if that would differ from
 * doing them one after the other, or would cut their rows differently. */
Kernel *merge_kernels(Compiler *c, const Kernel *first, const Kernel *second);

/* Shares equal values, forwards stores to loads and drops what is unused. If `is_read` is given, by
 * buffer id, stores to scratch that nobody reads are unused too. */
void tidy_kernel(Compiler *c, Kernel *kernel, const bool *is_read);

#endif
