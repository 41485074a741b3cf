/* What the printers of matmuls share. They write straight-line code, which NVRTC compiles
 * several times faster than templates and unrolled loops that mean the same.
 *
 * The operands are a and b, for the tiling's sides 0 and 1, and each is a tile of lines along k. */
#ifndef POLC_CODEGEN_CUDA_EMIT_PRODUCT_H
#define POLC_CODEGEN_CUDA_EMIT_PRODUCT_H

#include "codegen/cuda/emit/indices.h"

typedef struct {
    const Side *side;
    char name;
    int64_t line_stride, k_stride;
    bool is_ragged; /* Then only the first a_lines or b_lines of its tile exist. */
} Operand;

/* Declares the batch indices of the tile `unit` and its corner, and gives the condition that it
 * exists. */
Text emit_corner(Emitter *e);
/* Declares the pointer to the tile's first line. If `may_not_exist`, a tile for which `exists` is
 * false reads the first one instead. */
Operand emit_operand(Emitter *e, int side, bool may_not_exist);
/* The text of factor * stride, in as many bits as it takes. */
const char *times_stride(const Emitter *e, const char *factor, int64_t stride);

/* The element on the lines `i` of a and `j` of b, which are expressions. */
typedef struct {
    const char *i, *j;
    const char *is_own; /* Whether this thread finishes it; NULL for always. */
    int slot;           /* Of its early loads. */
} Element;

void emit_element_loads(Emitter *e, const Operand *operands, Element element);
void emit_element_body(Emitter *e, const Operand *operands, Element element, const char *product);

#endif
