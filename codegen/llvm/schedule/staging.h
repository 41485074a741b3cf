/* How a matmul's operands reach the registers: what is packed, when, and in which workspace. None
 * of it changes the order of a sum. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_STAGING_H
#define POLC_CODEGEN_LLVM_SCHEDULE_STAGING_H

#include "codegen/llvm/schedule/machine.h"

/* The most that a matmul which is placed alone works on at once, and where in its workspace each
 * part goes, in floats. Rows there are padded. */
enum {
    BLOCK_DEPTH = 256,   /* A panel of this depth stays in L1. */
    BLOCK_ROWS = 256,    /* The left block stays in L2. */
    BLOCK_COLUMNS = 384, /* Whole panels of any width, and enough of them to pay for that block. */
    WIDEST_PANEL = 128,  /* That of one row, with AVX-512. */
    WORKSPACE_RIGHT = 0,
    WORKSPACE_LEFT = WORKSPACE_RIGHT + BLOCK_DEPTH * WIDEST_PANEL,
    WORKSPACE_SUMS = WORKSPACE_LEFT + (BLOCK_ROWS + 16) * (BLOCK_DEPTH + 16),
    WORKSPACE_END = WORKSPACE_SUMS + BLOCK_ROWS * (BLOCK_COLUMNS + 32),
};

/* Whether the buffer, which may be NULL, is likely to be outside the core's own caches. */
bool is_distant(const Buffer *buffer);

/* The columns of a matmul that one register tile spans. */
int panel_width(const InstructionSet *isa, const Kernel *matmul);
/* The rows in a panel of a packed left operand. */
int left_group(const InstructionSet *isa);
/* Whether the next panel is fetched while this one's register tiles run. */
bool prefetches_panels(const InstructionSet *isa, const Kernel *matmul, int64_t tile_rows);

/* What a register tile fetches of the next panel in each turn of its loop. Strides are in floats.
 */
typedef struct {
    int lines;
    int64_t spacing;  /* From one line to the next. */
    int64_t k_stride; /* By which they move on. */
} Lookahead;

/* So many `tiles` share the fetching evenly, and none waits for it. The panel's rows are `k_stride`
 * apart, and a turn takes `unroll` of them. */
Lookahead lookahead_of(int width, int64_t k_stride, int64_t tiles, int unroll);

/* Whether its rows go across the lanes, which its few columns would leave idle. It is not staged.
 */
bool runs_transposed(const InstructionSet *isa, const Kernel *matmul);

/* The floats of workspace that a matmul in row tiles uses, in this order. Each may be 0. */
typedef struct {
    int64_t right; /* One panel, which the first register tile packs for the others. */
    int64_t left;  /* All of the tile's, packed before the first panel. */
    int64_t sums;  /* All of the tile's, so that the epilogue can go along whole rows. */
} Staging;

Staging staging_of(const InstructionSet *isa, const Kernel *matmul, int64_t tile_rows);

/* As Target has them. */
int pack_panel(const Target *target, const Kernel *matmul, int64_t runs);
int64_t workspace_bytes(const Target *target, const Task *task);

#endif
