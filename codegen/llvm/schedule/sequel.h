/* A map that waits for memory has nothing else to do, while a matmul has time to spare. So each
 * matmul fetches for the kernels that follow it in its tile, up to the start of the next one. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_SEQUEL_H
#define POLC_CODEGEN_LLVM_SCHEDULE_SEQUEL_H

#include "codegen/llvm/schedule/staging.h"

/* The area starts at the access's first element in the tile. */
typedef struct {
    const Kernel *kernel;
    const Access *access;
    Area area;
    bool is_in_next_step; /* Of the loop. */
} Need;

typedef VEC(Need) Needs;

typedef struct {
    const InstructionSet *isa;
    const Task *task;
    const Steps *steps;
    const Control *loop; /* That they are the body of, or NULL. */
} Sequence;

/* What the matmul at `position` should fetch, in the order of use. */
Needs needs_after(Compiler *c, const Sequence *sequence, int position);

#endif
