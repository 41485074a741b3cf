/* Swing a rod of unit mass and length upright, with too little torque to lift it directly. The
 * constants are those of Gymnasium's Pendulum-v1; the action is the torque over its limit. */
#include <math.h>

#include "examples/envs/env.h"

enum { ANGLE, SPEED }; /* The angle is zero at the top. */

static const double gravity = 10, dt = 0.05, max_torque = 2, max_speed = 8;

static void reset(Env *env) {
    env->state[ANGLE] = random_uniform(&env->random, -M_PI, M_PI);
    env->state[SPEED] = random_uniform(&env->random, -1, 1);
}

static Outcome advance(Env *env, const void *action) {
    double torque = max_torque * clip(*(const float *)action, 1);
    double angle = remainder(env->state[ANGLE], 2 * M_PI), speed = env->state[SPEED];
    double cost = angle * angle + 0.1 * speed * speed + 0.001 * torque * torque;
    double acceleration = 1.5 * gravity * sin(angle) + 3 * torque;
    env->state[SPEED] = clip(speed + acceleration * dt, max_speed);
    env->state[ANGLE] = angle + env->state[SPEED] * dt;
    return (Outcome){.reward = (float)-cost};
}

static void observe(const Env *env, void *obs) {
    float *values = obs;
    values[0] = (float)cos(env->state[ANGLE]);
    values[1] = (float)sin(env->state[ANGLE]);
    values[2] = (float)env->state[SPEED];
}

const EnvKind pendulum_env = {
    .name = "pendulum",
    .obs_size = 3,
    .action_size = 1,
    .max_steps = 200,
    .reset = reset,
    .advance = advance,
    .observe = observe,
};
