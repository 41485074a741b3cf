/* Trains any on-policy model, loaded by path: collects a rollout, computes its advantages, and
 * learns from it for some epochs of shuffled batches.
 *
 * The model has `act`, which also gives `value`; `advantages`, whose inputs [T, ENVS] set the size
 * of a rollout; and `update`. An `update` with the input `is_init: bool[B, T]` is given sequences.
 * If there is an entry `observe`, it sees each whole rollout after the last epoch.
 *
 * Under mpirun, as on_policy_mpi, each rank has its own environments, a model compiled with
 * --data-parallel averages their gradients, and rank 0 reports. */
#include <inttypes.h>
#include <stdlib.h>

#include "examples/common/anneal.h"
#include "examples/common/collector.h"
#include "examples/common/fail.h"
#include "examples/common/progress.h"
#include "examples/common/ranks.h"

enum { ENV_STREAM, SHUFFLE_STREAM, STREAMS };

typedef struct {
    Settings settings;
    const char *model, *env;
    int64_t epochs;
    double lr, reward_scale;
    int64_t rank, rank_count;
} Config;

typedef struct {
    Collector collector;
    Entry look_ahead, advantages, update, observe;
    int64_t rollout_steps, env_count, batch_size;
    Sequence *sequences;
    int64_t sequence_count;
    Random random;
} Trainer;

static Random stream_of_rank(const Config *config, int stream) {
    return random_stream(config->settings.model.seed, (uint64_t)(config->rank * STREAMS + stream));
}

static void cut_into_sequences(Trainer *trainer, int64_t steps) {
    trainer->sequence_count = trainer->rollout_steps / steps * trainer->env_count;
    if (trainer->rollout_steps % steps != 0 || trainer->sequence_count % trainer->batch_size != 0)
        fail("a rollout of %" PRId64 " steps in %" PRId64 " environments does not divide into"
             " batches of %" PRId64 " by %" PRId64 " steps; set the model's sizes with -D",
             trainer->rollout_steps, trainer->env_count, trainer->batch_size, steps);
    trainer->sequences = allocate(trainer->sequence_count, sizeof *trainer->sequences);
    Sequence *next = trainer->sequences;
    for (int64_t step = 0; step < trainer->rollout_steps; step += steps)
        for (int64_t env = 0; env < trainer->env_count; env++)
            *next++ = (Sequence){step * trainer->env_count + env, steps};
}

static void trainer_open(Trainer *trainer, const Config *config, polc_model *model) {
    trainer->advantages = entry_open(model, "advantages");
    trainer->update = entry_open(model, "update");
    trainer->look_ahead = entry_open(model, "act");
    trainer->rollout_steps = entry_dimension(&trainer->advantages, "reward", 0);
    trainer->env_count = entry_dimension(&trainer->advantages, "reward", 1);
    trainer->batch_size = entry_dimension(&trainer->update, "obs", 0);
    trainer->random = stream_of_rank(config, SHUFFLE_STREAM);
    trainer->collector =
        collector_create(model, "act", env_named(config->env), trainer->env_count,
                         trainer->rollout_steps, stream_of_rank(config, ENV_STREAM));
    trainer->collector.reward_scale = (float)config->reward_scale;

    Table *table = &trainer->collector.table;
    const Column *value = table_column(table, "value");
    if (!value || value->row_bytes != sizeof(float))
        fail("act needs an output named value, with one f32 for each environment");
    table_add(table, "next_value", dtype_f32, 1);
    table_add(table, "advantage", dtype_f32, 1);
    table_add(table, "value_target", dtype_f32, 1);

    bool recurrent = entry_input_info(&trainer->update, "is_init");
    int64_t steps = recurrent ? entry_dimension(&trainer->update, "is_init", 1) : 1;
    cut_into_sequences(trainer, steps);
    table_check(table, &trainer->update, trainer->batch_size, steps);
    table_check(table, &trainer->advantages, trainer->rollout_steps, trainer->env_count);
    if (has_entry(model, "observe")) {
        trainer->observe = entry_open(model, "observe");
        table_check(table, &trainer->observe, table->rows, 1);
    }
}

static void trainer_close(Trainer *trainer) {
    if (trainer->observe.info)
        entry_close(&trainer->observe);
    entry_close(&trainer->look_ahead);
    entry_close(&trainer->update);
    entry_close(&trainer->advantages);
    collector_destroy(&trainer->collector);
    free(trainer->sequences);
}

