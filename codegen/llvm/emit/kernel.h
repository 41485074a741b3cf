/* A function for each kernel. Those that differ only in where their data lies share one. */
#ifndef POLC_CODEGEN_LLVM_EMIT_KERNEL_H
#define POLC_CODEGEN_LLVM_EMIT_KERNEL_H

#include "codegen/llvm/emit/nest.h"

/* Calls the function that runs the nest, with its bases and extents as arguments. */
void emit_kernel_call(Emitter *e, const Nest *nest);
/* Moves the two ranges in `order` of an operand: by a map that copies, or with a `panel` by a pack.
 */
void emit_transfer(Emitter *e, const Nest *within, int operand, const int *order, int panel,
                   Stream to);

#endif
