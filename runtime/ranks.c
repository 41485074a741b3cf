#include "runtime/ranks.h"

enum { PIECE_BYTES = 4 << 20 };

static bool check_result(int result, const char *operation, polc_status *status) {
    return result == 0 ||
           FAIL(status, POLC_COLLECTIVE_FAILED, "%s failed with code %d", operation, result);
}

bool ranks_sum(const polc_collectives *ranks, float *values, int64_t count, polc_status *status) {
    return ranks->rank_count == 1 ||
           check_result(ranks->all_reduce(ranks->context, values, count), "all_reduce", status);
}

static bool broadcast(const polc_collectives *ranks, void *bytes, int64_t size,
                      polc_status *status) {
    return check_result(ranks->broadcast(ranks->context, bytes, size, 0), "broadcast", status);
}

bool ranks_all_succeeded(const polc_collectives *ranks, bool succeeded, polc_status *status) {
    if (ranks->rank_count == 1 || (!succeeded && status->code == POLC_COLLECTIVE_FAILED))
        return succeeded;
    float failures = succeeded ? 0 : 1;
    polc_status ignored; /* This rank's own failure says more than a broken connection. */
    if (!ranks_sum(ranks, &failures, 1, succeeded ? status : &ignored) || !succeeded)
        return false;
    return failures == 0 || FAIL(status, POLC_COLLECTIVE_FAILED, "%.0f of the %d ranks failed",
                                 failures, ranks->rank_count);
}

bool ranks_check_alike(const polc_collectives *ranks, const polc_info *info, int32_t device_type,
                       polc_status *status) {
    if (ranks->rank_count == 1)
        return true;
    uint64_t first[2] = {info->fingerprint, (uint64_t)device_type};
    if (!broadcast(ranks, first, sizeof first, status))
        return false;
    float differing[2] = {first[0] == info->fingerprint ? 0 : 1,
                          first[1] == (uint64_t)device_type ? 0 : 1};
    if (!ranks_sum(ranks, differing, 2, status))
        return false;
    if (differing[0] > 0)
        return FAIL(status, POLC_INCOMPATIBLE, "the ranks have different artifacts");
    if (differing[1] > 0)
        return FAIL(status, POLC_INCOMPATIBLE, "the ranks are on different kinds of device");
    return (info->features & POLC_DATA_PARALLEL) ||
           FAIL(status, POLC_INCOMPATIBLE, "compile %s with --data-parallel to run it on %d ranks",
                info->name, ranks->rank_count);
}

static bool share_piece(Model *model, char *place, int64_t size, char *piece, polc_status *status) {
    const polc_collectives *ranks = &model->setup.collectives;
    const DeviceApi *api = model->device_api;
    bool is_root = ranks->rank == 0;
    bool has_piece = !is_root || api->download(model->device, piece, place, (size_t)size, status);
    if (!ranks_all_succeeded(ranks, has_piece, status) || !broadcast(ranks, piece, size, status))
        return false;
    bool is_placed = is_root || api->upload(model->device, place, piece, (size_t)size, status);
    return ranks_all_succeeded(ranks, is_placed, status);
}

bool ranks_share_state(Model *model, polc_status *status) {
    const polc_collectives *ranks = &model->setup.collectives;
    if (ranks->rank_count == 1)
        return true;
    Heap heap = model_temporary_heap(model);
    char *piece = heap_allocate(&heap, PIECE_BYTES, status);
    bool ok = ranks_all_succeeded(ranks, piece != NULL, status);
    char *state = model->device_api->state(model->device);
    int64_t size = model->artifact->state_offsets[model->info->state_count];
    for (int64_t done = 0; ok && done < size; done += PIECE_BYTES) {
        int64_t left = size - done;
        ok = share_piece(model, state + done, left < PIECE_BYTES ? left : PIECE_BYTES, piece,
                         status);
    }
    heap_clear(&heap);
    return ok;
}
