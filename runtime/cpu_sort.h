/* The sort that the CPU back end's code calls. */
#ifndef POLC_RUNTIME_CPU_SORT_H
#define POLC_RUNTIME_CPU_SORT_H

#include <stdint.h>

/* Writes the first `kept` positions of the order that ir/ops.def gives for an argsort. The `length`
 * keys lie `stride` elements apart, and `descending` is 0 or 1. */
typedef void CpuSort(const void *keys, int64_t stride, int64_t length, int64_t descending,
                     int64_t *out_positions, int64_t kept, void *workspace);

CpuSort polc_sort_f32, polc_sort_i64;

/* The most keys that it sorts at a time. With room for twice those that it keeps, each round takes
 * in at least as many as it sorts again. */
static inline int64_t sort_capacity(int64_t length, int64_t kept) {
    int64_t capacity = 2 * kept + 8;
    return 2 * capacity < length ? capacity : length;
}

static inline int64_t sort_workspace_bytes(int64_t length, int64_t kept) {
    return 2 * sort_capacity(length, kept) * (int64_t)sizeof(uint64_t);
}

#endif
