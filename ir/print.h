/* Graphs as text, for `--emit` and for tests. */
#ifndef POLC_IR_PRINT_H
#define POLC_IR_PRINT_H

#include "base/text.h"
#include "ir/graph.h"

/* As `f32[N, 3]`. `entry` names the bounds, and may be NULL for a type that has none. */
void type_print(Text *out, const Entry *entry, const Type *type);
void entry_print(Text *out, const Entry *entry);
void program_print(Text *out, const Program *program);

#endif
