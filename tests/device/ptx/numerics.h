/* PTX's scalar operations that C lacks. */
#ifndef POLC_TESTS_DEVICE_PTX_NUMERICS_H
#define POLC_TESTS_DEVICE_PTX_NUMERICS_H

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t join(uint32_t low, uint32_t high) {
    return (uint64_t)high << 32 | low;
}

static inline uint64_t low_ones(uint32_t count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

static inline uint32_t leading_zeros(uint64_t value, uint32_t width) {
    return value ? (uint32_t)__builtin_clzll(value) + width - 64 : width;
}

/* Bits from beyond the value's end, and those above the field, repeat the sign if there is one. */
static inline uint64_t extract(uint64_t value, uint32_t position, uint32_t length, uint32_t width,
                               bool is_signed) {
    position &= 0xff;
    length &= 0xff;
    if (length == 0)
        return 0;
    uint32_t end = position + length < width ? position + length : width;
    uint64_t mask = position < end ? low_ones(end - position) : 0;
    uint64_t field = value >> (position & 63) & mask;
    return is_signed && (value >> (end - 1) & 1) ? field | ~mask : field;
}

static inline uint64_t insert(uint64_t field, uint64_t base, uint32_t position, uint32_t length) {
    uint64_t mask = (position & 0xff) < 64 ? low_ones(length & 0xff) << (position & 63) : 0;
    return (base & ~mask) | (field << (position & 63) & mask);
}

/* Each nibble of `selectors` picks a byte, or with its top bit set, that byte's sign. */
static inline uint32_t permute(uint64_t bytes, uint32_t selectors) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++) {
        uint32_t selector = selectors >> 4 * i, byte = bytes >> 8 * (selector & 7) & 0xff;
        result |= (selector & 8 ? (byte >> 7) * 0xff : byte) << 8 * i;
    }
    return result;
}

/* Conversions to integers clamp. NaN becomes 0 if both types have 32 bits, else the top bit. */
static inline int32_t clamp_s32(double whole, bool is_wide) {
    double clamped = whole < INT32_MIN ? INT32_MIN : whole > INT32_MAX ? INT32_MAX : whole;
    return (int32_t)(isnan(whole) ? (is_wide ? INT32_MIN : 0) : clamped);
}

static inline uint32_t clamp_u32(double whole, bool is_wide) {
    if (isnan(whole))
        return (uint32_t)is_wide << 31;
    return (uint32_t)(whole > UINT32_MAX ? UINT32_MAX : whole > 0 ? whole : 0);
}

static inline int64_t clamp_s64(double whole) {
    return whole >= 0x1p63 ? INT64_MAX : whole > -0x1p63 ? (int64_t)whole : INT64_MIN;
}

static inline uint64_t clamp_u64(double whole) {
    if (isnan(whole))
        return UINT64_C(1) << 63;
    return whole >= 0x1p64 ? UINT64_MAX : whole > 0 ? (uint64_t)whole : 0;
}

static inline float flush(float value) {
    return fabsf(value) < FLT_MIN ? copysignf(0, value) : value;
}

/* a * b + c, rounded up. The product is exact in a double, and `lost` is what the sum drops. */
static inline float fused_rp(float a, float b, float c) {
    double product = (double)a * b, sum = product + c, c_part = sum - product;
    double lost = (product - (sum - c_part)) + (c - c_part);
    float nearest = (float)sum;
    uint32_t bits = bits_of(nearest), next_up = bits >> 31 ? bits - 1 : bits + 1;
    return float_of((sum - nearest) + lost > 0 ? next_up : bits);
}

static inline float fused_rm(float a, float b, float c) {
    return -fused_rp(-a, b, -c);
}

static inline float fused_rz(float a, float b, float c) {
    float up = fused_rp(a, b, c), down = fused_rm(a, b, c);
    return up > 0 ? down : up;
}

/* TF32 keeps 10 bits of a float's fraction. */
static inline float truncate_to_tf32(float value) {
    return float_of(bits_of(value) & ~UINT32_C(0x1fff));
}

/* To nearest, with ties away from zero. */
static inline float round_to_tf32(float value) {
    return truncate_to_tf32(isnan(value) ? NAN : float_of(bits_of(value) + 0x1000));
}

/* A bfloat16 is a float's upper half. To nearest, with ties to even. */
static inline uint32_t bf16_bits(float value) {
    uint32_t bits = bits_of(value);
    return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline float float_of_bf16(uint32_t bits) {
    return float_of(bits << 16);
}

#endif
