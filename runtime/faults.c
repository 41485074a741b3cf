#include "runtime/faults.h"

#include <inttypes.h>

static const int64_t LARGEST_INDEX = (INT64_C(1) << (MARK_INDEX_BITS - 1)) - 1;

static inline bool find_in_row(const char *data, int64_t step, int64_t count, bool is_wide,
                               uint64_t limit, int64_t *out_index) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        int64_t index = (unsigned char)data[i * step];
        if (is_wide)
            memcpy(&index, data + i * step, sizeof index);
        if ((uint64_t)index >= limit) {
            *out_index = index;
            return true;
        }
    }
    return false;
}

static bool find_bad_index(const Operand *operand, const char *data, int axis, int64_t *out_index) {
    const polc_tensor_info *info = operand->info;
    int64_t count = info->ndim ? operand->shape[axis] : 1;
    int64_t step = info->ndim ? operand->strides[axis] * element_bytes(info->dtype) : 0;
    if (axis + 1 < info->ndim) {
        for (int64_t i = 0; i < count; i++)
            if (find_bad_index(operand, data + i * step, axis + 1, out_index))
                return true;
        return false;
    }
    uint64_t limit = (uint64_t)info->index_limit;
    return info->dtype.bits == 64 ? find_in_row(data, step, count, true, limit, out_index)
                                  : find_in_row(data, step, count, false, limit, out_index);
}

/* Its elements if they are int64 and lie in one run; otherwise 0. */
static int64_t count_dense_words(const Operand *operand) {
    int64_t count = operand->info->dtype.bits == 64;
    for (int axis = operand->info->ndim - 1; axis >= 0; axis--)
        count *=
            operand->shape[axis] == 1 || operand->strides[axis] == count ? operand->shape[axis] : 0;
    return count;
}

/* A bad index, or its distance from the last good one, is negative. This goes backward, which
 * leaves in cache what the entry will read first. */
static bool are_surely_good(const Operand *operand) {
    typedef uint64_t Pair __attribute__((vector_size(16), aligned(1), may_alias));
    enum { LINE = 8, AHEAD = 4096 };
    const char *data = operand->data;
    uint64_t last = (uint64_t)operand->info->index_limit - 1;
    int64_t count = count_dense_words(operand), index;
    Pair signs = {0};
    if (!count)
        return false;
    for (; count >= LINE; count -= LINE) {
        const Pair *pairs = (const Pair *)(data + (count - LINE) * (int64_t)sizeof index);
        if (count * (int64_t)sizeof index > 2 * (int64_t)AHEAD)
            __builtin_prefetch((const char *)pairs - AHEAD);
#pragma GCC unroll LINE
        for (int i = 0; i < LINE / 2; i++)
            signs |= pairs[i] | (last - pairs[i]);
    }
    return !((signs[0] | signs[1]) >> 63) &&
           !find_in_row(data, sizeof index, count, true, last + 1, &index);
}

bool check_index_inputs(const Artifact *artifact, const DeviceCall *call, polc_status *status) {
    const polc_info *info = artifact->api.info;
    int32_t count = call->entry < info->entry_count ? info->entries[call->entry]->input_count : 0;
    for (int32_t i = 0; i < count; i++) {
        const Operand *input = &call->inputs[i];
        int64_t index;
        if (input->info->index_limit > 0 && !input->on_device && !are_surely_good(input) &&
            find_bad_index(input, input->data, 0, &index))
            return FAIL(status, POLC_INDEX_OUT_OF_RANGE,
                        "input '%s' holds the index %" PRId64 ", which is out of range [0, %" PRId64
                        ") at %s",
                        input->info->name, index, input->info->index_limit,
                        artifact->faults.index_places[call->entry][i]);
    }
    return true;
}

typedef struct {
    const Site *site;
    int64_t index;
} Mark;

static Mark read_mark(const Artifact *artifact, int64_t word) {
    int64_t from_last = (word + LARGEST_INDEX) >> MARK_INDEX_BITS;
    return (Mark){&artifact->faults.sites[MARK_SITE_LIMIT - from_last],
                  word - (from_last << MARK_INDEX_BITS)};
}

static bool refuse_index(Mark mark, const int64_t *bounds, polc_status *status) {
    const Site *site = mark.site;
    int64_t used = site->bound < 0 || !bounds ? 0 : bounds[site->bound];
    const char *beyond = mark.index == LARGEST_INDEX    ? " or more"
                         : mark.index == -LARGEST_INDEX ? " or less"
                                                        : "";
    return FAIL(status, POLC_INDEX_OUT_OF_RANGE,
                "an index was out of range at %s: the index is %" PRId64 "%s and the size is "
                "%s%" PRId64 "; it read as zero and wrote nothing",
                site->place, mark.index, beyond, site->bound >= 0 && !used ? "at most " : "",
                used ? site->size / site->bound_limit * used : site->size);
}

bool check_member_faults(const Artifact *artifact, const Faults *faults, const int64_t *bounds,
                         polc_status *status) {
    const int64_t *words = faults->words;
    if (words[WORD_BAD_INDEX] > words[WORD_ASSERTION])
        return refuse_index(read_mark(artifact, words[WORD_BAD_INDEX]), bounds, status);
    if (words[WORD_ASSERTION]) {
        const Site *site = read_mark(artifact, words[WORD_ASSERTION]).site;
        return FAIL(status, POLC_ASSERTION_FAILED, "%s: %s", site->place, site->message);
    }
    if (words[WORD_NOT_FINITE])
        return FAIL(status, POLC_NOT_FINITE,
                    "a loss or a gradient is not finite, so the state was left as it was; it was "
                    "found at %s",
                    read_mark(artifact, words[WORD_NOT_FINITE]).site->place);
    return true;
}

static int severity(const Faults *faults) {
    const int64_t *words = faults->words;
    return words[WORD_BAD_INDEX] || words[WORD_ASSERTION] ? 2 : words[WORD_NOT_FINITE] != 0;
}

bool check_faults(const Artifact *artifact, const Faults *faults, const int64_t *bounds,
                  polc_status *status) {
    int32_t worst = 0, failed = 0;
    for (int32_t member = 0; member < member_count(artifact->api.info); member++) {
        failed += severity(&faults[member]) > 0;
        worst = severity(&faults[member]) > severity(&faults[worst]) ? member : worst;
    }
    if (!failed)
        return true;
    check_member_faults(artifact, &faults[worst], bounds, status);
    if (failed > 1)
        return FAIL(status, status->code, "member %d, one of %d that failed: %s", worst, failed,
                    status->message);
    if (polc_population(artifact->api.info))
        return FAIL(status, status->code, "member %d: %s", worst, status->message);
    return false;
}
