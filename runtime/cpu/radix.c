#include "runtime/cpu/radix.h"

enum {
    LANES = 4, /* Every processor has vectors of so many words. */
    /* With so many beyond the bits that number them, few integers are left in a tie. */
    SPARE_BITS = 5,
    BATCH = 8,
    CACHED_ITEMS = 128 << 10, /* On Zen 3, more are worth a first digit. */
    FIRST_DIGIT = 10,         /* Its buckets mostly fit L1. */
};

typedef int32_t Words __attribute__((vector_size(LANES * sizeof(int32_t))));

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

void size_buckets(uint32_t *out_sizes, const Item *items, int64_t count, Digit digit) {
    int64_t whole = count / BATCH * BATCH;
    memset(out_sizes, 0, (digit.mask + 1) * sizeof *out_sizes);
    for (int64_t i = 0; i < whole; i += BATCH)
        count_digits(out_sizes, items + i, BATCH, digit);
    for (int64_t i = whole; i < count; i++)
        count_digits(out_sizes, items + i, 1, digit);
}

void start_buckets(uint32_t *sizes, uint32_t count) {
    for (uint32_t bucket = 0, total = 0; bucket < count; bucket++) {
        uint32_t size = sizes[bucket];
        sizes[bucket] = total;
        total += size;
    }
}

static void sort_by_digit(Item *to, const Item *from, int64_t count, Digit digit) {
    uint32_t starts[1 << WIDEST_DIGIT];
    int64_t whole = count / BATCH * BATCH;
    size_buckets(starts, from, count, digit);
    start_buckets(starts, digit.mask + 1);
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

static bool are_in_order(const Item *items, int64_t count) {
    int64_t next = 1;
    while (next < count && items[next - 1] < items[next])
        next++;
    return next >= count;
}

/* Many items are first dealt out by their first digit, so that the other passes stay in cache. */
static void sort_by_bits(Item *items, Item *spare, int64_t count, Bits bits) {
    if (count <= FEW_ITEMS) {
        sort_few(items, (int)count);
        return;
    }
    if (are_in_order(items, count))
        return;
    if (count <= CACHED_ITEMS || bits.high - bits.low <= WIDEST_DIGIT) {
        sort_in_cache(items, items, spare, count, bits);
        return;
    }
    Bits rest = {bits.low, bits.high - FIRST_DIGIT};
    sort_by_digit(spare, items, count, digit_between(rest.high, rest.high + FIRST_DIGIT));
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

Bits attach_bits(Row row, Item *items, int64_t count) {
    return row.has_floats ? attach_floats(row, items, count) : attach_integers(row, items, count);
}

void sort_items(Row row, Item *items, Item *spare, int64_t count) {
    Bits bits = attach_bits(row, items, count);
    sort_by_bits(items, spare, count, bits);
    for (int64_t first = 0, end; !bits.are_enough && first < count; first = end) {
        end = end_of_run(items, first, count, HALF);
        if (end - first > 1)
            sort_items(row, items + first, spare, end - first);
    }
}
