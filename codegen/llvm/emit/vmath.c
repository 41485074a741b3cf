/* Polynomials are minimax fits or, where that is as good, Taylor series; lowest degree first. */
#include "codegen/llvm/emit/vmath.h"

#include "codegen/llvm/schedule/vectors.h"

#include <math.h>

/* The high parts have few bits, so that their products with a whole number are exact. */
#define LN2_HIGH 0.693145751953125
#define LN2_LOW (M_LN2 - LN2_HIGH)
#define HALF_PI_HIGH 0x1.921fb544p0
#define HALF_PI_LOW 0x1.0b4611a626331p-34
/* Adding one of these rounds to a whole number, which is then the low bits of the sum. */
#define FLOAT_ROUNDER 0x1.8p23
#define DOUBLE_ROUNDER 0x1.8p52
#define EXP_LOWEST (-104.0) /* Beyond these, exp is 0 and infinity. */
#define EXP_HIGHEST 89.0
#define LARGEST_REDUCED_ANGLE 1e5

enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, SQRT_HALF_BITS = 0x3f3504f3 };

static Value plus(Emitter *e, Value x, double addend) {
    return add(e, x, real_like(e, x, addend));
}

static Value times(Emitter *e, Value x, double factor) {
    return multiply(e, x, real_like(e, x, factor));
}

static Value times_plus(Emitter *e, Value x, double factor, Value addend) {
    return multiply_add(e, x, real_like(e, x, factor), addend);
}

static Value divide(Emitter *e, Value a, Value b) {
    return LLVMBuildFDiv(e->builder, a, b, "");
}

static Value clamp(Emitter *e, Value x, double low, double high) {
    return at_most(e, at_least(e, x, real_like(e, x, low)), real_like(e, x, high));
}

static Value convert(Emitter *e, LLVMOpcode how, Value x, LLVMTypeRef element) {
    return LLVMBuildCast(e->builder, how, x, lanes_of(element, lane_count(x)), "");
}

static Value with_bits(Emitter *e, LLVMOpcode op, Value x, int64_t bits) {
    return LLVMBuildBinOp(e->builder, op, x, integer_like(e, x, bits), "");
}

static Value magnitude(Emitter *e, Value x) {
    return intrinsic(e, "llvm.fabs", &x, 1);
}

static Value with_sign_of(Emitter *e, Value size, Value x) {
    return intrinsic(e, "llvm.copysign", (Value[]){size, x}, 2);
}

static Value polynomial(Emitter *e, Value x, const double *coefficients, int count) {
    Value sum = real_like(e, x, coefficients[count - 1]);
    for (int i = count - 2; i >= 0; i--)
        sum = multiply_add(e, sum, x, real_like(e, x, coefficients[i]));
    return sum;
}

/* x = whole * unit + rest, with the rest at most half a unit. Both results have 32 bits. */
typedef struct {
    Value whole, rest;
} Reduced;

static Reduced reduce(Emitter *e, Value x, double unit_high, double unit_low) {
    bool is_double = element_type(x) == e->f64;
    double rounder = is_double ? DOUBLE_ROUNDER : FLOAT_ROUNDER;
    Value shifted = times_plus(e, x, 1 / (unit_high + unit_low), real_like(e, x, rounder));
    Value whole = plus(e, shifted, -rounder);
    Value rest = times_plus(e, whole, -unit_high, x);
    if (unit_low != 0)
        rest = times_plus(e, whole, -unit_low, rest);
    if (is_double)
        return (Reduced){convert(e, LLVMTrunc, convert(e, LLVMBitCast, shifted, e->i64), e->i32),
                         convert(e, LLVMFPTrunc, rest, e->f32)};
    Value rounder_bits = convert(e, LLVMBitCast, real_like(e, x, rounder), e->i32);
    return (Reduced){subtract(e, convert(e, LLVMBitCast, shifted, e->i32), rounder_bits), rest};
}

/* ---- Exponentials ---------------------------------------------------------------------------- */

