#include "ir/scalar.h"

#include "base/numbers.h"

#include <math.h>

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

static int64_t compute_int(Op op, const Scalar *x) {
    uint64_t first = (uint64_t)x[0].i;
    switch (op) {
    case OP_NEG: return (int64_t)(0 - first);
    case OP_ABS: return (int64_t)(x[0].i < 0 ? 0 - first : first);
    case OP_ADD: return (int64_t)(first + (uint64_t)x[1].i);
    case OP_SUB: return (int64_t)(first - (uint64_t)x[1].i);
    case OP_MUL: return (int64_t)(first * (uint64_t)x[1].i);
    case OP_DIV: return floor_divide(x[0].i, x[1].i);
    case OP_MAX: return max_i64(x[0].i, x[1].i);
    case OP_MIN: return min_i64(x[0].i, x[1].i);
    case OP_EQ: return x[0].i == x[1].i;
    case OP_LT: return x[0].i < x[1].i;
    case OP_LE: return x[0].i <= x[1].i;
    case OP_AND: return x[0].i & x[1].i;
    case OP_OR: return x[0].i | x[1].i;
    case OP_XOR: return x[0].i ^ x[1].i;
    case OP_SHR: return (int64_t)(first >> (x[1].i & 63));
    case OP_PHILOX: return philox(first, (uint64_t)x[1].i, (uint64_t)x[2].i);
    default: return 0;
    }
}

static double compute_float(Op op, const Scalar *operands) {
    double x = operands[0].f;
    switch (op) {
    case OP_NEG: return -x;
    case OP_ABS: return fabs(x);
    case OP_RELU: return x < 0 ? 0 : x;
    case OP_FLOOR: return floor(x);
    case OP_SQRT: return sqrt(x);
    case OP_EXP: return exp(x);
    case OP_EXPM1: return expm1(x);
    case OP_LOG: return log(x);
    case OP_LOG1P: return log1p(x);
    case OP_SIN: return sin(x);
    case OP_COS: return cos(x);
    case OP_TANH: return tanh(x);
    case OP_SIGMOID: return 1 / (1 + exp(-x));
    case OP_ERF: return erf(x);
    case OP_ADD: return x + operands[1].f;
    case OP_SUB: return x - operands[1].f;
    case OP_MUL: return x * operands[1].f;
    case OP_DIV: return x / operands[1].f;
    case OP_POW: return pow(x, operands[1].f);
    case OP_MAX: return isnan(x) || x > operands[1].f ? x : operands[1].f;
    case OP_MIN: return isnan(x) || x < operands[1].f ? x : operands[1].f;
    default: return NAN;
    }
}

Scalar scalar_compute(Op op, Dtype dtype, const Scalar *operands) {
    if (op == OP_WHERE)
        return operands[operands[0].i ? 1 : 2];
    if (dtype != F32)
        return (Scalar){.i = compute_int(op, operands)};
    switch (op) {
    case OP_EQ: return (Scalar){.i = (float)operands[0].f == (float)operands[1].f};
    case OP_LT: return (Scalar){.i = (float)operands[0].f < (float)operands[1].f};
    case OP_LE: return (Scalar){.i = (float)operands[0].f <= (float)operands[1].f};
    default: return (Scalar){.f = compute_float(op, operands)};
    }
}

static int64_t truncate_saturating(double x) {
    if (isnan(x))
        return 0;
    if (fabs(x) >= 0x1p63)
        return x < 0 ? INT64_MIN : INT64_MAX;
    return (int64_t)x;
}

Scalar scalar_cast(Scalar x, Dtype from, Dtype to) {
    if (to == F32)
        return from == F32 ? x : (Scalar){.f = (double)x.i};
    if (to == BOOL)
        return (Scalar){.i = from == F32 ? x.f != 0 : x.i != 0};
    int64_t whole = from == F32 ? truncate_saturating(x.f) : x.i;
    return (Scalar){.i = to == U8 ? whole & 0xff : whole};
}

Scalar scalar_evaluate(const Node *node, const Scalar *operands) {
    Dtype dtype = node->inputs[0]->type.dtype;
    if (node->op == OP_CAST)
        return scalar_cast(operands[0], dtype, node->type.dtype);
    return scalar_compute(node->op, dtype, operands);
}
