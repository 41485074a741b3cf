/* Writes that depend on what memory holds, or on the order of the lanes. */
#ifndef POLC_CODEGEN_LLVM_EMIT_SCATTER_H
#define POLC_CODEGEN_LLVM_EMIT_SCATTER_H

#include "codegen/llvm/emit/memory.h"

/* Where a scatter's vectors were loaded from, if that memory is unchanged; otherwise no address.
 * Loading a lane again costs less than taking it out of its register. */
typedef struct {
    Lanes indices, values;
    int64_t index_stride; /* What makes an offset of an index. */
} Sources;

/* Stores the value, or combines it with what is there. Lanes with offsets go one after another, so
 * their places may be the same. */
void update_lanes(Emitter *e, const Lanes *to, Op combine, Value value, const Sources *sources);

#endif