static Value power_of_two(Emitter *e, Value exponent) {
    Value biased = with_bits(e, LLVMAdd, exponent, EXPONENT_BIAS);
    return convert(e, LLVMBitCast, with_bits(e, LLVMShl, biased, MANTISSA_BITS), e->f32);
}

static Value small_expm1(Emitter *e, Value r) {
    static const double fit[] = {0.5, 0.16666577, 0.0416665546, 0.00836317763, 0.00139261818};
    Value square = multiply(e, r, r);
    return multiply_add(e, square, polynomial(e, r, fit, COUNT(fit)), r);
}

/* x * 2 ** whole, by the instruction that AVX-512 has for it, a register at a time. */
static Value scale_by_registers(Emitter *e, Value x, Value whole) {
    enum { CURRENT_ROUNDING = 4 };
    int lanes = e->machine->isa->lanes, count = lane_count(x), picks[MAX_LANES];
    Value scale = intrinsic_of(e, "llvm.x86.avx512.mask.scalef.ps.512", NULL, 0), result = x;
    Value all = LLVMConstAllOnes(LLVMInt16TypeInContext(e->context));
    Value rounding = LLVMConstInt(e->i32, CURRENT_ROUNDING, false);
    for (int first = 0; first < count; first += lanes) {
        for (int lane = 0; lane < count; lane++)
            picks[lane] = first + lane;
        Value part = shuffle(e, x, x, picks, lanes), power = shuffle(e, whole, whole, picks, lanes);
        part = call(e, scale, (Value[]){part, power, part, all, rounding}, 5);
        for (int lane = 0; lane < count; lane++)
            picks[lane] = lane % lanes;
        part = shuffle(e, part, part, picks, count);
        for (int lane = 0; lane < count; lane++)
            picks[lane] = lane / lanes == first / lanes ? count + lane : lane;
        result = shuffle(e, result, part, picks, count);
    }
    return result;
}

/* (1 + excess) * 2 ** whole. It takes two factors, since the power itself may be out of range. */
static Value in_octave(Emitter *e, Value excess, Value whole) {
    if (e->machine->isa->has_scaling && lane_count(whole) % e->machine->isa->lanes == 0)
        return scale_by_registers(e, plus(e, excess, 1), convert(e, LLVMSIToFP, whole, e->f32));
    Value half = with_bits(e, LLVMAShr, whole, 1), first = power_of_two(e, half);
    Value partial = multiply_add(e, excess, first, first);
    return multiply(e, partial, power_of_two(e, subtract(e, whole, half)));
}

/* Takes floats or doubles, and gives floats. */
static Value emit_exp(Emitter *e, Value x) {
    Reduced parts = reduce(e, clamp(e, x, EXP_LOWEST, EXP_HIGHEST), LN2_HIGH, LN2_LOW);
    return in_octave(e, small_expm1(e, parts.rest), parts.whole);
}

static Value emit_exp2(Emitter *e, Value x) {
    static const double fit[] = {0.693147203,   0.240226479,   0.0555033247,
                                 0.00961843736, 0.00133988744, 0.000153533619};
    Reduced parts = reduce(e, clamp(e, x, EXP_LOWEST / M_LN2, EXP_HIGHEST / M_LN2), 1, 0);
    Value excess = multiply(e, parts.rest, polynomial(e, parts.rest, fit, COUNT(fit)));
    return in_octave(e, excess, parts.whole);
}

/* The whole number nearest to x / unit, and 2 ** (whole + shift), which must be in range. */
typedef struct {
    Value whole, power;
} Octave;

static Octave nearest_octave(Emitter *e, Value x, double unit, int shift) {
    /* With the bias in the rounder, the sum's low bits are the power's exponent as they stand. */
    double rounder = FLOAT_ROUNDER + EXPONENT_BIAS + shift;
    Value shifted = times_plus(e, x, 1 / unit, real_like(e, x, rounder));
    Value bits = with_bits(e, LLVMShl, convert(e, LLVMBitCast, shifted, e->i32), MANTISSA_BITS);
    return (Octave){plus(e, shifted, -rounder), convert(e, LLVMBitCast, bits, e->f32)};
}

