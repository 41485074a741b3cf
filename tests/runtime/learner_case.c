#include "tests/runtime/learner_case.h"

#include "base/numbers.h"

#include <math.h>

polc_model *new_learner(int32_t device, uint64_t seed) {
    polc_model *model = NULL;
    EXPECT_OK(learner_create(&(polc_options){.seed = seed, .device = device}, &model));
    return model;
}

void fill(float *values, int count) {
    for (int i = 0; i < count; i++)
        values[i] = sinf((float)i + 1);
}

polc_status try_update(polc_model *model) {
    float values[BATCH * OBS];
    fill(values, BATCH * OBS);
    return learner_update(model, &(learner_update_in){.obs = values, .target = values}, NULL);
}

void update(polc_model *model, int times) {
    for (int i = 0; i < times; i++)
        EXPECT_OK(try_update(model));
}

uint64_t state_hash(polc_model *model) {
    const polc_info *info = polc_model_info(model);
    uint64_t hash = HASH_START;
    for (int32_t i = 0; i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        int64_t bytes[128] = {0};
        ck_assert_int_le(state->bytes, sizeof bytes);
        polc_named_tensor named = {state->name, polc_host_tensor(state, bytes)};
        EXPECT_OK(polc_read_state(model, &named, 1));
        hash = hash_bytes(hash, bytes, (size_t)state->bytes);
    }
    return hash;
}

uint64_t action_hash(polc_model *model) {
    float obs[MOST_ROWS * OBS], action[MOST_ROWS * ACTIONS] = {0};
    fill(obs, MOST_ROWS * OBS);
    polc_tensor in = floats(obs, 2, DIMS(MOST_ROWS, OBS), NULL);
    polc_tensor out = floats(action, 2, DIMS(MOST_ROWS, ACTIONS), NULL);
    EXPECT_OK(polc_call(model, "act", &in, 1, &out, 1));
    return hash_bytes(HASH_START, action, sizeof action);
}

polc_tensor floats(const void *data, int32_t ndim, const int64_t *shape, const int64_t *strides) {
    return (polc_tensor){(void *)data, {POLC_CPU, 0}, ndim, {POLC_FLOAT, 32, 1}, shape, strides};
}
