/* A contextual bandit. Arm k pays the product of features k and k + 1 of a random context, plus
 * noise, so a choice that ignores the context earns 0 on average. */
#include "examples/envs/env.h"

enum { FEATURES = 8, ARMS = 5 };

static void reset(Env *env) {
    for (int i = 0; i < FEATURES; i++)
        env->state[i] = random_uniform(&env->random, -2, 2);
}

static Outcome advance(Env *env, const void *action) {
    int64_t arm = *(const int64_t *)action;
    double noise = random_uniform(&env->random, -0.5, 0.5);
    double reward = env->state[arm] * env->state[arm + 1] + noise;
    return (Outcome){.reward = (float)reward, .terminated = true};
}

static void observe(const Env *env, void *obs) {
    for (int i = 0; i < FEATURES; i++)
        ((float *)obs)[i] = (float)env->state[i];
}

const EnvKind bandit_env = {
    .name = "bandit",
    .obs_size = FEATURES,
    .action_count = ARMS,
    .max_steps = 1,
    .reset = reset,
    .advance = advance,
    .observe = observe,
};
