/* A stable radix sort, in time linear in the keys whatever they are. For the first few, it sorts
 * only those that beat the worst of the best so far; for other ranks, those with the right digits.
 */
#include "runtime/cpu_sort.h"

#include <stdbool.h>
#include <string.h>

enum {
    HALF = 32,         /* An Item's position takes the lower half of its bits. */
    FEW_ITEMS = 64,    /* On Ice Lake, comparing all pairs beats setting up buckets. */
    FEW_KEPT = 8,      /* A list of so few is cheap to keep in order. */
    LANES = 4,         /* Every processor has vectors of so many words. */
    WIDEST_DIGIT = 11, /* The ends of so many buckets stay in L1. */
    /* With so many beyond the bits that number them, few integers are left in a tie. */
    SPARE_BITS = 5,
    BATCH = 8,
    CACHED_ITEMS = 128 << 10, /* On Zen 3, more are worth a first digit. */
    FIRST_DIGIT = 10,         /* Its buckets mostly fit L1. */
    MOST_SIEVES = 4,          /* Keys that so many digits do not thin out are sorted instead. */
};

/* Inlined, so that its loops know the keys' type. */
#define FOR_EACH_TYPE static inline __attribute__((always_inline))

/* Some leading bits of a key, above its position. */
typedef uint64_t Item;

typedef int32_t Words __attribute__((vector_size(LANES * sizeof(int32_t))));

