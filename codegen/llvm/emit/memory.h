/* Loads and stores of any stride, which never touch an element whose lane is off. A load may read
 * what lies between its lanes. */
#ifndef POLC_CODEGEN_LLVM_EMIT_MEMORY_H
#define POLC_CODEGEN_LLVM_EMIT_MEMORY_H

#include "codegen/llvm/emit/emit.h"

typedef struct {
    Dtype dtype;
    Value address; /* Of lane 0. It must be readable if the lanes are not adjacent. */
    int lanes;
    int64_t stride; /* From lane to lane, in elements. */
    Value offsets;  /* If not NULL, elements to add for each lane. */
    Value mask;     /* NULL if all lanes are on. */
    int count;      /* If positive, the mask is known to be that of the first so many lanes. */
} Lanes;

LLVMTypeRef memory_type(const Emitter *e, Dtype dtype);
/* The first `count` lanes, which may be more than there are. */
Value first_lanes(Emitter *e, Value count, int lanes);

/* What a lane that is off loads is unspecified. */
Value load_lanes(Emitter *e, const Lanes *from);
void store_lanes(Emitter *e, const Lanes *to, Value value);
Value load_scalar(Emitter *e, Dtype dtype, Value address);

typedef enum { INTO_L2 = 2, INTO_L1 = 3 } CacheLevel;

/* Any address will do, readable or not. */
void prefetch(Emitter *e, Value address, CacheLevel level);

#endif
