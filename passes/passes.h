/* The graph passes, each in a file of its own. pipeline.c gives their order. */
#ifndef POLC_PASSES_PASSES_H
#define POLC_PASSES_PASSES_H

#include "ir/graph.h"

/* Moves out of each scan what is the same at every step, and out of each branch its reads of state
 * that it does not write. */
void hoist_invariants(Compiler *c, const Program *program, Entry *entry);
/* Replaces each gradient node by the nodes that compute it. Needs hoist_invariants. */
void expand_gradients(Compiler *c, const Program *program, Entry *entry);
/* Sets Port.index_limit. */
void find_index_limits(Compiler *c, const Program *program, Entry *entry);
/* Applies local rules, shares equal values and removes dead ones, until nothing changes. */
void simplify(Compiler *c, const Program *program, Entry *entry);
/* Computes what a scan's steps take from its sequences alone, for all steps at once, before it. */
void hoist_from_scans(Compiler *c, const Program *program, Entry *entry);
/* Computes what no later step needs, for all steps at once, after the scan. */
void sink_from_scans(Compiler *c, const Program *program, Entry *entry);
/* Makes a call that raises FAULT_NOT_FINITE leave all state as it was. */
void add_rollback(Compiler *c, const Program *program, Entry *entry);

/* Replaces each print by writes to new state, which Program.logs describes. */
void log_prints(Compiler *c, Program *program);

/* Fails at a branch that holds a collective, if the ranks could disagree on its condition. */
void check_collectives(Compiler *c, const Program *program);

/* The parts of `simplify`, which return whether they changed anything. */
bool remove_dead_code(Compiler *c, Entry *entry);
/* Reuses what is known of a state's value, and drops writes that nothing can see. */
bool forward_state(Compiler *c, const Program *program, Entry *entry);

#endif
