/* Which loop of a map runs across the lanes of a vector, and how many lanes that has. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_VECTORS_H
#define POLC_CODEGEN_LLVM_SCHEDULE_VECTORS_H

#include "codegen/llvm/schedule/machine.h"

typedef struct {
    AxisRole role;
    int64_t size;
    int64_t unit; /* It divides every extent that the range can have. */
} MapRange;

/* The loops of one tile's part of a kernel. */
typedef struct {
    const Kernel *kernel;
    MapRange ranges[MAX_AXES];
    int range_count;
    const int64_t **strides; /* By instruction, along each range. NULL for one that has none. */
} MapLoops;

typedef struct {
    int range; /* NO_VALUE for scalar code. */
    int lanes;
} Vectors;

Vectors choose_vectors(const InstructionSet *isa, const MapLoops *loops);
/* Whether lanes so far apart are picked from whole vectors, and not loaded one by one. */
bool is_short_stride(int64_t stride);
/* Whether the op's code is so long that it is a function of its own. */
bool is_called(Op op);

#endif
