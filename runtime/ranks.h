/* Keeps the ranks of a data-parallel job in step. Every rank calls each of these, in one order.
 * With a single rank they do nothing. */
#ifndef POLC_RUNTIME_RANKS_H
#define POLC_RUNTIME_RANKS_H

#include "runtime/model.h"

bool ranks_sum(const polc_collectives *ranks, float *values, int64_t count, polc_status *status);
/* Whether `succeeded` on every rank, so that none is left waiting for one that has failed. */
bool ranks_all_succeeded(const polc_collectives *ranks, bool succeeded, polc_status *status);
/* Fails on all ranks unless they have one artifact, on one kind of device. */
bool ranks_check_alike(const polc_collectives *ranks, const polc_info *info, int32_t device_type,
                       polc_status *status);
/* Gives every rank the state of rank 0. */
bool ranks_share_state(Model *model, polc_status *status);

#endif