static Value minus_ln2_times(Emitter *e, Value x, Value whole) {
    return times_plus(e, whole, -LN2_LOW, times_plus(e, whole, -LN2_HIGH, x));
}

static Value negated(Emitter *e, Value x) {
    return LLVMBuildFNeg(e->builder, x, "");
}

static Value emit_expm1(Emitter *e, Value x) {
    Value held = clamp(e, x, -20, EXP_HIGHEST);
    Octave half = nearest_octave(e, held, M_LN2, -1); /* It overflows no sooner than the result. */
    Value excess = small_expm1(e, minus_ln2_times(e, held, half.whole));
    Value result = times(e, multiply_add(e, half.power, excess, plus(e, half.power, -0.5)), 2);
    return choose(e, less(e, magnitude(e, x), real_like(e, x, 0x1p-30)), x, result);
}

/* tanh(a + r) = (tanh(a) + t) / (1 + tanh(a) t), where t = tanh(r), and exp(2 a) is a power of two,
 * so that tanh(a) = (power - 1) / (power + 1). It is exactly odd, even at zero. */
static Value emit_tanh(Emitter *e, Value x) {
    static const double fit[] = {1, -0.333312685, 0.131103761};
    Value held = clamp(e, x, -10, 10);
    Octave octave = nearest_octave(e, held, M_LN2 / 2, 0);
    Value r = times_plus(e, octave.whole, -M_LN2 / 2, held);
    Value t = multiply(e, r, polynomial(e, multiply(e, r, r), fit, COUNT(fit)));
    Value below = negated(e, subtract(e, real_like(e, x, 1), octave.power));
    Value above = plus(e, octave.power, 1);
    return divide(e, multiply_add(e, above, t, below), multiply_add(e, below, t, above));
}

/* exp(r) = (q + r) / (q - r), where q = r / tanh(r / 2), so one division serves for both. */
static Value emit_sigmoid(Emitter *e, Value x) {
    static const double fit[] = {2, 0.166666249, -0.0027666668};
    /* Beyond these, the result is flushed to 0 or rounds to 1. */
    Value held = clamp(e, x, -88, 30);
    Octave octave = nearest_octave(e, held, -M_LN2, 0);
    Value r = minus_ln2_times(e, held, negated(e, octave.whole));
    Value q = polynomial(e, multiply(e, r, r), fit, COUNT(fit));
    Value sum = add(e, q, r);
    return divide(e, sum, multiply_add(e, octave.power, subtract(e, q, r), sum));
}

/* erf(a) = -expm1(-z), where z = -log(erfc(a)) is smooth enough for one polynomial. */
static Value emit_erf(Emitter *e, Value x) {
    static const double fit[] = {0.128379172,     0.636619384,     0.102777818,
                                 -0.0191530232,   -0.000160465325, 0.00166709229,
                                 -0.000632870447, 0.000117650259,  -9.25722975e-06};
    Value a = at_most(e, magnitude(e, x), real_like(e, x, 4)); /* From there on it rounds to 1. */
    Value larger = times(e, a, 16); /* So that the smaller term of a tiny z is not flushed. */
    Value exponent =
        times(e, multiply_add(e, larger, polynomial(e, a, fit, COUNT(fit)), larger), -1.0 / 16);
    Octave octave = nearest_octave(e, exponent, M_LN2, 0);
    Value excess = small_expm1(e, times_plus(e, octave.whole, -M_LN2, exponent));
    return with_sign_of(e, multiply_add(e, octave.power, excess, plus(e, octave.power, -1)), x);
}

/* base ** y, for a positive and finite base other than 1. */
static Value power_of_constant(Emitter *e, double base, Value y) {
    if (base == 2)
        return emit_exp2(e, y);
    return emit_exp(e, times(e, convert(e, LLVMFPExt, y, e->f64), log(base)));
}

