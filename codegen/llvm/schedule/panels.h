/* The shapes of a matmul's panels and register tiles. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_PANELS_H
#define POLC_CODEGEN_LLVM_SCHEDULE_PANELS_H

#include "codegen/llvm/schedule/machine.h"

/* The bits of a word, and the depth of a wide panel that stays in L1. */
enum { SPARSE_DEPTH = 64 };

/* Whether each row goes by itself, and leaves out the terms at which it is zero. */
bool skips_zeros(const InstructionSet *isa, const Kernel *matmul);
/* The columns of a matmul that one register tile spans. */
int panel_width(const InstructionSet *isa, const Kernel *matmul);
/* The most rows that a register tile of so many columns can have. */
int tile_height(const InstructionSet *isa, int64_t columns);
/* Whether its left operand is adjacent along m, as a weight gradient's is. */
bool has_transposed_left(const Kernel *matmul);
/* The rows in a panel of a packed left operand. */
int left_group(const InstructionSet *isa);
/* Whether its rows go across the lanes, which its few columns would leave idle. */
bool runs_transposed(const InstructionSet *isa, const Kernel *matmul);

#endif
