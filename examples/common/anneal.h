/* A learning rate is state like any other, so a trainer can set it between calls, on any device. */
#ifndef EXAMPLES_COMMON_ANNEAL_H
#define EXAMPLES_COMMON_ANNEAL_H

#include "polc.h"

/* Sets each optimizer's rate on a line from `initial`, at step 0, to zero at `steps`. An `initial`
 * of zero leaves the model's own rates. */
void anneal(polc_model *model, double initial, int64_t step, int64_t steps);

#endif
