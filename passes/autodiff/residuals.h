/* Lets a later branch or scan use values from within an earlier one, which has to save them.
 *
 * `later` is first built as if those values were in scope. `saver` appends to the region that holds
 * the earlier tuple. A constant or a view is made again, not saved, and so is all that a scan which
 * `recomputes` does not stack anyway. */
#ifndef POLC_PASSES_AUTODIFF_RESIDUALS_H
#define POLC_PASSES_AUTODIFF_RESIDUALS_H

#include "ir/build.h"

/* `later` must run only when that arm of the branch did. */
void import_from_arm(Builder *saver, Node *branch, int arm, Region *later);
/* `later` is the body of a scan of as many steps. Each sequence that it gains goes in `inputs`. */
void import_from_scan(Builder *saver, Node *scan, Region *later, Nodes *inputs);

/* A value of the scan's body, stacked over the steps. The scan gains a result if it must. */
Node *scan_stack(Builder *after, Node *scan, Node *value);

#endif
