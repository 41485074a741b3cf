/* What the parts of the CUDA C printer share.
 *
 * In the text, bN points to buffer N, iN is the index of axis N within the tile, nN is how much of
 * a ragged axis there is, tN is the step of the loop at depth N, and vN is instruction N. */
#ifndef POLC_CODEGEN_CUDA_EMIT_EMIT_H
#define POLC_CODEGEN_CUDA_EMIT_EMIT_H

#include "codegen/cuda/schedule/launch.h"

/* Code printed so that it does not depend on which buffers and kernels it is for: a buffer is pN,
 * for its place here, and there are no comments. Equal text is then equal code. */
typedef struct {
    VEC(const Buffer *) buffers;
    VEC(const Kernel *) kernels;
} Numbering;

/* A number in which copies of the same code may differ: an offset, or the key of a random stream.
 */
typedef struct {
    const void *owner; /* Its buffer, access or instruction. */
    int64_t value;
    bool is_wide;
} Variable;

typedef struct {
    VEC(Variable) met;      /* So far, in order. */
    const char **spellings; /* One for each that will be met. If NULL, they are varyingN. */
} Variables;

typedef struct {
    const char *text;
    uint64_t hash;
} Pattern;

Pattern pattern_of(const char *text);
bool patterns_match(Pattern a, Pattern b);

typedef struct {
    Compiler *compiler;
    Text *out;
    int indent;
    const LaunchList *list;
    const Tiling *tiling; /* Of the kernel being printed, or NULL. */
    bool is_wide;         /* Whether its indices need 64 bits. */
    Numbering *numbering; /* NULL unless a Pattern is being printed. */
    Variables *variables; /* If NULL, each is printed as its value. */
    bool is_routine;      /* If so, the kernel's first thread is a parameter. */
} Emitter;

void emit_line(Emitter *e, const char *format, ...) PRINTF(2, 3);
/* Prints a line that ends in a brace, and indents what follows. */
void emit_open(Emitter *e, const char *format, ...) PRINTF(2, 3);
/* Prints the closing brace, and `tail` after it. */
void emit_close(Emitter *e, const char *tail);

const char *buffer_name(const Emitter *e, const Buffer *buffer);
const char *variable_expression(const Emitter *e, Variable variable);
int kernel_number(const Emitter *e, const Kernel *kernel);
/* The type of a value in memory. */
const char *stored_type(Dtype dtype);
const char *value_type(Dtype dtype);
const char *literal(Compiler *c, Dtype dtype, Scalar value);
/* The size in this call. */
const char *dim_expression(const Emitter *e, Dim dim);
/* The element number of an access, with the axes in the set `axes` taken into account. */
const char *element_expression(const Emitter *e, const Access *access, unsigned axes);
/* The value of a branch's condition. */
const char *condition_expression(const Emitter *e, const Access *condition);

/* The loads that all points share, and the type Early, which holds one point's early loads. */
void emit_body_prologue(Emitter *e);
/* Fills `early` for one point. */
void emit_early_loads(Emitter *e);
/* The rest of the kernel's instructions at that point. Reductions go to the variables rN. */
void emit_body(Emitter *e);
/* The code for a block, by the kind of the emitter's tiling. It has `workspace`, and `block` for
 * its tile or for its place among the kernel's blocks. */
void emit_points(Emitter *e);
void emit_streamed(Emitter *e);
void emit_staged(Emitter *e);
/* Ahead of a loop: loads what a matmul in it keeps in registers from step to step. */
void emit_held_weights(Emitter *e, const Tiling *tiling);

/* The device code that every module starts with. */
extern const char *const device_prelude[];
/* What a block adds to an offset to reach its member's. Nothing without a population. */
const char *member_term(const Emitter *e, Address address);

#endif