/* ---- Logarithms ------------------------------------------------------------------------------ */

/* A positive x is 2 ** whole * (1 + rest), with 1 + rest within a factor sqrt(2) of 1. */
static Reduced split_exponent(Emitter *e, Value x) {
    Value bits = convert(e, LLVMBitCast, x, e->i32);
    Value whole =
        with_bits(e, LLVMAShr, with_bits(e, LLVMSub, bits, SQRT_HALF_BITS), MANTISSA_BITS);
    Value mantissa = subtract(e, bits, with_bits(e, LLVMShl, whole, MANTISSA_BITS));
    return (Reduced){whole, plus(e, convert(e, LLVMBitCast, mantissa, e->f32), -1)};
}

/* log(1 + f) = 2 atanh(s) = f - s * (f - series), where s = f / (2 + f). */
static Value positive_log(Emitter *e, Value x, LLVMTypeRef precision) {
    static const double series[] = {2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11, 2. / 13, 2. / 15};
    Reduced parts = split_exponent(e, x);
    bool is_double = precision == e->f64;
    Value f = is_double ? convert(e, LLVMFPExt, parts.rest, e->f64) : parts.rest;
    Value whole = convert(e, LLVMSIToFP, parts.whole, precision);
    Value s = divide(e, f, plus(e, f, 2));
    Value square = multiply(e, s, s);
    Value sum = polynomial(e, square, series, is_double ? COUNT(series) : 4);
    Value bracket = multiply_add(e, square, sum, negated(e, f));
    Value small = multiply_add(e, s, bracket, times(e, whole, LN2_LOW));
    return times_plus(e, whole, LN2_HIGH, add(e, f, small));
}

static Value is_positive_and_finite(Emitter *e, Value x) {
    Value is_positive = less(e, real_like(e, x, 0), x);
    return LLVMBuildAnd(e->builder, is_positive, less(e, x, real_like(e, x, INFINITY)), "");
}

static Value with_log_specials(Emitter *e, Value x, Value usual) {
    Value zero = real_like(e, x, 0);
    Value special = choose(e, less(e, x, zero), real_like(e, x, NAN), x);
    special = choose(e, equal(e, x, zero), real_like(e, x, -INFINITY), special);
    return choose(e, is_positive_and_finite(e, x), usual, special);
}

static Value emit_log1p(Emitter *e, Value x) {
    Value sum = plus(e, x, 1);
    Value lost = divide(e, subtract(e, x, plus(e, sum, -1)), sum);
    return with_log_specials(e, sum, add(e, positive_log(e, sum, e->f32), lost));
}

/* ---- Those that leave rare operands to libm -------------------------------------------------- */

static Value call_libm(Emitter *e, Op op, Value *operands) {
    if (op == OP_FMOD)
        return LLVMBuildFRem(e->builder, operands[0], operands[1], "");
    const char *name = string_format(e->compiler, "llvm.%s", op_name(op));
    return intrinsic(e, name, operands, op_input_count(op));
}

static Value unless_rare(Emitter *e, Value usual, Value is_rare, Op op, Value *operands) {
    Value result = variable_new(e, LLVMTypeOf(usual));
    variable_set(e, result, usual);
    Branch branch = if_begin(e, any_lane(e, is_rare));
    variable_set(e, result, choose(e, is_rare, call_libm(e, op, operands), usual));
    if_end(e, &branch);
    return variable_get(e, result);
}

static Value has_bit(Emitter *e, Value x, int bit) {
    return equal(e, with_bits(e, LLVMAnd, x, bit), integer_like(e, x, bit));
}

/* By quarter turns. Floats are enough if a product is not rounded before its sum. */
static Reduced reduce_angle(Emitter *e, Value x) {
    static const double high = 0x1.921fb6p0, middle = -0x1.777a5cp-25, low = -0x1.ee59dap-50;
    if (!e->machine->isa->has_fma)
        return reduce(e, convert(e, LLVMFPExt, x, e->f64), HALF_PI_HIGH, HALF_PI_LOW);
    Reduced parts = reduce(e, x, high, middle);
    parts.rest = times_plus(e, convert(e, LLVMSIToFP, parts.whole, e->f32), -low, parts.rest);
    return parts;
}

