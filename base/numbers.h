/* Integer helpers for sizes and hashes. */
#ifndef POLC_BASE_NUMBERS_H
#define POLC_BASE_NUMBERS_H

#include <stddef.h>
#include <stdint.h>

static inline int64_t min_i64(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static inline int64_t round_up(int64_t a, int64_t multiple) {
    return ceil_div(a, multiple) * multiple;
}

static inline int64_t gcd(int64_t a, int64_t b) {
    return b ? gcd(b, a % b) : a;
}

#define HASH_START UINT64_C(0xcbf29ce484222325)

/* FNV-1a. Random streams are keyed by it, so it never changes. */
static inline uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static inline uint64_t hash_int(uint64_t hash, int64_t value) {
    hash = (hash ^ (uint64_t)value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 32);
}

/* The size of equal parts, each a multiple of `unit` and at most `most`. */
static inline int64_t even_part(int64_t size, int64_t most, int64_t unit) {
    int64_t parts = ceil_div(size, max_i64(most / unit, 1) * unit);
    return min_i64(size, round_up(ceil_div(size, parts), unit));
}

#endif
