/* One tile's part of a kernel, as loops around its body. */
#ifndef POLC_CODEGEN_LLVM_EMIT_NEST_H
#define POLC_CODEGEN_LLVM_EMIT_NEST_H

#include "codegen/llvm/emit/errand.h"
#include "codegen/llvm/schedule/vectors.h"

enum { LONG_CHAIN = 1024 }; /* Of additions. A longer one would lose digits in float32. */

typedef struct {
    AxisRole role;
    int64_t size; /* The largest extent. */
    /* The only other one, that of the last tile; 0 if it can be anything. If it is a quarter of the
     * size, and a multiple of SHORT_TILE_ROWS, there may also be a half. */
    int64_t last;
    Value extent; /* At least 1, and constant if `last` is `size`. */
} Range;

/* The third extent that it may have, or 0. */
static inline int64_t range_half(const Range *range) {
    return range->size == 4 * range->last ? 2 * range->last : 0;
}

static inline bool range_is_multiple(const Range *range, int64_t of) {
    return of == 1 || (range->last && range->last % of == 0 && range->size % of == 0);
}

typedef struct {
    Value base; /* An address; for an INSTR_INDEX, a number. */
    int64_t strides[MAX_AXES];
    int64_t
        to_next_step; /* If not 0, what the next step of the task's loop needs is that far on. */
} Stream;

typedef struct {
    const Entry *entry;
    const Kernel *kernel;
    Range ranges[MAX_AXES];
    int range_count;
    Stream *streams; /* One for each access; then one for the product of a matmul. */
    Value call_words;
    /* By position in the body, the fault_mark of each instruction's site. They are arguments, so
     * that kernels which differ only in their source lines share a function. */
    Value *fault_marks;
    Value workspace; /* Only a matmul and a sort have one. */
    Errands
        errands;   /* What a matmul fetches for later kernels. The caller sets starts and areas. */
    Value resumes; /* If not NULL, whether its reductions go on from what their results hold. */
} Nest;

/* NULL for an instruction that has none. */
Stream *nest_stream(const Nest *nest, const Instr *instr);
/* The same loops over streams of its own. */
Nest nest_copy(Compiler *c, const Nest *nest);
/* Moves every stream to `index` along the range. */
void nest_advance(Emitter *e, Nest *nest, int range, Value index);
/* With up to `size` indices of a range, from `start`, which is a multiple of that. */
Nest nest_part(Emitter *e, const Nest *nest, int along, Value start, int64_t size);
/* New range i is old range order[i]. */
void nest_select(Nest *nest, const int *order, int count);
/* What the call has of a dimension, which may be bounded. */
Value used_size(Emitter *e, const Entry *entry, Value call_words, Dim dim);

/* Emits loops over the first `count` ranges, and has `inner` emit the others. */
typedef void NestEmitter(Emitter *e, const Nest *nest);
void emit_outer_loops(Emitter *e, const Nest *nest, int count, NestEmitter *inner);

/* vectorise.c: joins each loop of a map to the next, if all its streams run on into that. */
void merge_ranges(Emitter *e, Nest *nest);
/* Also orders them around the one that runs across lanes. */
Vectors vectorise(Emitter *e, Nest *nest);

/* map.c, matmul.c, pack.c and sort.c. */
void emit_map(Emitter *e, const Nest *nest);
void emit_matmul(Emitter *e, const Nest *nest);
void emit_pack(Emitter *e, const Nest *nest);
void emit_sort(Emitter *e, const Nest *nest);
/* crosswise.c: emit_map, for a kernel that is no epilogue. */
void emit_lone_map(Emitter *e, const Nest *nest);

#endif