static Value emit_sine(Emitter *e, Value x, bool is_cosine) {
    static const double sin_fit[] = {-0.166666646, 0.0083327423, -0.000195866049};
    static const double cos_fit[] = {1, -0.5, 0.0416666504, -0.00138875759, 2.4462074e-05};
    Reduced parts = reduce_angle(e, x);
    Value quadrant = with_bits(e, LLVMAdd, parts.whole, is_cosine);
    Value r = parts.rest, square = multiply(e, r, r);
    Value cube = multiply(e, r, square);
    Value sine = multiply_add(e, cube, polynomial(e, square, sin_fit, COUNT(sin_fit)), r);
    Value cosine = polynomial(e, square, cos_fit, COUNT(cos_fit));
    Value size = choose(e, has_bit(e, quadrant, 1), cosine, sine);
    Value usual = choose(e, has_bit(e, quadrant, 2), negated(e, size), size);
    Value is_rare = less(e, real_like(e, x, LARGEST_REDUCED_ANGLE), magnitude(e, x));
    return unless_rare(e, usual, is_rare, is_cosine ? OP_COS : OP_SIN, &x);
}

static Value is_whole(Emitter *e, Value x) {
    return equal(e, intrinsic(e, "llvm.floor", &x, 1), x);
}

/* The base of a power, if that is a constant that needs no special cases; or 0. */
static double ordinary_base(Op op, Value *operands) {
    Value constant = op == OP_POW ? constant_in_all_lanes(operands[0]) : NULL;
    LLVMBool loses_bits = false;
    double base = constant ? LLVMConstRealGetDouble(constant, &loses_bits) : 0;
    return base > 0 && base != 1 && isnormal((float)base) ? base : 0;
}

static Value emit_pow(Emitter *e, Value *operands) {
    double base = ordinary_base(OP_POW, operands);
    if (base > 0)
        return power_of_constant(e, base, operands[1]);
    Value x = magnitude(e, operands[0]), y = operands[1];
    Value logarithm = positive_log(e, x, e->f64);
    Value size = emit_exp(e, multiply(e, logarithm, convert(e, LLVMFPExt, y, e->f64)));
    Value is_even = is_whole(e, multiply(e, y, real_like(e, y, 0.5)));
    Value of_negative =
        choose(e, is_whole(e, y), choose(e, is_even, size, negated(e, size)), real_like(e, x, NAN));
    Value usual = choose(e, less(e, operands[0], real_like(e, x, 0)), of_negative, size);
    Value is_finite = less(e, magnitude(e, y), real_like(e, y, INFINITY));
    Value is_usual = LLVMBuildAnd(e->builder, is_positive_and_finite(e, x), is_finite, "");
    return unless_rare(e, usual, LLVMBuildNot(e->builder, is_usual, ""), OP_POW, operands);
}

/* While the quotient has no more bits than a float, doubles hold every step exactly. */
static Value emit_fmod(Emitter *e, Value *operands) {
    Value x = convert(e, LLVMFPExt, magnitude(e, operands[0]), e->f64);
    Value y = convert(e, LLVMFPExt, magnitude(e, operands[1]), e->f64);
    Value quotient = divide(e, x, y);
    Value rest = subtract(e, x, multiply(e, intrinsic(e, "llvm.floor", &quotient, 1), y));
    Value usual = with_sign_of(e, convert(e, LLVMFPTrunc, rest, e->f32), operands[0]);
    Value is_usual = LLVMBuildAnd(e->builder, less(e, quotient, real_like(e, x, 0x1p24)),
                                  less(e, y, real_like(e, y, INFINITY)), "");
    return unless_rare(e, usual, LLVMBuildNot(e->builder, is_usual, ""), OP_FMOD, operands);
}

