/* A stable radix sort of some of a row's keys, in time linear in them whatever they are. */
#ifndef POLC_RUNTIME_CPU_RADIX_H
#define POLC_RUNTIME_CPU_RADIX_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    HALF = 32,         /* An Item's position takes the lower half of its bits. */
    FEW_ITEMS = 64,    /* On Ice Lake, comparing all pairs beats setting up buckets. */
    WIDEST_DIGIT = 11, /* The ends of so many buckets stay in L1. */
};

/* Inlined, so that its loops know the keys' type. */
#define FOR_EACH_TYPE static inline __attribute__((always_inline))

/* Some leading bits of a key, above its position. */
typedef uint64_t Item;

/* The bits in which some items' keys differ, counted from the lowest above the position. */
typedef struct {
    uint8_t low, high; /* Small enough to be returned in a register. */
    bool are_enough;   /* Otherwise keys that tie in these may differ in bits that were left out. */
} Bits;

typedef struct {
    int shift;
    uint32_t mask;
} Digit;

typedef struct {
    const void *keys;
    int64_t stride;
    bool has_floats;
    uint64_t inversion; /* All ones in a descending order. */
} Row;

/* A key's code is a number whose ascending order is the one that is wanted. */
static inline uint64_t integer_code(Row row, int64_t position) {
    uint64_t key = ((const uint64_t *)row.keys)[position * row.stride];
    return key ^ UINT64_C(1) << 63 ^ row.inversion;
}

static inline uint64_t float_code(Row row, int64_t position) {
    const uint32_t sign = 1U << 31, infinity = 0x7f800000;
    uint32_t bits;
    memcpy(&bits, (const float *)row.keys + position * row.stride, sizeof bits);
    uint32_t size = bits & ~sign, negation = -(bits >> 31);
    uint32_t code = size > infinity ? UINT32_MAX : sign + ((size ^ negation) - negation);
    return code ^ (uint32_t)row.inversion;
}

static inline uint64_t code_of(Row row, int64_t position) {
    return row.has_floats ? float_code(row, position) : integer_code(row, position);
}

static inline uint32_t position_of(Item item) {
    return (uint32_t)item;
}

static inline int bit_width(uint64_t x) {
    return x ? 64 - __builtin_clzll(x) : 0;
}

/* More buckets than items would cost more than another pass. */
static inline int widest_digit(int64_t count) {
    int width = bit_width((uint64_t)count);
    return width < WIDEST_DIGIT ? width : WIDEST_DIGIT;
}

static inline Digit digit_between(int low, int high) {
    return (Digit){HALF + low, (1U << (high - low)) - 1};
}

/* These two read only the items' positions. The first puts leading bits above them. */
Bits attach_bits(Row row, Item *items, int64_t count);
/* `spare` has room for as many. */
void sort_items(Row row, Item *items, Item *spare, int64_t count);

void size_buckets(uint32_t *out_sizes, const Item *items, int64_t count, Digit digit);
/* Makes each bucket's size its start. */
void start_buckets(uint32_t *sizes, uint32_t count);

#endif
