/* How the printers of kernels get from a thread to the indices of its work. */
#ifndef POLC_CODEGEN_CUDA_EMIT_INDICES_H
#define POLC_CODEGEN_CUDA_EMIT_INDICES_H

#include "codegen/cuda/emit/emit.h"

enum { NARROW_LIMIT = 1 << 30 }; /* Indices from here on take 64 bits. */

/* One digit of a flat index: it counts `step`s along `axis`. */
typedef struct {
    int axis;
    int64_t count;
    const char *name;
    int step;
} Digit;

static inline const char *index_type(const Emitter *e) {
    return e->is_wide ? "i64" : "int";
}

static inline const char *flat_type(const Emitter *e) {
    return e->is_wide ? "u64" : "unsigned";
}

/* Opens a kernel's scope, for the warps that it takes, and declares its ragged sizes. */
void open_tiling(Emitter *e, const Tiling *tiling);
void close_tiling(Emitter *e);
/* A comment that says where the kernel comes from. */
void emit_origin(Emitter *e, const Kernel *kernel);

/* Whether some of what the tiling covers along the axis may not exist. */
bool axis_is_ragged(const Tiling *tiling, int axis);
const char *axis_size(const Emitter *e, int axis);

/* A condition is a conjunction. An empty one is true, and opens no `if`. */
void add_condition(Text *all, const char *format, ...) PRINTF(2, 3);
void open_if(Emitter *e, const Text *condition);
void close_if(Emitter *e, const Text *condition);
void open_for(Emitter *e, const char *variable, int64_t count, int unroll);

/* The loop over the block's pieces, if it has several. */
void open_passes(Emitter *e);
void close_passes(Emitter *e);
/* The start of a sum that gives a unit: the first unit of the block's piece number `pass`. */
const char *first_unit(const Emitter *e);
/* The units of all pieces of all blocks, of which the last may not exist. */
int64_t units_covered(const Tiling *tiling);

/* Declares the digits of `flat`, fastest first, and adds to `exists` what they must satisfy. */
void emit_digits(Emitter *e, const char *flat, const Digit *digits, int count, Text *exists);

#endif
