/* The functions that exported code may call. This file is built into polc as text. Each paragraph
 * is one function, which calls no other, and is copied into the files that use it. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

/* out = x @ w, for a row x of k elements, and k rows of n elements in w. The sums of 32 columns are
 * written out in fours, so that a compiler keeps them in registers, be they vectors or not. */
static void row_times_rows(float *out, const float *x, int x_stride, const float *w, int w_stride,
                           int k, int n) {
    int column = 0;
    for (; column < n / 32 * 32; column += 32) {
        float sums[32] = {0};
        for (int i = 0; i < k; i++) {
            const float factor = x[i * x_stride], *row = &w[i * w_stride + column];
            for (int j = 0; j < 4; j++) {
                sums[j] += factor * row[j];
                sums[j + 4] += factor * row[j + 4];
                sums[j + 8] += factor * row[j + 8];
                sums[j + 12] += factor * row[j + 12];
                sums[j + 16] += factor * row[j + 16];
                sums[j + 20] += factor * row[j + 20];
                sums[j + 24] += factor * row[j + 24];
                sums[j + 28] += factor * row[j + 28];
            }
        }
        for (int j = 0; j < 32; j++)
            out[column + j] = sums[j];
    }
    for (; column < n / 4 * 4; column += 4) {
        float sums[4] = {0};
        for (int i = 0; i < k; i++)
            for (int j = 0; j < 4; j++)
                sums[j] += x[i * x_stride] * w[i * w_stride + column + j];
        for (int j = 0; j < 4; j++)
            out[column + j] = sums[j];
    }
    for (; column < n; column++) {
        float sum = 0;
        for (int i = 0; i < k; i++)
            sum += x[i * x_stride] * w[i * w_stride + column];
        out[column] = sum;
    }
}

/* out = x @ w, for a row x of k elements, and n columns of k elements in w. */
static void row_times_columns(float *out, const float *x, int x_stride, const float *w,
                              int w_stride, int column_stride, int k, int n) {
    for (int column = 0; column < n; column++) {
        float sum = 0;
        for (int i = 0; i < k; i++)
            sum += x[i * x_stride] * w[i * w_stride + column * column_stride];
        out[column] = sum;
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
