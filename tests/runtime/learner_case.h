/* What the suites on models/learner.ir share. Their tests loop over the devices. */
#ifndef POLC_TESTS_RUNTIME_LEARNER_CASE_H
#define POLC_TESTS_RUNTIME_LEARNER_CASE_H

#include "learner.h"
#include "tests/runtime/expect.h"
#include "tests/runtime/folder.h"

#ifdef POLC_HAVE_CUDA
#define ADD_ON_DEVICES(tests, test) tcase_add_loop_test(tests, test, POLC_CPU, POLC_CUDA + 1)
#else
#define ADD_ON_DEVICES(tests, test) tcase_add_loop_test(tests, test, POLC_CPU, POLC_CPU + 1)
#endif

enum { OBS = LEARNER_ACT_IN_OBS_DIM1, ACTIONS = LEARNER_ACT_OUT_ACTION_DIM1 };
enum { MOST_ROWS = LEARNER_ACT_IN_OBS_DIM0, BATCH = LEARNER_UPDATE_IN_OBS_DIM0 };

polc_model *new_learner(int32_t device, uint64_t seed);
/* The same values every time, between -1 and 1, and all different. */
void fill(float *values, int count);
polc_status try_update(polc_model *model);
void update(polc_model *model, int times);
/* A hash of the bits of all state. */
uint64_t state_hash(polc_model *model);
/* A hash of what the entry `act` makes of fixed observations, in a learner or a collector. */
uint64_t action_hash(polc_model *model);

/* A host tensor of f32. `strides` may be NULL. */
polc_tensor floats(const void *data, int32_t ndim, const int64_t *shape, const int64_t *strides);
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})

#endif
