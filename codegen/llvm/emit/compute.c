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

/* Before AVX-512, only a conversion to 32 bits takes a whole vector. */
static Value truncate_lanes(Emitter *e, Value x) {
    int lanes = lane_count(x);
    if (lanes == 1 || e->machine->isa->has_masks)
        return truncate_saturating(e, x);
    Value whole = variable_new(e, lanes_of(e->i64, lanes));
    Value fits = less(e, intrinsic(e, "llvm.fabs", &x, 1), real_like(e, x, 0x1p31));
    Branch branch = if_rarely(e, any_lane(e, LLVMBuildNot(e->builder, fits, "")));
    variable_set(e, whole, truncate_saturating(e, x));
    if_else(e, &branch);
    Value narrow = LLVMBuildFPToSI(e->builder, x, lanes_of(e->i32, lanes), "");
    variable_set(e, whole, resized(e, narrow, 64));
    if_end(e, &branch);
    return variable_get(e, whole);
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
        return LLVMBuildCast(e->builder, from == e->i8 ? LLVMUIToFP : LLVMSIToFP, x, type, "");
    Value whole = from == e->f32 ? truncate_lanes(e, x) : x;
    return LLVMBuildIntCast2(e->builder, whole, type, false, "");
}

/* No vector divides integers. A float with more bits than they have never rounds a quotient up to
 * the next whole number. */
static Value divide_as_floats(Emitter *e, Value x, Value y) {
    LLVMTypeRef type = lanes_of(element_type(x) == e->i32 ? e->f64 : e->f32, lane_count(x));
    Value quotient = LLVMBuildFDiv(e->builder, LLVMBuildSIToFP(e->builder, x, type, ""),
                                   LLVMBuildSIToFP(e->builder, y, type, ""), "");
    Value floored = intrinsic(e, "llvm.floor", &quotient, 1);
    /* A lane that is off may be out of range, which must not poison the others. */
    Value whole = LLVMBuildFPToSI(e->builder, floored, LLVMTypeOf(x), "");
    return choose(e, equal(e, y, zero_like(y)), y, LLVMBuildFreeze(e->builder, whole, ""));
}

/* The n for which each lane is 2 ** n, if that is known; or -1. */
static int known_exponent(Value x) {
    int64_t value = 0;
    Value lane = constant_in_all_lanes(x);
    bool is_power = lane && is_constant(lane, &value) && value > 0 && (value & (value - 1)) == 0;
    return is_power ? __builtin_ctzll((uint64_t)value) : -1;
}

static Value floor_divide(Emitter *e, Value x, Value y) {
    if (known_exponent(y) >= 0)
        return LLVMBuildAShr(e->builder, x, integer_like(e, x, known_exponent(y)), "");
    if (element_type(x) != e->i64 && !LLVMIsAConstant(y))
        return divide_as_floats(e, x, y);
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

Value emit_compute(Emitter *e, Op op, Dtype result, Value *operands) {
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
    case OP_ROUND: return intrinsic(e, "llvm.roundeven", &x, 1);
    case OP_SQRT: return intrinsic(e, "llvm.sqrt", &x, 1);
    case OP_ADD: return add(e, x, y);
    case OP_SUB: return subtract(e, x, y);
    case OP_MUL: return multiply(e, x, y);
    case OP_FMA: return multiply_add(e, x, y, operands[2]);
    case OP_DIV: return on_floats ? LLVMBuildFDiv(builder, x, y, "") : floor_divide(e, x, y);
    case OP_MAX:
    case OP_MIN: return emit_extreme(e, op, x, y);
    case OP_EQ: return equal(e, x, y);
    case OP_LT: return less(e, x, y);
    case OP_LE:
        return on_floats ? LLVMBuildFCmp(builder, LLVMRealOLE, x, y, "")
                         : LLVMBuildNot(builder, less(e, y, x), "");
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
