/* The first positions of a row's order, or those of given ranks. Each way sorts as few keys as it
 * can.
 */
#include "runtime/cpu/radix.h"
#include "runtime/cpu_sort.h"

#include <float.h>
#include <math.h>

/* The sizes are measured on Ice Lake. */
enum {
    FEW_KEPT = 8,       /* A list of so few is cheap to keep in order, */
    KEYS_PER_KEPT = 4,  /* if most keys do not enter it. */
    MOST_SIEVES = 4,    /* Keys that so many digits do not thin out are sorted instead. */
    SAMPLED_ROW = 4096, /* A longer one is worth a sample. */
    KEYS_PER_SAMPLE = 64,
    LARGEST_SAMPLE = 4096,
    COUNTED_ROW = 512, /* A longer one pays for a pass over a wide digit's buckets. */
};

/* The first position from `next` on whose key may go before that at `rival`, or `length`. */
FOR_EACH_TYPE int64_t skip_losers(Row row, int64_t next, int64_t length, int64_t rival) {
    const float *keys = row.keys, direction = row.inversion ? -1 : 1;
    /* Floats compare faster than their codes, but not with NaN, and denormals may tie with zero. */
    if (row.has_floats && fabsf(keys[rival * row.stride]) >= FLT_MIN) {
        float limit = direction * keys[rival * row.stride];
        while (next < length && direction * keys[next * row.stride] >= limit)
            next++;
    } else {
        uint64_t limit = code_of(row, rival);
        while (next < length && code_of(row, next) >= limit)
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

/* Each key that enters the list costs a wrong guess of a branch. */
static bool is_few(int64_t kept, int64_t length) {
    return kept <= FEW_KEPT && (length <= KEYS_PER_KEPT || KEYS_PER_KEPT * kept <= length);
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

/* Integers that all lie near the first go straight to their places. Returns whether they do. */
static bool sort_by_counting(Row row, int64_t length, int64_t *out_positions) {
    uint32_t starts[1 << WIDEST_DIGIT] = {0}, mask = (1 << WIDEST_DIGIT) - 1;
    uint64_t first = integer_code(row, 0), reach = (mask + 1) / 2;
    uint64_t least = first < reach               ? 0
                     : first > UINT64_MAX - mask ? UINT64_MAX - mask
                                                 : first - reach;
    for (int64_t i = 0; i < length; i++) {
        uint64_t bucket = integer_code(row, i) - least;
        if (bucket > mask)
            return false;
        starts[bucket]++;
    }
    start_buckets(starts, mask + 1);
    for (int64_t i = 0; i < length; i++)
        out_positions[starts[integer_code(row, i) - least]++] = i;
    return true;
}

FOR_EACH_TYPE void sort_row(Row row, int64_t length, int64_t *out_positions, int64_t kept,
                            Item *items) {
    if (!row.has_floats && kept == length && length > COUNTED_ROW &&
        sort_by_counting(row, length, out_positions))
        return;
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
    bool are_sorted;
} Candidates;

/* One position from each stretch of the row, at no fixed period, in the order of their keys. */
static int64_t draw_sample(Row row, int64_t length, Item *items) {
    const uint64_t golden = 0x9E3779B97F4A7C15;
    int64_t size =
        length / KEYS_PER_SAMPLE < LARGEST_SAMPLE ? length / KEYS_PER_SAMPLE : LARGEST_SAMPLE;
    uint64_t stretch = (uint64_t)(length / size);
    for (uint64_t i = 0; i < (uint64_t)size; i++)
        items[i] =
            i * (uint64_t)length / (uint64_t)size + ((i * i * golden >> HALF) * stretch >> HALF);
    sort_items(row, items, items + size, size);
    return size;
}

/* Keeps the keys from that at `low` to that at `high`. A negative position stands for no limit. */
FOR_EACH_TYPE void keep_between(Row row, int64_t length, int64_t low, int64_t high,
                                Candidates *left) {
    Item *items = left->items;
    int64_t kept = 0, passed = 0;
    uint64_t least = low < 0 ? 0 : code_of(row, low);
    uint64_t most = high < 0 ? UINT64_MAX : code_of(row, high);
    for (int64_t i = 0; i < length; i++) {
        uint64_t code = code_of(row, i);
        items[kept] = (Item)i;
        kept += code - least <= most - least;
        passed += code < least;
    }
    left->are_sorted = least == most;
    left->count = kept;
    left->passed = passed;
}

/* Floyd and Rivest's way: two keys of a sample most likely enclose the ranks. Returns if they do.
 */
FOR_EACH_TYPE bool sieve_by_sample(Row row, int64_t length, Candidates *left) {
    int64_t size = draw_sample(row, length, left->items);
    int64_t margin = (int64_t)(1.5 * sqrt((double)size)); /* Three deviations. */
    int64_t low = left->lowest * size / length - margin,
            high = left->highest * size / length + margin;
    low = low < 0 ? -1 : (int64_t)position_of(left->items[low]);
    high = high >= size ? -1 : (int64_t)position_of(left->items[high]);
    keep_between(row, length, low, high, left);
    return left->passed <= left->lowest && left->highest < left->passed + left->count;
}

FOR_EACH_TYPE void find_candidates(Row row, int64_t length, Candidates *left) {
    if (length > SAMPLED_ROW && 2 * (left->highest - left->lowest) < length &&
        sieve_by_sample(row, length, left))
        return;
    *left = (Candidates){left->items, length, 0, left->lowest, left->highest};
    for (int64_t i = 0; i < length; i++)
        left->items[i] = (Item)i;
}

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
    for (int sieve = 0; sieve < MOST_SIEVES && left->count > enough && !left->are_sorted; sieve++) {
        Bits bits = attach_bits(row, left->items, left->count);
        left->are_sorted = bits.high == 0;
        if (left->are_sorted)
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
        find_candidates(row, length, &left);
        thin_out(row, &left);
        if (!left.are_sorted)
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
