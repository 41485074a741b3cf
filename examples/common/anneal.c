#include "examples/common/anneal.h"

#include <stdbool.h>

#include "examples/common/fail.h"

static bool is_learning_rate(const polc_tensor_info *state) {
    const char *suffix = strrchr(state->name, '.');
    return state->role == POLC_OPTIMIZER && suffix && strcmp(suffix, ".lr") == 0;
}

void anneal(polc_model *model, double initial, int64_t step, int64_t steps) {
    if (initial <= 0)
        return;
    float rate = (float)(initial * (1 - (double)step / (double)steps));
    const polc_info *info = polc_model_info(model);
    for (int32_t i = 0; i < info->state_count; i++) {
        const polc_tensor_info *state = info->states[i];
        if (is_learning_rate(state)) {
            polc_named_tensor tensor = {state->name, polc_host_tensor(state, &rate)};
            must(polc_write_state(model, &tensor, 1));
        }
    }
}
