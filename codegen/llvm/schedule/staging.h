/* How a matmul's operands reach the registers: what is packed, when, and in which workspace. None
 * of it changes the order of a sum. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_STAGING_H
#define POLC_CODEGEN_LLVM_SCHEDULE_STAGING_H

#include "codegen/llvm/schedule/panels.h"

enum { MOST_UNROLLED = 4 }; /* The values of k in one turn of a register tile's loop. */

/* The most that a matmul works on at once. */
enum {
    BLOCK_ROWS = 256,    /* The left block stays in L2. */
    BLOCK_COLUMNS = 384, /* Whole panels of any width, and enough of them to pay for that block. */
};

/* Whether the buffer, which may be NULL, is likely to be outside the core's own caches. */
bool is_distant(const Buffer *buffer);
enum { BEYOND_L2 = 512 << 10 }; /* Floats that no core's own cache holds. */
bool is_beyond_l2(const Buffer *buffer);

/* Rows of memory, `stride` bytes apart. */
typedef struct {
    int64_t rows, row_bytes, stride;
} Area;

/* The cache lines that a register tile has the time to fetch. */
int64_t fetches_per_tile(int64_t depth);

/* The floats that a staged row takes: an odd number of cache lines, so that rows fall into all the
 * sets of the cache. */
int64_t padded_row(int64_t floats);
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

typedef struct {
    int64_t rows, depth; /* Of the blocks that a tile goes through. */
    /* The floats of workspace that it uses, in this order. Each may be 0. */
    int64_t right;     /* One panel. */
    int64_t left;      /* A block, copied before its first panel. */
    int64_t sums;      /* Those of a block's rows. The epilogue then goes along whole rows. */
    bool keeps_right;  /* The first register tile copies the panel for the others, as it goes. */
    bool fetches_left; /* The next block is fetched during this one. */
} Staging;

/* For a tile of so many rows and columns. */
Staging staging_of(const InstructionSet *isa, const Kernel *matmul, int64_t rows, int64_t columns);

/* As Target has them. */
int pack_panel(const Target *target, const Kernel *matmul, int64_t runs);
int64_t workspace_bytes(const Target *target, const Task *task);

#endif
