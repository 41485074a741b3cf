/* Trains any off-policy model, loaded by path, online or from a data set.
 *
 * The model has `act`, and either `update`, which is given batches from this trainer's table, or
 * `remember` and `replay`, which keep the rows in the model. An `update` with the input
 * `mask: bool[B, T]` is given padded segments of episodes. */
#include <math.h>
#include <stdlib.h>

#include "examples/common/anneal.h"
#include "examples/common/collector.h"
#include "examples/common/dataset.h"
#include "examples/common/fail.h"
#include "examples/common/progress.h"

enum { ENV_STREAM, SAMPLING_STREAM };

typedef struct {
    Settings settings;
    const char *model, *env, *data, *record;
    int64_t warmup, update_every;
    double final_epsilon, exploration, reward_scale, lr;
} Config;

typedef struct {
    Table *table;
    bool rows_in_model;
    Entry update, remember;
    Random random;
    Sequence *segments, *batch;
    int64_t segment_count, segment_steps, batch_size;
} Learner;

static Learner learner_create(polc_model *model, Table *table, Random random) {
    Learner learner = {table, has_entry(model, "replay"), .random = random};
    if (learner.rows_in_model) {
        learner.update = entry_open(model, "replay");
        learner.remember = entry_open(model, "remember");
        table_check(table, &learner.remember, 1, 1);
        if (learner.update.info->input_count > 0)
            fail("replay must take no inputs");
        return learner;
    }
    learner.update = entry_open(model, "update");
    bool padded = entry_input_info(&learner.update, "mask");
    learner.batch_size = entry_dimension(&learner.update, "obs", 0);
    learner.segment_steps = padded ? entry_dimension(&learner.update, "mask", 1) : 1;
    memset(table_add(table, "mask", dtype_bool, 1)->data, true, (size_t)table->rows);
    table_check(table, &learner.update, learner.batch_size, learner.segment_steps);
    learner.segments = allocate(table->rows, sizeof *learner.segments);
    learner.batch = allocate(learner.batch_size, sizeof *learner.batch);
    return learner;
}

static void learner_destroy(Learner *learner) {
    entry_close(&learner->update);
    if (learner->rows_in_model)
        entry_close(&learner->remember);
    free(learner->segments);
    free(learner->batch);
}

/* Rows must come in order. */
static void learner_add(Learner *learner, int64_t row) {
    if (learner->rows_in_model) {
        table_feed(learner->table, &learner->remember, row, 1);
        entry_call(&learner->remember, 1);
        return;
    }
    bool starts_segment =
        row == 0 || *(const bool *)table_at(learner->table, "is_init", row) ||
        learner->segments[learner->segment_count - 1].steps == learner->segment_steps;
    if (starts_segment)
        learner->segments[learner->segment_count++].first = row;
    learner->segments[learner->segment_count - 1].steps++;
}

static void learner_update(Learner *learner) {
    for (int64_t i = 0; i < learner->batch_size; i++)
        learner->batch[i] =
            learner->segments[random_below(&learner->random, learner->segment_count)];
    table_gather(learner->table, &learner->update, learner->batch, 1);
    entry_call(&learner->update, learner->batch_size);
}

static float epsilon_at(const Config *config, int64_t step) {
    double decay_steps = fmax(1, config->exploration * (double)config->settings.steps);
    return (float)fmax(config->final_epsilon, 1 - (double)step / decay_steps);
}

static void load_data(const Config *config, const EnvKind *kind, Learner *learner) {
    dataset_read(config->data, kind, learner->table);
    float *reward = table_at(learner->table, "reward", 0);
    for (int64_t row = 0; row < learner->table->rows; row++) {
        reward[row] *= (float)config->reward_scale;
        learner_add(learner, row);
    }
}

static void train(const Config *config, polc_model *model, const EnvKind *kind) {
    const Settings *settings = &config->settings;
    int64_t rows = config->data ? dataset_rows(config->data, kind) : settings->steps;
    Random env_random = random_stream(settings->model.seed, ENV_STREAM);
    Collector collector = collector_create(model, "act", kind, 1, rows, env_random);
    collector.reward_scale = (float)config->reward_scale;
    Random sampling_random = random_stream(settings->model.seed, SAMPLING_STREAM);
    Learner learner = learner_create(model, &collector.table, sampling_random);
    if (config->data)
        load_data(config, kind, &learner);

    Progress progress = progress_start(settings);
    for (int64_t step = 1; step <= settings->steps; step++) {
        if (!config->data) {
            collector.epsilon = epsilon_at(config, step);
            collector_step(&collector, step - 1);
            learner_add(&learner, step - 1);
        }
        if (config->data || (step > config->warmup && step % config->update_every == 0)) {
            anneal(model, config->lr, step - 1, settings->steps);
            learner_update(&learner);
        }
        if (progress_due(&progress, step))
            progress_report(&progress, model, step, evaluate(model, kind, 1, settings));
    }
    progress_finish(&progress);
    learner_destroy(&learner);
    collector_destroy(&collector);
}

static void record(const Config *config, polc_model *model, const EnvKind *kind) {
    int64_t steps = config->settings.steps;
    Random random = random_stream(config->settings.model.seed, ENV_STREAM);
    Collector collector = collector_create(model, "act", kind, 1, steps, random);
    collector.epsilon = (float)config->final_epsilon;
    for (int64_t step = 0; step < steps; step++)
        collector_step(&collector, step);
    dataset_write(config->record, kind, &collector.table);
    printf("data set: %s\n", config->record);
    collector_destroy(&collector);
}

int main(int argc, char **argv) {
    Config config = {.settings.steps = 20000,
                     .warmup = 1000,
                     .update_every = 1,
                     .final_epsilon = 0.05,
                     .exploration = 0.3,
                     .reward_scale = 1};
    const Option options[] = {
        {"--model", "the compiled model", .text = &config.model, .required = true},
        {"--env", "the environment", .text = &config.env, .required = true},
        {"--lr", "if positive, learning rates fall from this to zero", .number = &config.lr},
        {"--warmup", "steps before the first update", .count = &config.warmup},
        {"--update-every", "steps between updates", .count = &config.update_every, .least = 1},
        {"--epsilon", "the final rate of random actions", .number = &config.final_epsilon},
        {"--exploration", "the part of the run over which it falls", .number = &config.exploration},
        {"--reward-scale", "multiplies the rewards learned from", .number = &config.reward_scale},
        {"--record", "learn nothing, and write a data set here", .text = &config.record},
        {"--data", "learn from this data set alone; a step is an update", .text = &config.data},
        {0},
    };
    parse_options(argc, argv, &config.settings, options);
    const EnvKind *kind = env_named(config.env);

    polc_artifact artifact;
    polc_model *model = NULL;
    must(polc_open(config.model, &artifact));
    must(polc_create(&artifact, &config.settings.model, &model));
    if (config.settings.load)
        must(polc_load(model, config.settings.load, 0));
    if (config.record)
        record(&config, model, kind);
    else
        train(&config, model, kind);
    polc_destroy(model);
    polc_close(&artifact);
    return 0;
}
