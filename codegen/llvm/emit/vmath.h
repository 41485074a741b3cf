/* The COSTLY ops as vector code. docs/performance.md states their error bounds. */
#ifndef POLC_CODEGEN_LLVM_EMIT_VMATH_H
#define POLC_CODEGEN_LLVM_EMIT_VMATH_H

#include "codegen/llvm/emit/emit.h"

/* A lane's result depends on that lane alone, and not on the number of lanes. */
Value emit_costly(Emitter *e, Op op, Value *operands);
/* The same bits, and never by a call. */
Value emit_costly_inline(Emitter *e, Op op, Value *operands);

#endif
