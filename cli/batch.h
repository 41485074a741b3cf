/* The tensors of one call, row-major in host memory. */
#ifndef POLC_CLI_BATCH_H
#define POLC_CLI_BATCH_H

#include "cli/session.h"

typedef struct {
    int32_t index; /* Of the entry. */
    const polc_entry_info *entry;
    int64_t bounds[MAX_BOUNDS];
    polc_tensor *inputs, *outputs;
} Batch;

typedef struct {
    uint64_t state;
} Random;

uint64_t random_next(Random *random);
/* Within (0, 1). */
double random_fraction(Random *random);
double random_normal(Random *random);

/* With room for every bound at its limit, and each bound set to that. */
Batch batch_new(Session *session, int32_t entry);
void batch_set_bounds(Batch *batch, const int64_t *bounds);
/* From --inputs, or else at random. Only the names are checked here; a call checks the rest. */
Batch batch_for_options(Session *session, int32_t entry, Random *random);

polc_status batch_call(Session *session, const Batch *batch);
int64_t tensor_elements(const polc_tensor *tensor);

#endif
