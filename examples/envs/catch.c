/* A ball falls down a board of 6 by 6 cells, and a paddle on the last row moves left, stays or
 * moves right. Catching the ball gives 1, and missing it -1. An observation is the last four
 * frames. */
#include <math.h>
#include <string.h>

#include "examples/envs/env.h"

enum { BALL, PADDLE }; /* Columns. The paddle's earlier ones follow, one for each frame. */
enum { CELLS = 6, FRAMES = 4, LARGE = 84, SMALL = 36 };

static void reset(Env *env) {
    env->state[BALL] = (double)random_below(&env->random, CELLS);
    double paddle = (double)random_below(&env->random, CELLS);
    for (int age = 0; age < FRAMES; age++)
        env->state[PADDLE + age] = paddle;
}

static Outcome advance(Env *env, const void *action) {
    double *paddle = &env->state[PADDLE];
    memmove(paddle + 1, paddle, (FRAMES - 1) * sizeof *paddle);
    *paddle = fmax(0, fmin(CELLS - 1, *paddle + (double)(*(const int64_t *)action - 1)));
    if (env->steps + 1 < CELLS - 1)
        return (Outcome){0};
    return (Outcome){.reward = *paddle == env->state[BALL] ? 1 : -1, .terminated = true};
}

static void fill_cell(uint8_t *frame, int side, int row, int column) {
    int cell = side / CELLS;
    for (int y = row * cell; y < (row + 1) * cell; y++)
        memset(frame + y * side + column * cell, UINT8_MAX, (size_t)cell);
}

static void render(const Env *env, uint8_t *frames, int side) {
    memset(frames, 0, (size_t)env->kind->obs_size);
    for (int age = 0; age < FRAMES; age++) {
        uint8_t *frame = frames + (FRAMES - 1 - age) * side * side;
        fill_cell(frame, side, env->steps > age ? env->steps - age : 0, (int)env->state[BALL]);
        fill_cell(frame, side, CELLS - 1, (int)env->state[PADDLE + age]);
    }
}

static void observe_large(const Env *env, void *obs) {
    render(env, obs, LARGE);
}

static void observe_small(const Env *env, void *obs) {
    render(env, obs, SMALL);
}

const EnvKind catch_env = {
    .name = "catch",
    .obs_size = FRAMES * LARGE * LARGE,
    .pixels = true,
    .action_count = 3,
    .max_steps = CELLS,
    .reset = reset,
    .advance = advance,
    .observe = observe_large,
};

const EnvKind catch_small_env = {
    .name = "catch-small",
    .obs_size = FRAMES * SMALL * SMALL,
    .pixels = true,
    .action_count = 3,
    .max_steps = CELLS,
    .reset = reset,
    .advance = advance,
    .observe = observe_small,
};
