/* The sort, the selection and the shuffle that the CPU back end's code calls. */
#ifndef POLC_RUNTIME_CPU_SORT_H
#define POLC_RUNTIME_CPU_SORT_H

#include <stdint.h>

/* Each writes `count` positions, as the op of its name in ir/ops.def does for one row. The `length`
 * keys lie `stride` elements apart, and `descending` is 0 or 1. */
typedef void CpuSort(const void *keys, int64_t stride, int64_t length, int64_t *out_positions,
                     int64_t count, void *workspace, int64_t descending);
typedef void CpuSelect(const void *keys, int64_t stride, int64_t length, int64_t *out_positions,
                       int64_t count, void *workspace, const int64_t *ranks);

CpuSort polc_argsort_f32, polc_argsort_i64;
CpuSelect polc_select_f32, polc_select_i64;
void polc_shuffle_i64(const void *draws, int64_t stride, int64_t length, int64_t *out_positions,
                      int64_t count, void *workspace);

/* The most keys that it sorts at a time. With room for twice those that it keeps, each round takes
 * in at least as many as it sorts again. */
static inline int64_t sort_capacity(int64_t length, int64_t kept) {
    int64_t capacity = 2 * kept + 8;
    return 2 * capacity < length ? capacity : length;
}

static inline int64_t sort_workspace_bytes(int64_t length, int64_t kept) {
    return 2 * sort_capacity(length, kept) * (int64_t)sizeof(uint64_t);
}

static inline int64_t select_workspace_bytes(int64_t length) {
    return sort_workspace_bytes(length, length);
}

static inline int64_t shuffle_workspace_bytes(int64_t length) {
    return length * (int64_t)sizeof(uint32_t);
}

#endif
