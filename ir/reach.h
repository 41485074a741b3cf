/* What a gradient can reach. */
#ifndef POLC_IR_REACH_H
#define POLC_IR_REACH_H

#include "ir/node_map.h"

/* Sets `out_reached[state->index]` for each state that `value` depends on along a differentiable
 * path, through regions too. The array has a flag for every index in use. Fails, at the scan, if
 * such a path from a param leaves a scan that writes state. */
void gradient_reach(Compiler *c, const Entry *entry, const Node *value, bool *out_reached);

/* The set of nodes on a differentiable path from a target of the gradient node to its scalar.
 * Fails, at the scan, if such a path leaves a scan that writes state. */
NodeMap gradient_paths(Compiler *c, const Node *gradient);

#endif
