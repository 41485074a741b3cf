// Element-wise operations, named after the primitives. NaN propagates and integers wrap around.

typedef long long i64;
typedef unsigned long long u64;
typedef unsigned char u8;

#define DEVICE static __device__ __forceinline__
// For long code, which would cost far more to compile at each use than it costs to call.
#define OUTLINED static __device__ __noinline__

DEVICE float op_neg(float a) {
    return -a;
}
DEVICE float op_abs(float a) {
    return fabsf(a);
}
DEVICE float op_relu(float a) {
    return a < 0.0f ? 0.0f : a;
}
DEVICE float op_floor(float a) {
    return floorf(a);
}
DEVICE float op_round(float a) {
    return rintf(a);
}
DEVICE float op_sqrt(float a) {
    return sqrtf(a);
}
DEVICE float op_exp(float a) {
    return expf(a);
}
DEVICE float op_expm1(float a) {
    return expm1f(a);
}
DEVICE float op_log(float a) {
    return logf(a);
}
DEVICE float op_log1p(float a) {
    return log1pf(a);
}
OUTLINED float op_sin(float a) {
    return sinf(a);
}
OUTLINED float op_cos(float a) {
    return cosf(a);
}
DEVICE float op_tanh(float a) {
    return tanhf(a);
}
DEVICE float op_sigmoid(float a) {
    return 1.0f / (1.0f + expf(-a));
}
DEVICE float op_erf(float a) {
    return erff(a);
}
DEVICE float op_add(float a, float b) {
    return a + b;
}
DEVICE float op_sub(float a, float b) {
    return a - b;
}
DEVICE float op_mul(float a, float b) {
    return a * b;
}
DEVICE float op_fma(float a, float b, float c) {
    return fmaf(a, b, c);
}
DEVICE float op_div(float a, float b) {
    return a / b;
}
OUTLINED float op_pow(float a, float b) {
    return powf(a, b);
}
OUTLINED float op_fmod(float a, float b) {
    return fmodf(a, b);
}
DEVICE float op_max(float a, float b) {
    return a > b || a != a ? a : b;
}
DEVICE float op_min(float a, float b) {
    return a < b || a != a ? a : b;
}

DEVICE i64 op_neg(i64 a) {
    return -(u64)a;
}
DEVICE i64 op_abs(i64 a) {
    return a < 0 ? op_neg(a) : a;
}
DEVICE i64 op_add(i64 a, i64 b) {
    return (u64)a + (u64)b;
}
DEVICE i64 op_sub(i64 a, i64 b) {
    return (u64)a - (u64)b;
}
DEVICE i64 op_mul(i64 a, i64 b) {
    return (u64)a * (u64)b;
}
DEVICE i64 op_max(i64 a, i64 b) {
    return a > b ? a : b;
}
DEVICE i64 op_min(i64 a, i64 b) {
    return a < b ? a : b;
}
DEVICE i64 op_shr(i64 a, i64 b) {
    return (u64)a >> (b & 63);
}

DEVICE i64 op_div(i64 a, i64 b) {
    if (b == 0 || b == -1)
        return op_mul(a, b);
    const i64 quotient = a / b, remainder = a - quotient * b;
    return quotient - (remainder != 0 && (remainder ^ b) < 0);
}

template <class T> DEVICE bool op_eq(T a, T b) {
    return a == b;
}
template <class T> DEVICE bool op_lt(T a, T b) {
    return a < b;
}
template <class T> DEVICE bool op_le(T a, T b) {
    return a <= b;
}
template <class T> DEVICE T op_and(T a, T b) {
    return a & b;
}
template <class T> DEVICE T op_or(T a, T b) {
    return a | b;
}
template <class T> DEVICE T op_xor(T a, T b) {
    return a ^ b;
}
template <class T> DEVICE T op_where(bool condition, T a, T b) {
    return condition ? a : b;
}

DEVICE i64 truncate_to_i64(float a) {
    return a != a ? 0 : __float2ll_rz(a);
}

OUTLINED i64 op_philox(i64 key, i64 stream, i64 element) {
    unsigned k0 = key, k1 = (u64)key >> 32;
    unsigned c0 = element, c1 = (u64)element >> 32, c2 = stream, c3 = (u64)stream >> 32;
#pragma unroll
    for (int round = 0; round < 10; round++) {
        const u64 first = (u64)0xD2511F53u * c0, second = (u64)0xCD9E8D57u * c2;
        c0 = (unsigned)(second >> 32) ^ c1 ^ k0;
        c1 = second;
        c2 = (unsigned)(first >> 32) ^ c3 ^ k1;
        c3 = first;
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return (u64)c1 << 32 | c0;
}

DEVICE i64 within(i64 x, i64 limit) {
    return op_max(-limit, op_min(x, limit));
}

// Any number of threads may raise a fault at once.
DEVICE void raise_fault(i64 *word, i64 mark) {
    atomicMax(word, mark);
}
