/* One panel of a matmul: register tiles that go down its rows. */
#ifndef POLC_CODEGEN_LLVM_EMIT_PANEL_H
#define POLC_CODEGEN_LLVM_EMIT_PANEL_H

#include "codegen/llvm/emit/errand.h"
#include "codegen/llvm/emit/nest.h"

enum { M, N, K }; /* The ranges of a matmul, within its batch loops. */

typedef struct {
    Nest nest;       /* At the panel's first column, though with all the columns in range N. */
    Value remaining; /* Columns from there on. */
    int width;
    bool is_packed; /* Then the right operand has whole vectors, `width` apart along k. */
    int left_group; /* If positive, the left operand is packed too, in panels of so many rows. */
    Value terms;    /* If set, only the values of k in this list count. */
    Value kept; /* If set, the first register tile packs the right operand here for the others. */
    /* If it has a base, the products go there. Otherwise each register tile goes through the
     * epilogue. */
    Stream sums;
    Value resumes; /* If set, whether they are added to what is there. */
    /* The right operand that comes next, which is prefetched meanwhile. */
    Value upcoming;
    int64_t upcoming_k_stride; /* 0 to prefetch nothing. */
    Errands errands;
} Panel;

void emit_panel(Emitter *e, const Panel *panel);
/* sparse.c: so many of its columns, if it skips_zeros. Its left operand is adjacent along k. */
void emit_sparse_rows(Emitter *e, const Panel *panel, int columns);
/* Adds errands for what the epilogue needs from afar, over the nest's ranges M and N. */
void fetch_for_epilogue(Emitter *e, Errands *errands, const Nest *nest, Runners runners);
/* The body, as a map over the nest's ranges M and N. */
void emit_epilogue(Emitter *e, const Nest *nest, Stream products);

#endif
