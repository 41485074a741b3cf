#include "examples/envs/env.h"

#include <inttypes.h>
#include <math.h>

#include "examples/common/fail.h"

static const EnvKind *const kinds[] = {
    &pendulum_env, &cartpole_env, &cartpole_positions_env,
    &tow_env,      &catch_env,    &catch_small_env,
    &grid_env,     &bandit_env,   NULL,
};

const EnvKind *env_named(const char *name) {
    char names[200] = "";
    for (const EnvKind *const *kind = kinds; *kind; kind++) {
        if (strcmp((*kind)->name, name) == 0)
            return *kind;
        size_t used = strlen(names);
        snprintf(names + used, sizeof names - used, " %s", (*kind)->name);
    }
    fail("no environment is named %s; there are:%s", name, names);
}

Env env_create(const EnvKind *kind, Random random) {
    Env env = {kind, random};
    env_reset(&env);
    return env;
}

void env_reset(Env *env) {
    env->steps = 0;
    env->episode_return = 0;
    env->kind->reset(env);
}

void env_observe(const Env *env, void *obs) {
    env->kind->observe(env, obs);
}

static void check_action(const EnvKind *kind, const void *action) {
    for (int i = 0; i < kind->action_size; i++)
        if (isnan(((const float *)action)[i]))
            fail("the model's action is NaN: training has diverged");
    if (kind->action_count) {
        int64_t choice = *(const int64_t *)action;
        if (choice < 0 || choice >= kind->action_count)
            fail("the model chose action %" PRId64 ", but %s has only %d", choice, kind->name,
                 kind->action_count);
    }
}

Outcome env_step(Env *env, const void *action) {
    check_action(env->kind, action);
    Outcome outcome = env->kind->advance(env, action);
    env->steps++;
    env->episode_return += outcome.reward;
    outcome.done = outcome.terminated || env->steps == env->kind->max_steps;
    return outcome;
}

double clip(double value, double limit) {
    return fmax(-limit, fmin(limit, value));
}
