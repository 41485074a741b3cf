/* A stable radix sort, in time linear in the keys whatever they are. A selection sorts only those
 * that beat the worst of the best so far. */
#include "runtime/cpu_sort.h"

#include <stdbool.h>
#include <string.h>

enum {
    HALF = 32,         /* An Item's position takes the lower half of its bits. */
    FEW_ITEMS = 32,    /* Comparing all pairs, with no branch, beats setting up buckets. */
    WIDEST_DIGIT = 11, /* The ends of so many buckets stay in L1. */
    /* Beyond the bits that number the items, so that few integers are left in a tie. */
    SPARE_BITS = 5,
};

/* Some leading bits of a key, above its position. */
typedef uint64_t Item;

typedef struct {
    const void *keys;
    int64_t stride;
    bool has_floats;
    uint64_t inversion; /* All ones in a descending order. */
} Row;

/* A number whose ascending order is the one that is wanted. */
static inline uint64_t rank_of(Row row, int64_t position) {
    if (!row.has_floats) {
        uint64_t key = ((const uint64_t *)row.keys)[position * row.stride];
        return key ^ UINT64_C(1) << 63 ^ row.inversion;
    }
    const uint32_t sign = 1U << 31, infinity = 0x7f800000;
    uint32_t bits;
    memcpy(&bits, (const float *)row.keys + position * row.stride, sizeof bits);
    uint32_t size = bits & ~sign, negation = -(bits >> 31);
    uint32_t rank = size > infinity ? UINT32_MAX : sign + ((size ^ negation) - negation);
    return rank ^ (uint32_t)row.inversion;
}

static inline uint32_t position_of(Item item) {
    return (uint32_t)item;
}

static int bit_width(uint64_t x) {
    return x ? 64 - __builtin_clzll(x) : 0;
}

static void sort_few(Row row, Item *items, int count) {
    uint64_t ranks[FEW_ITEMS];
    Item given[FEW_ITEMS];
    for (int i = 0; i < count; i++) {
        given[i] = items[i];
        ranks[i] = rank_of(row, position_of(items[i]));
    }
    for (int i = 0; i < count; i++) {
        int place = 0;
        for (int j = 0; j < i; j++)
            place += ranks[j] <= ranks[i];
        for (int j = i + 1; j < count; j++)
            place += ranks[j] < ranks[i];
        items[place] = given[i];
    }
}

/* Orders the items by the digit that has `width` bits from `shift` up. */
static void distribute(Item *restrict to, const Item *restrict from, int64_t count, int shift,
                       int width) {
    uint32_t starts[1 << WIDEST_DIGIT], mask = (1U << width) - 1, total = 0;
    memset(starts, 0, sizeof *starts << width);
    for (int64_t i = 0; i < count; i++)
        starts[from[i] >> shift & mask]++;
    for (uint32_t digit = 0; digit <= mask; digit++) {
        uint32_t size = starts[digit];
        starts[digit] = total;
        total += size;
    }
    for (int64_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & mask]++] = from[i];
}

static void sort_by_leading_bits(Item *items, Item *spare, int64_t count, int bits) {
    int widest = bit_width((uint64_t)count) + 1;
    widest = widest < WIDEST_DIGIT ? widest : WIDEST_DIGIT;
    int passes = (bits + widest - 1) / widest;
    Item *sides[] = {items, spare};
    for (int pass = 0; pass < passes; pass++) {
        int low = bits * pass / passes, high = bits * (pass + 1) / passes;
        distribute(sides[(pass + 1) % 2], sides[pass % 2], count, HALF + low, high - low);
    }
    if (passes % 2)
        memcpy(items, spare, (size_t)count * sizeof *items);
}

/* Reads only the items' positions. `spare` has room for as many. */
static void sort_items(Row row, Item *items, Item *spare, int64_t count) {
    if (count <= FEW_ITEMS) {
        sort_few(row, items, (int)count);
        return;
    }
    uint64_t least = UINT64_MAX, most = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t rank = spare[i] = rank_of(row, position_of(items[i]));
        least = rank < least ? rank : least;
        most = rank > most ? rank : most;
    }
    /* The leading bits of floats are far from evenly spread, so those need them all. */
    int wanted = bit_width((uint64_t)count) + SPARE_BITS, bits = bit_width(most - least);
    wanted = row.has_floats || wanted > HALF ? HALF : wanted;
    int dropped = bits > wanted ? bits - wanted : 0;
    for (int64_t i = 0; i < count; i++)
        items[i] = (spare[i] - least) >> dropped << HALF | position_of(items[i]);
    sort_by_leading_bits(items, spare, count, bits - dropped);
    for (int64_t first = 0, end = 1; dropped && first < count; first = end++) {
        while (end < count && (items[end] ^ items[first]) >> HALF == 0)
            end++;
        if (end - first > 1)
            sort_items(row, items + first, spare, end - first);
    }
}

/* Inlined, so that the search knows the keys' type. */
static inline __attribute__((always_inline)) void
sort_row(Row row, int64_t length, int64_t *out_positions, int64_t kept, Item *items) {
    int64_t capacity = sort_capacity(length, kept), next = 0;
    for (; next < capacity; next++)
        items[next] = (Item)next;
    sort_items(row, items, items + capacity, capacity);
    while (next < length) {
        uint64_t worst = rank_of(row, position_of(items[kept - 1]));
        int64_t count = kept;
        for (; next < length && count < capacity; next++)
            if (__builtin_expect(rank_of(row, next) < worst, false))
                items[count++] = (Item)next;
        sort_items(row, items, items + capacity, count);
    }
    for (int64_t i = 0; i < kept; i++)
        out_positions[i] = position_of(items[i]);
}

void polc_sort_f32(const void *keys, int64_t stride, int64_t length, int64_t descending,
                   int64_t *out_positions, int64_t kept, void *workspace) {
    Row row = {keys, stride, true, (uint64_t)-descending};
    sort_row(row, length, out_positions, kept, workspace);
}

void polc_sort_i64(const void *keys, int64_t stride, int64_t length, int64_t descending,
                   int64_t *out_positions, int64_t kept, void *workspace) {
    Row row = {keys, stride, false, (uint64_t)-descending};
    sort_row(row, length, out_positions, kept, workspace);
}
