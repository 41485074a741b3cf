/* The element-wise ops on values in registers, where a bool is one bit. */
#ifndef POLC_CODEGEN_LLVM_EMIT_COMPUTE_H
#define POLC_CODEGEN_LLVM_EMIT_COMPUTE_H

#include "codegen/llvm/emit/emit.h"

LLVMTypeRef register_type(const Emitter *e, Dtype dtype);
Value emit_constant(Emitter *e, Dtype dtype, Scalar value);
/* The operands have equal lanes. `result` is the type that a cast goes to. */
Value emit_compute(Emitter *e, Op op, Dtype result, Value *operands);

/* The combination of a vector's lanes, by a fixed tree. */
Value reduce_lanes(Emitter *e, Op combine, Dtype dtype, Value vector);
/* Likewise of each lane with those before it. */
Value prefix_lanes(Emitter *e, Op combine, Dtype dtype, Value vector, Value identity);

#endif
