/* How work is cut up on a CPU. Every size follows from shapes and the instruction set alone, never
 * from the number of threads. */
#ifndef POLC_CODEGEN_LLVM_TILES_H
#define POLC_CODEGEN_LLVM_TILES_H

#include "codegen/llvm/machine.h"

/* The most that a matmul which is placed alone works on at once, and where in its workspace each
 * part goes, in floats. Rows there are padded. */
enum {
    BLOCK_ROWS = 256,
    BLOCK_COLUMNS = 384,
    BLOCK_DEPTH = 256,
    WIDEST_PANEL = 128,
    WORKSPACE_RIGHT = 0,
    WORKSPACE_LEFT = WORKSPACE_RIGHT + BLOCK_DEPTH * WIDEST_PANEL,
    WORKSPACE_SUMS = WORKSPACE_LEFT + (BLOCK_ROWS + 16) * (BLOCK_DEPTH + 16),
    WORKSPACE_END = WORKSPACE_SUMS + BLOCK_ROWS * (BLOCK_COLUMNS + 32),
};

Target tiles_target(const InstructionSet *isa);

/* The columns of a matmul that one register tile spans. */
int panel_width(const InstructionSet *isa, const Kernel *matmul);

/* Whether the buffer, which may be NULL, is likely to be outside the core's own caches. */
bool is_distant(const Buffer *buffer);
/* The time that steps take, in the multiply-adds of a matmul. */
int64_t steps_cost(const Steps *steps);

/* The rows that the runtime hands out at a time: a tile, or with few tiles half of one, so that
 * more threads have work. A thread that gets two halves runs them as a whole. */
int64_t share_rows(const Task *task);

/* For a kernel that is placed alone: how many indices of each axis go into one tile. */
void cut_alone(const InstructionSet *isa, const Kernel *kernel, int64_t *out_sizes);

#endif
