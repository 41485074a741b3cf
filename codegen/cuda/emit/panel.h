/* How a staged matmul's operands get into shared memory.
 *
 * A panel keeps its operand's own orientation, so global loads are coalesced whichever stride is
 * 1, and is padded so that neither its stores nor its loads meet in a bank. */
#ifndef POLC_CODEGEN_CUDA_EMIT_PANEL_H
#define POLC_CODEGEN_CUDA_EMIT_PANEL_H

#include "codegen/cuda/emit/product.h"

/* `depth` of k for every line of an operand, as rows that are contiguous in global memory. */
typedef struct {
    Operand operand;
    int rows, run, pitch;
    int rows_a_load, loads; /* The block loads so many rows at once, so many times. */
    int line_pitch, k_pitch;
    int start; /* In the workspace. */
} Panel;

/* Declares what this thread moves of it. */
Panel declare_panel(Emitter *e, Operand operand, int start);
/* Starts to load from k = `next` on: into registers, or if the tiling copies asynchronously, into
 * the panels at `filling`. What lies past the operand's end is zero. */
void emit_panel_fetch(Emitter *e, const Panel *panel);
/* From those registers into the workspace. */
void emit_panel_commit(Emitter *e, const Panel *panel);

static inline int panel_end(const Panel *panel) {
    return panel->start + panel->rows * panel->pitch;
}

#endif