/* ---- Random bits ----------------------------------------------------------------------------- */

static Value low_word(Emitter *e, Value x) {
    return with_bits(e, LLVMAnd, x, UINT32_MAX);
}

static Value high_word(Emitter *e, Value x) {
    return with_bits(e, LLVMLShr, x, 32);
}

enum { PHILOX_ROUNDS = 10 };

/* Beside the key itself, which is mostly outside the loop. LLVM would not move them there. */
static void schedule_keys(Emitter *e, Value key, Value out_keys[PHILOX_ROUNDS][2]) {
    static const int64_t bumps[] = {0x9E3779B9, 0xBB67AE85};
    LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
    LLVMBasicBlockRef home = LLVMIsAInstruction(key) ? LLVMGetInstructionParent(key) : here;
    if (home != here)
        LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(home));
    Value halves[] = {key, high_word(e, key)};
    for (int round = 0; round < PHILOX_ROUNDS; round++)
        for (int half = 0; half < 2; half++)
            out_keys[round][half] = with_bits(e, LLVMAdd, halves[half], round * bumps[half]);
    LLVMPositionBuilderAtEnd(e->builder, here);
}

/* Each word sits in the low half of 64 bits, where the widening multiply takes it from. */
static Value emit_philox(Emitter *e, Value *operands) {
    static const int64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
    Value keys[PHILOX_ROUNDS][2];
    schedule_keys(e, operands[0], keys);
    Value words[] = {operands[2], high_word(e, operands[2]), operands[1], NULL};
    words[3] = high_word(e, operands[1]);
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        Value products[2];
        for (size_t half = 0; half < 2; half++)
            products[half] = with_bits(e, LLVMMul, low_word(e, words[2 * half]), multipliers[half]);
        for (size_t half = 0; half < 2; half++) {
            Value mixed = LLVMBuildXor(e->builder, words[2 * half + 1], keys[round][half], "");
            words[2 * half] = LLVMBuildXor(e->builder, high_word(e, products[1 - half]), mixed, "");
            words[2 * half + 1] = products[1 - half];
        }
    }
    Value high = with_bits(e, LLVMShl, words[1], 32);
    return LLVMBuildOr(e->builder, high, low_word(e, words[0]), "");
}

Value emit_costly_inline(Emitter *e, Op op, Value *operands) {
    Value x = operands[0];
    switch (op) {
    case OP_EXP: return emit_exp(e, x);
    case OP_EXPM1: return emit_expm1(e, x);
    case OP_LOG: return with_log_specials(e, x, positive_log(e, x, e->f32));
    case OP_LOG1P: return emit_log1p(e, x);
    case OP_SIN: return emit_sine(e, x, false);
    case OP_COS: return emit_sine(e, x, true);
    case OP_TANH: return emit_tanh(e, x);
    case OP_SIGMOID: return emit_sigmoid(e, x);
    case OP_ERF: return emit_erf(e, x);
    case OP_POW: return emit_pow(e, operands);
    case OP_FMOD: return emit_fmod(e, operands);
    case OP_PHILOX: return emit_philox(e, operands);
    default: fail_internal(e->compiler, "no vector code for %s", op_name(op));
    }
}

Value emit_costly(Emitter *e, Op op, Value *operands) {
    int lanes = lane_count(operands[0]), count = op_input_count(op);
    if ((!is_called(op) && lanes > 1) || ordinary_base(op, operands) > 0)
        return emit_costly_inline(e, op, operands);
    /* A call costs these little, and saves compiling them again. */
    LLVMTypeRef type = LLVMTypeOf(operands[0]);
    const char *name = string_format(e->compiler, "polc_%s_x%d", op_name(op), lanes);
    Function function = function_begin(e, name, type, (LLVMTypeRef[]){type, type, type}, count);
    if (function.is_new) {
        Value parameters[3] = {0};
        LLVMGetParams(function.value, parameters);
        function_end(e, &function, emit_costly_inline(e, op, parameters));
    }
    return call(e, function.value, operands, count);
}