/* The bits in which some items' keys differ, counted from the lowest above the position. */
typedef struct {
    int16_t low, high; /* Small enough to be returned in a register. */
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

static int bit_width(uint64_t x) {
    return x ? 64 - __builtin_clzll(x) : 0;
}

static inline Words splat(int32_t word) {
    return (Words){word, word, word, word};
}

/* An item's place is the number of those that go before it. A comparison that holds gives -1.
 * Afterwards the leading bits only show which items tie. */
static void sort_few(Item *items, int count) {
    const Words lanes = {0, 1, 2, 3};
    uint32_t positions[FEW_ITEMS];
    Words rivals[FEW_ITEMS + LANES];
    for (int i = 0; i < LANES; i++)
        rivals[count + i] = splat(INT32_MAX);
    for (int i = 0; i < count; i++) {
        positions[i] = position_of(items[i]);
        rivals[i] = splat((int32_t)(items[i] >> HALF) ^ INT32_MIN);
    }
    for (int first = 0; first < count; first += LANES) {
        const Words *own = rivals + first;
        Words keys = {0}, places = splat(first);
#pragma GCC unroll LANES
        for (int lane = 0; lane < LANES; lane++)
            keys |= own[lane] & (splat(lane) == lanes);
        for (const Words *earlier = rivals; earlier < own; earlier += LANES)
            places += (earlier[0] > keys) + (earlier[1] > keys) + (earlier[2] > keys) +
                      (earlier[3] > keys);
        for (const Words *later = own; later < rivals + count; later += LANES)
            places -= (later[0] < keys) + (later[1] < keys) + (later[2] < keys) + (later[3] < keys);
#pragma GCC unroll LANES
        for (int lane = 0; lane < LANES - 1; lane++)
            places -= (own[lane] == keys) & (splat(lane) < lanes);
#pragma GCC unroll LANES
        for (int lane = 0; lane < LANES; lane++)
            if (first + lane < count)
                items[(uint32_t)places[lane]] =
                    (Item)own[lane][0] << HALF | positions[first + lane];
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

static void size_buckets(uint32_t *out_sizes, const Item *items, int64_t count, Digit digit) {
    int64_t whole = count / BATCH * BATCH;
    memset(out_sizes, 0, (digit.mask + 1) * sizeof *out_sizes);
    for (int64_t i = 0; i < whole; i += BATCH)
        count_digits(out_sizes, items + i, BATCH, digit);
    for (int64_t i = whole; i < count; i++)
        count_digits(out_sizes, items + i, 1, digit);
}

static void sort_by_digit(Item *to, const Item *from, int64_t count, Digit digit) {
    uint32_t starts[1 << WIDEST_DIGIT], total = 0;
    int64_t whole = count / BATCH * BATCH;
    size_buckets(starts, from, count, digit);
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
static void sort_in_cache(Item *to, Item *items, Item *spare, int64_t count, Bits bits) {
    int widest = widest_digit(count), width = bits.high - bits.low;
    int passes = count > 1 ? (width + widest - 1) / widest : 0;
    Item *sides[] = {items, spare};
    for (int pass = 0; pass < passes; pass++)
        sort_by_digit(sides[(pass + 1) % 2], sides[pass % 2], count,
                      digit_between(bits.low + width * pass / passes,
                                    bits.low + width * (pass + 1) / passes));
    if (sides[passes % 2] != to)
        memcpy(to, sides[passes % 2], (size_t)count * sizeof *to);
}

/* Many items are first dealt out by their first digit, so that the other passes stay in cache. */
static void sort_by_bits(Item *items, Item *spare, int64_t count, Bits bits) {
    if (count <= FEW_ITEMS) {
        sort_few(items, (int)count);
        return;
    }
    if (count <= CACHED_ITEMS || bits.high - bits.low <= WIDEST_DIGIT) {
        sort_in_cache(items, items, spare, count, bits);
        return;
    }
    Bits rest = {bits.low, bits.high - FIRST_DIGIT};
    sort_by_digit(spare, items, count, digit_between(rest.high, bits.high));
    for (int64_t first = 0, end; first < count; first = end) {
        end = end_of_run(spare, first, count, HALF + rest.high);
        sort_in_cache(items + first, spare + first, items + first, end - first, rest);
    }
}

/* Each of these puts leading bits above the positions. Those of floats are far from evenly spread,
 * so they need them all. */
static Bits attach_floats(Row row, Item *items, int64_t count) {
    uint64_t first = float_code(row, position_of(items[0])), differences = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t code = float_code(row, position_of(items[i]));
        differences |= code ^ first;
        items[i] = code << HALF | position_of(items[i]);
    }
    return (Bits){differences ? __builtin_ctzll(differences) : 0, bit_width(differences), true};
}

static Bits attach_integers(Row row, Item *items, int64_t count) {
    uint64_t least = UINT64_MAX, most = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t code = integer_code(row, position_of(items[i]));
        least = code < least ? code : least;
        most = code > most ? code : most;
    }
    bool takes_two_digits =
        count > FEW_ITEMS && bit_width((uint64_t)count) + SPARE_BITS <= 2 * WIDEST_DIGIT;
    int wanted = takes_two_digits ? 2 * widest_digit(count) : HALF, bits = bit_width(most - least);
    int dropped = bits > wanted ? bits - wanted : 0;
    for (int64_t i = 0; i < count; i++) {
        uint32_t position = position_of(items[i]);
        items[i] = (integer_code(row, position) - least) >> dropped << HALF | position;
    }
    return (Bits){0, bits - dropped, !dropped};
}

static Bits attach_bits(Row row, Item *items, int64_t count) {
    return row.has_floats ? attach_floats(row, items, count) : attach_integers(row, items, count);
}

/* Reads only the items' positions. `spare` has room for as many. */
static void sort_items(Row row, Item *items, Item *spare, int64_t count) {
    Bits bits = attach_bits(row, items, count);
    sort_by_bits(items, spare, count, bits);
    for (int64_t first = 0, end; !bits.are_enough && first < count; first = end) {
        end = end_of_run(items, first, count, HALF);
        if (end - first > 1)
            sort_items(row, items + first, spare, end - first);
    }
}

/* The first position from `next` on whose key may go before that at `rival`, or `length`. */
FOR_EACH_TYPE int64_t skip_losers(Row row, int64_t next, int64_t length, int64_t rival) {
    if (row.has_floats) {
        const float *keys = row.keys, direction = row.inversion ? -1 : 1;
        float limit = direction * keys[rival * row.stride];
        while (next < length && direction * keys[next * row.stride] > limit)
            next++;
    } else {
        uint64_t limit = integer_code(row, rival);
        while (next < length && integer_code(row, next) >= limit)
            next++;
    }
    return next;
}

/* Into a sorted list, whose `last` place is free. */
static inline void insert(uint64_t *codes, Item *items, int64_t last, uint64_t code,
                          int64_t position) {
    for (; last > 0 && code < codes[last - 1]; last--) {
        codes[last] = codes[last - 1];
        items[last] = items[last - 1];
    }
    codes[last] = code;
    items[last] = (Item)position;
}

/* Whether most keys will not enter a list of those kept. Each that does costs a wrong guess. */
static bool is_few(int64_t kept, int64_t length) {
    return kept <= FEW_KEPT && (length <= LANES || 4 * kept <= length);
}

/* These two leave the first `kept` of the order in `items`. */
FOR_EACH_TYPE void keep_few(Row row, int64_t length, Item *items, int64_t kept) {
    uint64_t codes[FEW_KEPT];
    int64_t next = 0, last = kept - 1;
    for (; next < kept; next++)
        insert(codes, items, next, code_of(row, next), next);
    while ((next = skip_losers(row, next, length, (int64_t)items[last])) < length) {
        if (code_of(row, next) < codes[last])
            insert(codes, items, last, code_of(row, next), next);
        next++;
    }
}

FOR_EACH_TYPE void keep_many(Row row, int64_t length, Item *items, int64_t kept) {
    int64_t capacity = sort_capacity(length, kept), next = 0;
    for (; next < capacity; next++)
        items[next] = (Item)next;
    sort_items(row, items, items + capacity, capacity);
    while (next < length) {
        int64_t worst = position_of(items[kept - 1]), count = kept;
        uint64_t limit = code_of(row, worst);
        for (; count < capacity && (next = skip_losers(row, next, length, worst)) < length;
             next++) {
            items[count] = (Item)next;
            count += code_of(row, next) < limit;
        }
        sort_items(row, items, items + capacity, count);
    }
}

FOR_EACH_TYPE void sort_row(Row row, int64_t length, int64_t *out_positions, int64_t kept,
                            Item *items) {
    if (is_few(kept, length))
        keep_few(row, length, items, kept);
    else
        keep_many(row, length, items, kept);
    for (int64_t i = 0; i < kept; i++)
        out_positions[i] = position_of(items[i]);
}

/* The items that may still hold the ranks from `lowest` to `highest`, in their first order. */
typedef struct {
    Item *items;
    int64_t count;
    int64_t passed; /* Those that were dropped for going before all of these. */
    int64_t lowest, highest;
} Candidates;

static void sieve_by_digit(Candidates *left, Digit digit) {
    uint32_t sizes[1 << WIDEST_DIGIT], first = 0;
    Item *items = left->items;
    int64_t count = left->count, kept = 0;
    size_buckets(sizes, items, count, digit);
    while (left->passed + sizes[first] <= left->lowest)
        left->passed += sizes[first++];
    uint32_t buckets = 0;
    for (int64_t end = left->passed; end <= left->highest; buckets++)
        end += sizes[first + buckets];
    for (int64_t i = 0; i < count; i++) {
        Item item = items[kept] = items[i];
        kept += (item >> digit.shift & digit.mask) - first < buckets;
    }
    left->count = kept;
}

static void thin_out(Row row, Candidates *left) {
    int64_t enough = FEW_ITEMS + 2 * (left->highest - left->lowest);
    for (int sieve = 0; sieve < MOST_SIEVES && left->count > enough; sieve++) {
        Bits bits = attach_bits(row, left->items, left->count);
        if (bits.high == 0)
            return;
        int widest = widest_digit(left->count);
        sieve_by_digit(left, digit_between(bits.high > widest ? bits.high - widest : 0, bits.high));
    }
}

FOR_EACH_TYPE void select_in_row(Row row, int64_t length, int64_t *out_positions, int64_t count,
                                 Item *items, const int64_t *ranks) {
    Candidates left = {items, length, .lowest = length};
    for (int64_t i = 0; i < count; i++) {
        int64_t rank = out_positions[i] = ranks[i] < 0        ? 0
                                          : ranks[i] < length ? ranks[i]
                                                              : length - 1;
        left.lowest = rank < left.lowest ? rank : left.lowest;
        left.highest = rank > left.highest ? rank : left.highest;
    }
    if (is_few(left.highest + 1, length)) {
        keep_few(row, length, items, left.highest + 1);
    } else {
        for (int64_t i = 0; i < length; i++)
            items[i] = (Item)i;
        thin_out(row, &left);
        sort_items(row, items, items + left.count, left.count);
    }
    for (int64_t i = 0; i < count; i++)
        out_positions[i] = position_of(items[out_positions[i] - left.passed]);
}

void polc_argsort_f32(const void *keys, int64_t stride, int64_t length, int64_t *out_positions,
                      int64_t count, void *workspace, int64_t descending) {
    Row row = {keys, stride, true, (uint64_t)-descending};
    sort_row(row, length, out_positions, count, workspace);
}

void polc_argsort_i64(const void *keys, int64_t stride, int64_t length, int64_t *out_positions,
                      int64_t count, void *workspace, int64_t descending) {
    Row row = {keys, stride, false, (uint64_t)-descending};
    sort_row(row, length, out_positions, count, workspace);
}

void polc_select_f32(const void *keys, int64_t stride, int64_t length, int64_t *out_positions,
                     int64_t count, void *workspace, const int64_t *ranks) {
    select_in_row((Row){keys, stride, true}, length, out_positions, count, workspace, ranks);
}

void polc_select_i64(const void *keys, int64_t stride, int64_t length, int64_t *out_positions,
                     int64_t count, void *workspace, const int64_t *ranks) {
    select_in_row((Row){keys, stride, false}, length, out_positions, count, workspace, ranks);
}
