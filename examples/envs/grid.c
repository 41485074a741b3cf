/* Walk to a goal on a grid of 7 by 7 cells, at a cost of 1 a step. The action mask rules out the
 * moves that leave the grid: one of those ends the episode at a cost of 100. */
#include "examples/envs/env.h"

enum { X, Y, GOAL_X, GOAL_Y, VARIABLES };
enum { SIDE = 7, MOVES = 4 };

static const int step_x[MOVES] = {1, -1, 0, 0}, step_y[MOVES] = {0, 0, 1, -1};

static bool at_goal(const Env *env) {
    return env->state[X] == env->state[GOAL_X] && env->state[Y] == env->state[GOAL_Y];
}

static void reset(Env *env) {
    do {
        for (int i = 0; i < VARIABLES; i++)
            env->state[i] = (double)random_below(&env->random, SIDE);
    } while (at_goal(env));
}

static bool allows(const Env *env, int64_t move) {
    double x = env->state[X] + step_x[move], y = env->state[Y] + step_y[move];
    return x >= 0 && x < SIDE && y >= 0 && y < SIDE;
}

static Outcome advance(Env *env, const void *action) {
    int64_t move = *(const int64_t *)action;
    if (!allows(env, move))
        return (Outcome){.reward = -100, .terminated = true};
    env->state[X] += step_x[move];
    env->state[Y] += step_y[move];
    return (Outcome){.reward = -1, .terminated = at_goal(env)};
}

static void observe(const Env *env, void *obs) {
    for (int i = 0; i < VARIABLES; i++)
        ((float *)obs)[i] = (float)env->state[i];
}

const EnvKind grid_env = {
    .name = "grid",
    .obs_size = VARIABLES,
    .action_count = MOVES,
    .max_steps = 50,
    .reset = reset,
    .advance = advance,
    .observe = observe,
    .allows = allows,
};
