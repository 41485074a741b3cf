/* What a gradient can reach. */
#ifndef POLC_IR_REACH_H
#define POLC_IR_REACH_H

#include "ir/node_map.h"

/* The value, and all that it depends on along a differentiable path, through regions too. Fails,
 * at the scan, if such a path from a param leaves a scan that writes state. */
Nodes gradient_sources(Compiler *c, const Node *value);

/* The set of nodes on a differentiable path from a target of the gradient node to its scalar.
 * Fails, at the scan, if such a path leaves a scan that writes state. */
NodeMap gradient_paths(Compiler *c, const Node *gradient);

#endif
