#include "codegen/llvm/emit/compute.h"

#include "codegen/llvm/emit/vmath.h"

LLVMTypeRef register_type(const Emitter *e, Dtype dtype) {
    const LLVMTypeRef types[] = {[F32] = e->f32, [I64] = e->i64, [BOOL] = e->i1, [U8] = e->i8};
    return types[dtype];
}

Value emit_constant(Emitter *e, Dtype dtype, Scalar value) {
    if (is_float(dtype))
        return LLVMConstReal(e->f32, value.f);
    return LLVMConstInt(register_type(e, dtype), (uint64_t)value.i, false);
}

static Value zero_like(Value model) {
    return LLVMConstNull(LLVMTypeOf(model));
}

static Value is_nan(Emitter *e, Value x) {
    return LLVMBuildFCmp(e->builder, LLVMRealUNO, x, x, "");
}

static Value truncate_saturating(Emitter *e, Value x) {
    LLVMTypeRef type = lanes_of(e->i64, lane_count(x));
    Value whole = LLVMBuildFPToSI(e->builder, at_least(e, x, real_like(e, x, -0x1p63)), type, "");
    Value beyond = choose(e, is_nan(e, x), zero_like(whole), integer_like(e, whole, INT64_MAX));
    return choose(e, less(e, x, real_like(e, x, 0x1p63)), whole, beyond);
}

static Value emit_cast(Emitter *e, Value x, Dtype to) {
    LLVMTypeRef from = element_type(x), type = lanes_of(register_type(e, to), lane_count(x));
    if (type == LLVMTypeOf(x))
        return x;
    if (to == BOOL)
        return LLVMBuildNot(e->builder, equal(e, x, zero_like(x)), "");
    if (is_float(to) && from == e->i1)
        return choose(e, x, splat(e, LLVMConstReal(e->f32, 1), lane_count(x)), LLVMConstNull(type));
    if (is_float(to))
        return LLVMBuildCast(e->builder, from == e->i64 ? LLVMSIToFP : LLVMUIToFP, x, type, "");
    Value whole = from == e->f32 ? truncate_saturating(e, x) : x;
    return LLVMBuildIntCast2(e->builder, whole, type, false, "");
}

static Value floor_divide(Emitter *e, Value x, Value y) {
    Value zero = zero_like(x), one = integer_like(e, x, 1);
    /* The machine traps on 0, and on -1 with the least integer. For both, x * y is the answer. */
    Value traps = LLVMBuildICmp(e->builder, LLVMIntULE, add(e, y, one), one, "");
    Value divisor = choose(e, traps, one, y);
    Value quotient = LLVMBuildSDiv(e->builder, x, divisor, "");
    Value is_exact = equal(e, multiply(e, quotient, divisor), x);
    Value signs_differ = less(e, LLVMBuildXor(e->builder, x, y, ""), zero);
    Value rounded = choose(e, signs_differ, subtract(e, quotient, one), quotient);
    Value floored = choose(e, is_exact, quotient, rounded);
    return choose(e, traps, multiply(e, x, y), floored);
}

static Value emit_extreme(Emitter *e, Op op, Value x, Value y) {
    Value x_wins = op == OP_MAX ? less(e, y, x) : less(e, x, y);
    Value winner = choose(e, x_wins, x, y);
    return element_type(x) == e->f32 ? choose(e, is_nan(e, x), x, winner) : winner;
}

/* The i32 that an i64 equals, if it is known to hold no more than a byte; or NULL. */
static Value narrowed_byte(Emitter *e, Value x) {
    if (element_type(x) != e->i64)
        return NULL;
    LLVMTypeRef type = lanes_of(e->i32, lane_count(x));
    if (LLVMIsAConstant(x))
        return LLVMBuildAnd(e->builder, x, integer_like(e, x, UINT8_MAX), "") == x
                   ? LLVMBuildTrunc(e->builder, x, type, "")
                   : NULL;
    Value source = LLVMIsAZExtInst(x) ? LLVMGetOperand(x, 0) : NULL;
    bool is_byte = source && (element_type(source) == e->i8 || element_type(source) == e->i1);
    return is_byte ? LLVMBuildZExt(e->builder, source, type, "") : NULL;
}

