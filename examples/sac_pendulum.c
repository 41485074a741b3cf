/* SAC on Pendulum, through the typed header that polc generates. The model is built by
 *
 *     polc models/sac.ir -o sac.so -D OBS=3 -D ACT=1 -D H=64 -D B=128 -D LR=1e-3
 */
#include <stdlib.h>

#include "sac.h"

#include "examples/common/fail.h"
#include "examples/common/progress.h"
#include "examples/envs/env.h"

enum { OBS = 3, BATCH = 128, RANDOM_STEPS = 1000 };
enum { TRAINING_STREAM, EVALUATION_STREAM, SAMPLING_STREAM };

typedef struct {
    float obs[OBS], action, reward, next_obs[OBS];
    bool terminated;
} Transition;

static float act(polc_model *model, const float *obs) {
    float action;
    must(sac_act(model, &(sac_act_in){.obs = obs}, &(sac_act_out){.action = &action}));
    return action;
}

/* One call does it all: both losses, their gradients, three Adam steps and the target update. */
static void update(polc_model *model, const Transition *replay, int64_t size, Random *random) {
    float obs[BATCH * OBS], action[BATCH], reward[BATCH], next_obs[BATCH * OBS];
    bool terminated[BATCH];
    for (int i = 0; i < BATCH; i++) {
        const Transition *row = &replay[random_below(random, size)];
        memcpy(&obs[i * OBS], row->obs, sizeof row->obs);
        memcpy(&next_obs[i * OBS], row->next_obs, sizeof row->next_obs);
        action[i] = row->action;
        reward[i] = row->reward;
        terminated[i] = row->terminated;
    }
    sac_update_in batch = {.obs = obs,
                           .action = action,
                           .reward = reward,
                           .next_obs = next_obs,
                           .terminated = terminated};
    must(sac_update(model, &batch, &(sac_update_out){0}));
}

static double evaluate(polc_model *model, const Settings *settings) {
    Env env = env_create(&pendulum_env, random_stream(settings->model.seed, EVALUATION_STREAM));
    double total = 0;
    for (int64_t episode = 0; episode < settings->episodes; episode++) {
        float obs[OBS], action;
        do {
            env_observe(&env, obs);
            action = act(model, obs);
        } while (!env_step(&env, &action).done);
        total += env.episode_return;
        env_reset(&env);
    }
    return total / (double)settings->episodes;
}

static void train(polc_model *model, const Settings *settings) {
    Env env = env_create(&pendulum_env, random_stream(settings->model.seed, TRAINING_STREAM));
    Random random = random_stream(settings->model.seed, SAMPLING_STREAM);
    Transition *replay = allocate(settings->steps, sizeof *replay);
    Progress progress = progress_start(settings);

    for (int64_t step = 1; step <= settings->steps; step++) {
        Transition *row = &replay[step - 1];
        bool learning = step > RANDOM_STEPS;
        env_observe(&env, row->obs);
        row->action = learning ? act(model, row->obs) : (float)random_uniform(&random, -1, 1);
        Outcome outcome = env_step(&env, &row->action);
        env_observe(&env, row->next_obs);
        row->reward = outcome.reward;
        row->terminated = outcome.terminated;
        if (outcome.done)
            env_reset(&env);

        if (learning)
            update(model, replay, step, &random);
        if (progress_due(&progress, step))
            progress_report(&progress, model, step, evaluate(model, settings));
    }
    progress_finish(&progress);
    free(replay);
}

int main(int argc, char **argv) {
    Settings settings = {.steps = 20000, .save = "sac_pendulum.safetensors"};
    parse_options(argc, argv, &settings, NULL);

    polc_model *model = NULL;
    must(sac_create(&settings.model, &model));
    if (settings.load)
        must(polc_load(model, settings.load, 0));
    train(model, &settings);
    polc_destroy(model);
    return 0;
}
