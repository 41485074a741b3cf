/* Writes that depend on what memory holds, or on the order of the lanes. */
#ifndef POLC_CODEGEN_LLVM_EMIT_SCATTER_H
#define POLC_CODEGEN_LLVM_EMIT_SCATTER_H

#include "codegen/llvm/emit/memory.h"

/* Stores the value, or combines it with what is there. Lanes with offsets go one after another, so
 * their places may be the same. */
void update_lanes(Emitter *e, const Lanes *to, Op combine, Value value);

#endif
