/* One row reads each weight once, so its time is that of fetching them. After a ReLU, half of the
 * fetches can be left out. The sums stay the same, unless a weight is not finite. */
#ifndef POLC_CODEGEN_LLVM_EMIT_ZEROS_H
#define POLC_CODEGEN_LLVM_EMIT_ZEROS_H

#include "codegen/llvm/emit/nest.h"

/* Fills the spare row of each panel, as Kernel.panel has it, if there is one. */
void emit_spare_row(Emitter *e, const Nest *pack);

/* Lists the values of k that the row needs, as i32, and makes range k go over that list.
 * Returns NULL, and changes nothing, unless there is one row and the panels have a spare one. */
Value list_terms(Emitter *e, Nest *matmul);

#endif
