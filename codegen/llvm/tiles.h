/* How work is cut up on a CPU. Every size follows from shapes and the instruction set alone, never
 * from the number of threads. */
#ifndef POLC_CODEGEN_LLVM_TILES_H
#define POLC_CODEGEN_LLVM_TILES_H

#include "codegen/llvm/machine.h"

Target tiles_target(const InstructionSet *isa);

/* The columns of a matmul that one register tile spans. */
int panel_width(const InstructionSet *isa, const Kernel *matmul);

/* For a kernel that is placed alone: how many indices of each axis go into one tile. */
void cut_alone(const InstructionSet *isa, const Kernel *kernel, int64_t *out_sizes);

#endif
