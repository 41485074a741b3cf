/* Fisher and Yates's shuffle, from the inside out. */
#include "runtime/cpu_sort.h"

enum { BATCH = 16 };

/* The upper half of the product of a word and a count. */
static inline uint32_t scale_draw(uint64_t draw, int64_t count) {
    __extension__ typedef unsigned __int128 Product;
    return (uint32_t)((Product)draw * (uint64_t)count >> 64);
}

/* All the places are known before the first store, so no load has to guess whether it may pass one.
 */
static inline void swap_in(uint32_t *order, const uint64_t *draws, int64_t stride, int64_t first,
                           int count) {
    uint32_t places[BATCH];
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++)
        places[i] = scale_draw(draws[(first + i) * stride], first + i + 1);
#pragma GCC unroll BATCH
    for (int i = 0; i < count; i++) {
        order[first + i] = order[places[i]];
        order[places[i]] = (uint32_t)(first + i);
    }
}

/* Positions of half the size miss the cache less often. */
void polc_shuffle_i64(const void *draws, int64_t stride, int64_t length, int64_t *out_positions,
                      int64_t count, void *workspace) {
    uint32_t *order = workspace;
    int64_t whole = length / BATCH * BATCH;
    for (int64_t i = 0; i < whole; i += BATCH)
        swap_in(order, draws, stride, i, BATCH);
    for (int64_t i = whole; i < length; i++)
        swap_in(order, draws, stride, i, 1);
    for (int64_t i = 0; i < count; i++)
        out_positions[i] = order[i];
}
