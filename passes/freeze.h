/* From one entry of a program, and its state at some moment, to a pure function. */
#ifndef POLC_PASSES_FREEZE_H
#define POLC_PASSES_FREEZE_H

#include "ir/frozen.h"

/* `values` has the elements of each state. The entry has been through run_reference_pipeline, and
 * is used up. Fails if it draws or writes state. */
Frozen freeze(Compiler *c, Entry *entry, const Scalar *const *values);
/* Simplifies it, and computes now whatever follows from state alone and takes no more room than
 * that state: a weight's transpose, or a normaliser's square root. */
void precompute(Compiler *c, Frozen *frozen);

#endif
