#include "ir/scalar.h"

#include "base/numbers.h"

#include <math.h>
#include <string.h>

static int64_t philox(uint64_t key, uint64_t stream, uint64_t element) {
    uint32_t k0 = (uint32_t)key, k1 = (uint32_t)(key >> 32);
    uint32_t c0 = (uint32_t)element, c1 = (uint32_t)(element >> 32);
    uint32_t c2 = (uint32_t)stream, c3 = (uint32_t)(stream >> 32);
    for (int round = 0; round < 10; round++) {
        uint64_t first = UINT64_C(0xD2511F53) * c0, second = UINT64_C(0xCD9E8D57) * c2;
        c0 = (uint32_t)(second >> 32) ^ c1 ^ k0;
        c1 = (uint32_t)second;
        c2 = (uint32_t)(first >> 32) ^ c3 ^ k1;
        c3 = (uint32_t)first;
        k0 += 0x9E3779B9;
        k1 += 0xBB67AE85;
    }
    return (int64_t)((uint64_t)c1 << 32 | c0);
}

static int64_t floor_divide(int64_t x, int64_t y) {
    if (y == 0)
        return 0;
    if (y == -1)
        return (int64_t)(0 - (uint64_t)x);
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

static Scalar real(double value) {
    return (Scalar){.f = value};
}

/* Integers wrap around. */
static Scalar whole(uint64_t value) {
    return (Scalar){.i = (int64_t)value};
}

/* Inlined into a loop for each op, where the switch then costs nothing. */
__attribute__((always_inline)) static inline Scalar compute(Op op, bool on_floats, Scalar x,
                                                            Scalar y, Scalar z) {
    uint64_t a = (uint64_t)x.i, b = (uint64_t)y.i;
    /* There is no default, so that a new op without a meaning does not compile. */
    switch (op) {
    case OP_NEG: return on_floats ? real(-x.f) : whole(0 - a);
    case OP_ABS: return on_floats ? real(fabs(x.f)) : whole(x.i < 0 ? 0 - a : a);
    case OP_RELU: return real(x.f < 0 ? 0 : x.f);
    case OP_FLOOR: return real(floor(x.f));
    case OP_ROUND: return real(nearbyint(x.f));
    case OP_SQRT: return real(sqrt(x.f));
    case OP_EXP: return real(exp(x.f));
    case OP_EXPM1: return real(expm1(x.f));
    case OP_LOG: return real(log(x.f));
    case OP_LOG1P: return real(log1p(x.f));
    case OP_SIN: return real(sin(x.f));
    case OP_COS: return real(cos(x.f));
    case OP_TANH: return real(tanh(x.f));
    case OP_SIGMOID: return real(1 / (1 + exp(-x.f)));
    case OP_ERF: return real(erf(x.f));
    case OP_ADD: return on_floats ? real(x.f + y.f) : whole(a + b);
    case OP_SUB: return on_floats ? real(x.f - y.f) : whole(a - b);
    case OP_MUL: return on_floats ? real(x.f * y.f) : whole(a * b);
    case OP_DIV: return on_floats ? real(x.f / y.f) : whole(floor_divide(x.i, y.i));
    case OP_POW: return real(pow(x.f, y.f));
    case OP_FMOD: return real(fmod(x.f, y.f));
    case OP_MAX: return (on_floats ? isnan(x.f) || x.f > y.f : x.i > y.i) ? x : y;
    case OP_MIN: return (on_floats ? isnan(x.f) || x.f < y.f : x.i < y.i) ? x : y;
    case OP_EQ: return whole(on_floats ? (float)x.f == (float)y.f : x.i == y.i);
    case OP_LT: return whole(on_floats ? (float)x.f < (float)y.f : x.i < y.i);
    case OP_LE: return whole(on_floats ? (float)x.f <= (float)y.f : x.i <= y.i);
    case OP_AND: return whole(a & b);
    case OP_OR: return whole(a | b);
    case OP_XOR: return whole(a ^ b);
    case OP_SHR: return whole(a >> (b & 63));
    case OP_WHERE: return x.i ? y : z;
    case OP_FMA: return real(x.f * y.f + z.f);
    case OP_SLOPE: return x;
    case OP_PHILOX: return whole(philox(a, b, (uint64_t)z.i));
    case OP_CAST: /* It needs two types: see scalar_cast. */
#define OP(id, ...) case OP_##id:
#define ELEMENTWISE_OP(...)
#include "ir/ops.def"
#undef OP
        break;
    }
    return x;
}

Scalar scalar_compute(Op op, Dtype dtype, const Scalar *operands) {
    int last = op_input_count(op) - 1;
    return compute(op, is_float(dtype), operands[0], operands[last > 0], operands[last]);
}

static int64_t truncate_saturating(double x) {
    if (isnan(x))
        return 0;
    if (fabs(x) >= 0x1p63)
        return x < 0 ? INT64_MIN : INT64_MAX;
    return (int64_t)x;
}

Scalar scalar_cast(Scalar x, Dtype from, Dtype to) {
    if (is_float(to))
        return is_float(from) ? x : (Scalar){.f = (double)x.i};
    if (to == BOOL)
        return (Scalar){.i = is_float(from) ? x.f != 0 : x.i != 0};
    int64_t integer = is_float(from) ? truncate_saturating(x.f) : x.i;
    return (Scalar){.i = to == U8 ? integer & 0xff : integer};
}

Scalar scalar_identity(Op combine, Dtype dtype) {
    if (combine == OP_ADD || combine == OP_MUL)
        return scalar_cast(real(combine == OP_MUL), F32, dtype);
    return scalar_cast(real(combine == OP_MAX ? -INFINITY : INFINITY), F32, dtype);
}

uint64_t scalar_bits(Scalar x, Dtype dtype) {
    if (!is_float(dtype))
        return (uint64_t)x.i;
    float rounded = (float)x.f;
    uint32_t bits;
    memcpy(&bits, &rounded, sizeof bits);
    return bits;
}

Scalar scalar_evaluate(const Node *node, const Scalar *operands) {
    Dtype dtype = node->inputs[0]->type.dtype;
    if (node->op == OP_CAST)
        return scalar_cast(operands[0], dtype, node->type.dtype);
    return scalar_compute(node->op, dtype, operands);
}

__attribute__((always_inline)) static inline void
compute_run(Op op, int operands, bool on_floats, const ScalarRun *runs, int64_t length) {
    ScalarRun out = runs[0], x = runs[1], y = runs[1 + (operands > 1)], z = runs[operands];
    for (int64_t i = 0; i < length; i++)
        out.data[i * out.stride] = compute(op, on_floats, x.data[i * x.stride],
                                           y.data[i * y.stride], z.data[i * z.stride]);
}

void scalar_evaluate_run(Op op, Dtype from, Dtype to, const ScalarRun *runs, int64_t length) {
    if (op == OP_CAST) {
        for (int64_t i = 0; i < length; i++)
            runs[0].data[i * runs[0].stride] =
                scalar_cast(runs[1].data[i * runs[1].stride], from, to);
        return;
    }
    bool on_floats = is_float(from);
    switch (op) {
#define OP(...)
#define ELEMENTWISE_OP(id, name, operands, traits)                                                 \
    case OP_##id:                                                                                  \
        if (on_floats)                                                                             \
            compute_run(OP_##id, operands, true, runs, length);                                    \
        else                                                                                       \
            compute_run(OP_##id, operands, false, runs, length);                                   \
        break;
#include "ir/ops.def"
#undef OP
    default: break;
    }
}
