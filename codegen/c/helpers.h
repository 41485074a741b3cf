/* The functions that exported code may call. This file is built into polc as text. Each paragraph
 * is one function, which calls no other, and is copied into the files that use it. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* out = x @ w, for a row x of k elements, and k rows of n finite weights. It adds four rows at a
 * time, and never fetches one that meets a zero, as half do after a ReLU. The blocks of a fixed
 * size are for a compiler to make vectors of. */
static void row_times_weights(float *out, const float *x, int x_stride, const float *w,
                              int row_stride, int k, int n) {
    for (int j = 0; j < n; j++)
        out[j] = 0;
    for (int i = 0; i < k;) {
        float factors[4] = {0};
        const float *rows[4] = {w, w, w, w};
        for (int taken = 0; taken < 4 && i < k; i++) {
            factors[taken] = x[i * x_stride];
            rows[taken] = &w[i * row_stride];
            taken += factors[taken] != 0.0f;
        }
        const float a = factors[0], b = factors[1], c = factors[2], d = factors[3];
        const float *p = rows[0], *q = rows[1], *r = rows[2], *s = rows[3];
        float *sums = out;
        for (int block = 0; block < n / 16; block++, sums += 16) {
            float terms[16];
            for (int j = 0; j < 16; j++)
                terms[j] = (a * *p++ + b * *q++) + (c * *r++ + d * *s++);
            for (int j = 0; j < 16; j++)
                sums[j] += terms[j];
        }
        for (int j = 0; j < n % 16; j++)
            sums[j] += (a * p[j] + b * q[j]) + (c * r[j] + d * s[j]);
    }
}

/* out = x @ w, for a row x of k elements, and any k by n matrix. */
static void row_times_matrix(float *out, const float *x, int x_stride, const float *w,
                             int row_stride, int column_stride, int k, int n) {
    for (int j = 0; j < n; j++) {
        float sum = 0;
        for (int i = 0; i < k; i++)
            sum += x[i * x_stride] * w[i * row_stride + j * column_stride];
        out[j] = sum;
    }
}

/* Gives the condition back, and keeps the message of the first one that is false. */
static bool holds(bool condition, const char **fault, const char *message) {
    if (!condition && !*fault)
        *fault = message;
    return condition;
}

static bool is_index(int64_t index, int size) {
    return index >= 0 && index < size;
}

static float relu_f32(float x) {
    return x < 0.0f ? 0.0f : x;
}

static float sigmoid_f32(float x) {
    return 1.0f / (1.0f + expf(-x));
}

/* NaN wins, as it does not in fmaxf. */
static float max_f32(float x, float y) {
    return x > y || x != x ? x : y;
}

/* NaN wins, as it does not in fminf. */
static float min_f32(float x, float y) {
    return x < y || x != x ? x : y;
}

/* Saturates, and NaN gives 0. */
static int64_t truncate_f32(float x) {
    if (fabsf(x) < 9223372036854775808.0f)
        return (int64_t)x;
    return x < 0.0f ? INT64_MIN : x > 0.0f ? INT64_MAX : 0;
}

static int64_t neg_i64(int64_t x) {
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t abs_i64(int64_t x) {
    return x < 0 ? (int64_t)(0 - (uint64_t)x) : x;
}

static int64_t add_i64(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x + (uint64_t)y);
}

static int64_t sub_i64(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x - (uint64_t)y);
}

static int64_t mul_i64(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x * (uint64_t)y);
}

/* Rounds down, and x / 0 is 0. */
static int64_t div_i64(int64_t x, int64_t y) {
    if (y == 0 || y == -1)
        return (int64_t)((uint64_t)x * (uint64_t)y);
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
}

static int64_t and_i64(int64_t x, int64_t y) {
    return x & y;
}

static int64_t or_i64(int64_t x, int64_t y) {
    return x | y;
}

static int64_t xor_i64(int64_t x, int64_t y) {
    return x ^ y;
}

static int64_t shr_i64(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x >> (y & 63));
}

static int64_t max_i64(int64_t x, int64_t y) {
    return x > y ? x : y;
}

static int64_t min_i64(int64_t x, int64_t y) {
    return x < y ? x : y;
}

static bool eq_i64(int64_t x, int64_t y) {
    return x == y;
}

static bool lt_i64(int64_t x, int64_t y) {
    return x < y;
}

static bool le_i64(int64_t x, int64_t y) {
    return x <= y;
}

static bool xor_bool(bool x, bool y) {
    return x != y;
}
