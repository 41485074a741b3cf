/* Which state a gradient can reach. */
#ifndef POLC_IR_REACH_H
#define POLC_IR_REACH_H

#include "ir/graph.h"

/* Sets `out_reached[state->index]` for each state that `value` depends on along a differentiable
 * path, through regions too. The array has a flag for every index in use. Fails, at the scan, if
 * such a path leaves a scan that has effects. */
void gradient_reach(Compiler *c, const Entry *entry, const Node *value, bool *out_reached);

#endif
