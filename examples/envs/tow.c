/* Three agents tow one load to the origin. Each can only pull, along its own rope, and the ropes
 * are 120 degrees apart, so none can do it alone. The team pays the load's distance at every step.
 * An agent sees the load's position and velocity, along its rope and across it. */
#include <math.h>

#include "examples/envs/env.h"

enum { X, Y, VX, VY };
enum { AGENTS = 3, AGENT_OBS = 4 };

static const double dt = 0.1, strength = 3, drag = 1;

static double rope_angle(int agent) {
    return 2 * M_PI * agent / AGENTS;
}

static void reset(Env *env) {
    env->state[X] = random_uniform(&env->random, -1, 1);
    env->state[Y] = random_uniform(&env->random, -1, 1);
    env->state[VX] = env->state[VY] = 0;
}

static Outcome advance(Env *env, const void *action) {
    double *state = env->state;
    double force_x = -drag * state[VX], force_y = -drag * state[VY];
    for (int agent = 0; agent < AGENTS; agent++) {
        double tension = strength * (clip(((const float *)action)[agent], 1) + 1) / 2;
        force_x += tension * cos(rope_angle(agent));
        force_y += tension * sin(rope_angle(agent));
    }
    state[VX] += dt * force_x;
    state[VY] += dt * force_y;
    state[X] += dt * state[VX];
    state[Y] += dt * state[VY];
    return (Outcome){.reward = (float)-hypot(state[X], state[Y])};
}

static void observe(const Env *env, void *obs) {
    const double *state = env->state;
    for (int agent = 0; agent < AGENTS; agent++) {
        float *values = (float *)obs + agent * AGENT_OBS;
        double cosine = cos(rope_angle(agent)), sine = sin(rope_angle(agent));
        values[0] = (float)(state[X] * cosine + state[Y] * sine);
        values[1] = (float)(state[Y] * cosine - state[X] * sine);
        values[2] = (float)(state[VX] * cosine + state[VY] * sine);
        values[3] = (float)(state[VY] * cosine - state[VX] * sine);
    }
}

const EnvKind tow_env = {
    .name = "tow",
    .obs_size = AGENTS * AGENT_OBS,
    .action_size = AGENTS,
    .max_steps = 50,
    .reset = reset,
    .advance = advance,
    .observe = observe,
};
