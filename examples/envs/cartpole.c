/* Balance a pole by pushing its cart left or right, for a reward of 1 a step. The constants are
 * those of Gymnasium's CartPole-v1. */
#include <math.h>

#include "examples/envs/env.h"

enum { POSITION, VELOCITY, ANGLE, SPIN, VARIABLES };

static const double gravity = 9.8, pole_mass = 0.1, total_mass = 1.1, half_length = 0.5;
static const double push = 10, dt = 0.02, max_position = 2.4, max_angle = 12 * M_PI / 180;

static void reset(Env *env) {
    for (int i = 0; i < VARIABLES; i++)
        env->state[i] = random_uniform(&env->random, -0.05, 0.05);
}

static Outcome advance(Env *env, const void *action) {
    double *state = env->state;
    double force = *(const int64_t *)action ? push : -push;
    double sine = sin(state[ANGLE]), cosine = cos(state[ANGLE]);
    double lever = pole_mass * half_length / total_mass;
    double thrust = force / total_mass + lever * state[SPIN] * state[SPIN] * sine;
    double inertia = half_length * 4 / 3 - lever * cosine * cosine;
    double spin_rate = (gravity * sine - cosine * thrust) / inertia;

    state[POSITION] += dt * state[VELOCITY];
    state[VELOCITY] += dt * (thrust - lever * spin_rate * cosine);
    state[ANGLE] += dt * state[SPIN];
    state[SPIN] += dt * spin_rate;
    bool failed = fabs(state[POSITION]) > max_position || fabs(state[ANGLE]) > max_angle;
    return (Outcome){.reward = 1, .terminated = failed};
}

static void observe_all(const Env *env, void *obs) {
    for (int i = 0; i < VARIABLES; i++)
        ((float *)obs)[i] = (float)env->state[i];
}

/* Each as a fraction of its limit. Only a policy with a memory can tell the velocities. */
static void observe_positions(const Env *env, void *obs) {
    float *values = obs;
    values[0] = (float)(env->state[POSITION] / max_position);
    values[1] = (float)(env->state[ANGLE] / max_angle);
}

const EnvKind cartpole_env = {
    .name = "cartpole",
    .obs_size = VARIABLES,
    .action_count = 2,
    .max_steps = 500,
    .reset = reset,
    .advance = advance,
    .observe = observe_all,
};

const EnvKind cartpole_positions_env = {
    .name = "cartpole-positions",
    .obs_size = 2,
    .action_count = 2,
    .max_steps = 500,
    .reset = reset,
    .advance = advance,
    .observe = observe_positions,
};
