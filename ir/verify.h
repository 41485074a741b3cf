/* The invariants of a graph. Breaking one is an internal error. */
#ifndef POLC_IR_VERIFY_H
#define POLC_IR_VERIFY_H

#include "ir/graph.h"

/* The types and attributes of one node, against those of its operands and regions. */
void verify_node(Compiler *c, const Entry *entry, const Node *node);
/* Every node, and that each is used only where it is in scope. A failure names `stage`. */
void program_verify(Compiler *c, const Program *program, const char *stage);

#endif
