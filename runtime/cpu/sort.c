/* A stable radix sort, in time linear in the keys whatever they are. A selection sorts only those
 * that beat the worst of the best so far. */
#include "runtime/cpu_sort.h"

#include <stdbool.h>
#include <string.h>

enum {
    HALF = 32,         /* An Item's position takes the lower half of its bits. */
    FEW_ITEMS = 32,    /* Comparing all pairs, with no branch, beats setting up buckets. */
    WIDEST_DIGIT = 11, /* The ends of so many buckets stay in L1. */
    /* With so many beyond the bits that number them, few integers are left in a tie. */
    SPARE_BITS = 5,
    BATCH = 8,
    CACHED_ITEMS = 128 << 10, /* On Zen 3, more are worth a first digit. */
    FIRST_DIGIT = 10,         /* Its buckets mostly fit L1. */
};

/* Some leading bits of a key, above its position. */
typedef uint64_t Item;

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

/* A rank is a number whose ascending order is the one that is wanted. */
static inline uint64_t integer_rank(Row row, int64_t position) {
    uint64_t key = ((const uint64_t *)row.keys)[position * row.stride];
    return key ^ UINT64_C(1) << 63 ^ row.inversion;
}

static inline uint64_t float_rank(Row row, int64_t position) {
    const uint32_t sign = 1U << 31, infinity = 0x7f800000;
    uint32_t bits;
    memcpy(&bits, (const float *)row.keys + position * row.stride, sizeof bits);
    uint32_t size = bits & ~sign, negation = -(bits >> 31);
    uint32_t rank = size > infinity ? UINT32_MAX : sign + ((size ^ negation) - negation);
    return rank ^ (uint32_t)row.inversion;
}

static inline uint64_t rank_of(Row row, int64_t position) {
    return row.has_floats ? float_rank(row, position) : integer_rank(row, position);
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

/* These two load a batch before they store any of it. A processor that does not guess whether a
 * load may pass a store would otherwise wait for each address in turn. */
static inline void count_digits(uint32_t *sizes, const Item *items, int count, Digit digit) {
    uint32_t buckets[BATCH];
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++)
        buckets[i] = items[i] >> digit.shift & digit.mask;
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++)
        sizes[buckets[i]]++;
}

static inline void place_items(Item *to, uint32_t *starts, const Item *items, int count,
                               Digit digit) {
    Item batch[BATCH];
    uint32_t places[BATCH];
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++)
        batch[i] = items[i];
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++)
        places[i] = starts[batch[i] >> digit.shift & digit.mask]++;
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++)
        to[places[i]] = batch[i];
}

static void sort_by_digit(Item *to, const Item *from, int64_t count, Digit digit) {
    uint32_t starts[1 << WIDEST_DIGIT], total = 0;
    int64_t whole = count / BATCH * BATCH;
    memset(starts, 0, (digit.mask + 1) * sizeof *starts);
    for (int64_t i = 0; i < whole; i += BATCH)
        count_digits(starts, from + i, BATCH, digit);
    for (int64_t i = whole; i < count; i++)
        count_digits(starts, from + i, 1, digit);
    for (uint32_t bucket = 0; bucket <= digit.mask; bucket++) {
        uint32_t size = starts[bucket];
        starts[bucket] = total;
        total += size;
    }
    for (int64_t i = 0; i < whole; i += BATCH)
        place_items(to, starts, from + i, BATCH, digit);
    for (int64_t i = whole; i < count; i++)
        place_items(to, starts, from + i, 1, digit);
}

/* Past the items from `first` on that have the same bits from `shift` up. */
static inline int64_t end_of_run(const Item *items, int64_t first, int64_t count, int shift) {
    int64_t end = first + 1;
    while (end < count && (items[end] ^ items[first]) >> shift == 0)
        end++;
    return end;
}

/* More buckets than items would cost more than another pass. */
static int widest_digit(int64_t count) {
    int width = bit_width((uint64_t)count);
    return width < WIDEST_DIGIT ? width : WIDEST_DIGIT;
}

static Digit digit_between(int low, int high) {
    return (Digit){HALF + low, (1U << (high - low)) - 1};
}