/* The following row has the next value, unless the rollout ends or an episode ran out of time. */
static void find_next_values(Trainer *trainer, int64_t step) {
    const Table *table = &trainer->collector.table;
    int64_t first = step * trainer->env_count;
    const bool *done = table_at(table, "done", first);
    const bool *terminated = table_at(table, "terminated", first);
    bool cut_short = step == trainer->rollout_steps - 1;
    for (int64_t env = 0; env < trainer->env_count; env++)
        cut_short |= done[env] && !terminated[env];

    if (cut_short)
        collector_look_ahead(&trainer->collector, &trainer->look_ahead, step);
    const float *values = cut_short ? entry_output(&trainer->look_ahead, "value")
                                    : table_at(table, "value", first + trainer->env_count);
    memcpy(table_at(table, "next_value", first), values,
           (size_t)trainer->env_count * sizeof *values);
}

static void collect_rollout(Trainer *trainer) {
    Table *table = &trainer->collector.table;
    for (int64_t step = 0; step < trainer->rollout_steps; step++)
        collector_step(&trainer->collector, step);
    for (int64_t step = 0; step < trainer->rollout_steps; step++)
        find_next_values(trainer, step);
    table_feed(table, &trainer->advantages, 0, table->rows);
    entry_call(&trainer->advantages, trainer->rollout_steps);
    table_store(table, &trainer->advantages, 0, table->rows);
}

static void learn_epoch(Trainer *trainer) {
    Sequence *sequences = trainer->sequences;
    for (int64_t i = trainer->sequence_count - 1; i > 0; i--) {
        int64_t other = random_below(&trainer->random, i + 1);
        Sequence held = sequences[i];
        sequences[i] = sequences[other];
        sequences[other] = held;
    }
    for (int64_t i = 0; i < trainer->sequence_count; i += trainer->batch_size) {
        table_gather(&trainer->collector.table, &trainer->update, sequences + i,
                     trainer->env_count);
        entry_call(&trainer->update, trainer->batch_size);
    }
}

static void train(const Config *config, polc_model *model) {
    const Settings *settings = &config->settings;
    Trainer trainer = {0};
    trainer_open(&trainer, config, model);
    Table *table = &trainer.collector.table;
    Progress progress = config->rank == 0 ? progress_start(settings) : (Progress){0};

    for (int64_t step = 0; step < settings->steps;) {
        anneal(model, config->lr, step, settings->steps);
        collect_rollout(&trainer);
        for (int64_t epoch = 0; epoch < config->epochs; epoch++)
            learn_epoch(&trainer);
        if (trainer.observe.info) {
            table_feed(table, &trainer.observe, 0, table->rows);
            entry_call(&trainer.observe, table->rows);
        }
        step += table->rows * config->rank_count;
        if (config->rank == 0 && progress_due(&progress, step)) {
            double mean_return =
                evaluate(model, trainer.collector.kind, trainer.env_count, settings);
            progress_report(&progress, model, step, mean_return);
        }
    }
    progress_finish(&progress);
    trainer_close(&trainer);
}

int main(int argc, char **argv) {
    Config config = {.settings.steps = 200000, .epochs = 4, .reward_scale = 1, .rank_count = 1};
    const Option options[] = {
        {"--model", "the compiled model", .text = &config.model, .required = true},
        {"--env", "the environment", .text = &config.env, .required = true},
        {"--epochs", "passes over each rollout", .count = &config.epochs, .least = 1},
        {"--lr", "if positive, learning rates fall from this to zero", .number = &config.lr},
        {"--reward-scale", "multiplies the rewards learned from", .number = &config.reward_scale},
        {0},
    };
    parse_options(argc, argv, &config.settings, options);
    const polc_collectives *ranks = ranks_join();
    if (ranks) {
        config.settings.model.collectives = ranks;
        config.rank = ranks->rank;
        config.rank_count = ranks->rank_count;
    }

    polc_artifact artifact;
    polc_model *model = NULL;
    must(polc_open(config.model, &artifact));
    must(polc_create(&artifact, &config.settings.model, &model));
    if (config.settings.load)
        must(polc_load(model, config.settings.load, 0));
    train(&config, model);
    polc_destroy(model);
    polc_close(&artifact);
    ranks_leave();
    return 0;
}
