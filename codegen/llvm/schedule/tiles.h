/* How work is cut up on a CPU. Every size follows from shapes and the instruction set alone, never
 * from the number of threads. */
#ifndef POLC_CODEGEN_LLVM_SCHEDULE_TILES_H
#define POLC_CODEGEN_LLVM_SCHEDULE_TILES_H

#include "codegen/llvm/schedule/machine.h"

enum { TILE_WORK = 200000 }; /* A few microseconds, which hide the cost of handing a tile out. */

/* As Target has it. */
int64_t tile_rows(Compiler *c, const Target *target, const Schedule *schedule, const Task *task,
                  int64_t local_bytes_per_row);

/* Times, in the multiply-adds of a matmul. */
int64_t kernel_cost(const Kernel *kernel);
int64_t steps_cost(const Steps *steps);

/* The rows that the runtime hands out at a time: a tile, or with few tiles a half or a quarter of
 * one, so that more threads have work. A thread that gets enough of them runs them as a whole. */
int64_t share_rows(const Task *task);

/* How many indices of each of a kernel's axes go into one tile. */
void tile_sizes(const InstructionSet *isa, const Task *task, const Kernel *kernel,
                int64_t *out_sizes);

#endif
