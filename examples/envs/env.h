/* Small environments, written from their equations. Continuous actions lie in [-1, 1], and are
 * clipped to it. */
#ifndef EXAMPLES_ENVS_ENV_H
#define EXAMPLES_ENVS_ENV_H

#include <stdbool.h>

#include "examples/common/random.h"

typedef struct Env Env;

typedef struct {
    float reward;
    bool terminated; /* The task itself ended, so nothing follows. */
    bool done;       /* It terminated, or ran out of time. */
} Outcome;

typedef struct {
    const char *name;
    int obs_size; /* In floats, or in bytes if `pixels`. */
    bool pixels;
    int action_size;  /* The floats of a continuous action, or else 0. */
    int action_count; /* The choices of a discrete action, which is an int64_t, or else 0. */
    int max_steps;
    void (*reset)(Env *env);
    Outcome (*advance)(Env *env, const void *action); /* Leaves `done` to env_step. */
    void (*observe)(const Env *env, void *obs);
    bool (*allows)(const Env *env, int64_t action); /* NULL if it allows all. */
} EnvKind;

struct Env {
    const EnvKind *kind;
    Random random;
    int steps; /* Of this episode. */
    double episode_return;
    double state[8];
};

extern const EnvKind pendulum_env, cartpole_env, cartpole_positions_env, tow_env, catch_env,
    catch_small_env, grid_env, bandit_env;

/* Fails, with a list of the names, if there is none. */
const EnvKind *env_named(const char *name);

/* An environment at the start of an episode. It holds nothing to free. */
Env env_create(const EnvKind *kind, Random random);
void env_reset(Env *env);
void env_observe(const Env *env, void *obs);

/* Fails on an action that is NaN or out of range. Reset the environment once it is done. */
Outcome env_step(Env *env, const void *action);

double clip(double value, double limit);

#endif