/* Few processors multiply or compare vectors of i64 well, and bytes are computed in those. */
static Value compute_on_bytes(Emitter *e, Op op, Dtype result, Value *operands) {
    if (op != OP_MUL && op != OP_MAX && op != OP_MIN && !op_is(op, COMPARES))
        return NULL;
    Value narrow[3] = {narrowed_byte(e, operands[0]), narrowed_byte(e, operands[1])};
    if (!narrow[0] || !narrow[1])
        return NULL;
    Value value = emit_compute(e, op, result, narrow);
    if (op_is(op, COMPARES))
        return value;
    if (op != OP_MUL)
        value = emit_cast(e, value, U8);
    return LLVMBuildZExt(e->builder, value, LLVMTypeOf(operands[0]), "");
}

Value emit_compute(Emitter *e, Op op, Dtype result, Value *operands) {
    Value on_bytes = compute_on_bytes(e, op, result, operands);
    if (on_bytes)
        return on_bytes;
    if (op_is(op, COSTLY))
        return emit_costly(e, op, operands);
    LLVMBuilderRef builder = e->builder;
    Value x = operands[0], y = op_input_count(op) > 1 ? operands[1] : NULL;
    bool on_floats = element_type(x) == e->f32;
    switch (op) {
    case OP_NEG: return on_floats ? LLVMBuildFNeg(builder, x, "") : subtract(e, zero_like(x), x);
    case OP_ABS:
        return on_floats ? intrinsic(e, "llvm.fabs", &x, 1)
                         : at_least(e, x, subtract(e, zero_like(x), x));
    case OP_RELU: return at_least(e, x, zero_like(x));
    case OP_FLOOR: return intrinsic(e, "llvm.floor", &x, 1);
    case OP_SQRT: return intrinsic(e, "llvm.sqrt", &x, 1);
    case OP_ADD: return add(e, x, y);
    case OP_SUB: return subtract(e, x, y);
    case OP_MUL: return multiply(e, x, y);
    case OP_DIV: return on_floats ? LLVMBuildFDiv(builder, x, y, "") : floor_divide(e, x, y);
    case OP_MAX:
    case OP_MIN: return emit_extreme(e, op, x, y);
    case OP_EQ: return equal(e, x, y);
    case OP_LT: return less(e, x, y);
    case OP_LE:
        return on_floats ? LLVMBuildFCmp(builder, LLVMRealOLE, x, y, "")
                         : LLVMBuildICmp(builder, LLVMIntSLE, x, y, "");
    case OP_AND: return LLVMBuildAnd(builder, x, y, "");
    case OP_OR: return LLVMBuildOr(builder, x, y, "");
    case OP_XOR: return LLVMBuildXor(builder, x, y, "");
    case OP_SHR:
        return LLVMBuildLShr(builder, x, LLVMBuildAnd(builder, y, integer_like(e, y, 63), ""), "");
    case OP_WHERE: return choose(e, x, y, operands[2]);
    case OP_CAST: return emit_cast(e, x, result);
    default: fail_internal(e->compiler, "no CPU code for %s", op_name(op));
    }
}

Value reduce_lanes(Emitter *e, Op combine, Dtype dtype, Value vector) {
    for (int half = lane_count(vector) / 2; half > 0; half /= 2) {
        Value halves[3] = {0}; /* As many as any op takes. */
        for (int i = 0; i < 2; i++) {
            Value picks = ramp(e->i32, half, (int64_t)i * half, 1);
            halves[i] = half > 1 ? LLVMBuildShuffleVector(e->builder, vector, vector, picks, "")
                                 : LLVMBuildExtractElement(e->builder, vector, picks, "");
        }
        vector = emit_compute(e, combine, dtype, halves);
    }
    return vector;
}

Value prefix_lanes(Emitter *e, Op combine, Dtype dtype, Value vector, Value identity) {
    int lanes = lane_count(vector), picks[MAX_LANES];
    /* Each half of a block is done, and the upper takes in the last of the lower. */
    for (int half = 1; half < lanes; half *= 2) {
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = lane & half ? lane / half * half - 1 : lanes + lane;
        Value lower = shuffle(e, vector, identity, picks, lanes);
        vector = emit_compute(e, combine, dtype, (Value[3]){lower, vector});
    }
    return vector;
}
