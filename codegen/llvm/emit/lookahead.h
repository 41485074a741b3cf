/* Prefetches in a map, where the hardware would not see an access coming. */
#ifndef POLC_CODEGEN_LLVM_EMIT_LOOKAHEAD_H
#define POLC_CODEGEN_LLVM_EMIT_LOOKAHEAD_H

#include "codegen/llvm/emit/memory.h"
#include "codegen/llvm/emit/nest.h"

/* Fetches what the instruction will touch later. It is now at `lanes`. */
void prefetch_for(Emitter *e, const Nest *nest, Vectors vectors, const Instr *instr,
                  const Lanes *lanes);

#endif