/* From the last digit to the first. The items end up in `to`, which is one of the two sides. */
static void sort_in_cache(Item *to, Item *items, Item *spare, int64_t count, int bits) {
    int widest = widest_digit(count);
    int passes = count > 1 ? (bits + widest - 1) / widest : 0;
    Item *sides[] = {items, spare};
    for (int pass = 0; pass < passes; pass++)
        sort_by_digit(sides[(pass + 1) % 2], sides[pass % 2], count,
                      digit_between(bits * pass / passes, bits * (pass + 1) / passes));
    if (sides[passes % 2] != to)
        memcpy(to, sides[passes % 2], (size_t)count * sizeof *to);
}

/* Many items are first dealt out by their first digit, so that the other passes stay in cache. */
static void sort_by_leading_bits(Item *items, Item *spare, int64_t count, int bits) {
    if (count <= CACHED_ITEMS || bits <= WIDEST_DIGIT) {
        sort_in_cache(items, items, spare, count, bits);
        return;
    }
    int rest = bits - FIRST_DIGIT;
    sort_by_digit(spare, items, count, digit_between(rest, bits));
    for (int64_t first = 0, end; first < count; first = end) {
        end = end_of_run(spare, first, count, HALF + rest);
        sort_in_cache(items + first, spare + first, items + first, end - first, rest);
    }
}

/* Each of these puts leading bits above the positions, and says how many there are. Those of floats
 * are far from evenly spread, so they need them all. */
static int attach_floats(Row row, Item *items, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        items[i] = float_rank(row, position_of(items[i])) << HALF | position_of(items[i]);
    return HALF;
}

static int attach_integers(Row row, Item *items, int64_t count, int *out_dropped) {
    uint64_t least = UINT64_MAX, most = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t rank = integer_rank(row, position_of(items[i]));
        least = rank < least ? rank : least;
        most = rank > most ? rank : most;
    }
    bool has_enough_in_two = bit_width((uint64_t)count) + SPARE_BITS <= 2 * WIDEST_DIGIT;
    int wanted = has_enough_in_two ? 2 * widest_digit(count) : HALF, bits = bit_width(most - least);
    int dropped = *out_dropped = bits > wanted ? bits - wanted : 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t position = position_of(items[i]);
        items[i] = (integer_rank(row, position) - least) >> dropped << HALF | position;
    }
    return bits - dropped;
}

/* Reads only the items' positions. `spare` has room for as many. */
static void sort_items(Row row, Item *items, Item *spare, int64_t count) {
    if (count <= FEW_ITEMS) {
        sort_few(row, items, (int)count);
        return;
    }
    int dropped = 0;
    int bits = row.has_floats ? attach_floats(row, items, count)
                              : attach_integers(row, items, count, &dropped);
    sort_by_leading_bits(items, spare, count, bits);
    for (int64_t first = 0, end; dropped && first < count; first = end) {
        end = end_of_run(items, first, count, HALF);
        if (end - first > 1)
            sort_items(row, items + first, spare, end - first);
    }
}

/* The first position from `next` on whose key may go before that at `rival`, or `length`. */
static inline int64_t skip_losers(Row row, int64_t next, int64_t length, int64_t rival) {
    const float *keys = row.keys, direction = row.inversion ? -1 : 1;
    float limit = row.has_floats ? direction * keys[rival * row.stride] : 0;
    while (row.has_floats && next < length && direction * keys[next * row.stride] > limit)
        next++;
    return next;
}

/* Inlined, so that the search knows the keys' type. */
static inline __attribute__((always_inline)) void
sort_row(Row row, int64_t length, int64_t *out_positions, int64_t kept, Item *items) {
    int64_t capacity = sort_capacity(length, kept), next = 0;
    for (; next < capacity; next++)
        items[next] = (Item)next;
    sort_items(row, items, items + capacity, capacity);
    while (next < length) {
        int64_t worst = position_of(items[kept - 1]), count = kept;
        uint64_t limit = rank_of(row, worst);
        for (; count < capacity && (next = skip_losers(row, next, length, worst)) < length; next++)
            if (rank_of(row, next) < limit)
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
