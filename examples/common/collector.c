#include "examples/common/collector.h"

#include <stdlib.h>

#include "examples/common/fail.h"

enum { MAX_NAME = 200 };
static const uint64_t evaluation_stream = UINT64_MAX;

typedef struct {
    char text[MAX_NAME];
} Name;

static Name next_name(const char *name) {
    Name next;
    snprintf(next.text, sizeof next.text, "next_%s", name);
    return next;
}

static void add_env_columns(Table *table, const EnvKind *kind) {
    polc_dtype obs_dtype = kind->pixels ? dtype_u8 : dtype_f32;
    table_add(table, "obs", obs_dtype, kind->obs_size);
    table_add(table, "next_obs", obs_dtype, kind->obs_size);
    if (kind->action_count) {
        table_add(table, "action", dtype_i64, 1);
        table_add(table, "action_mask", dtype_bool, kind->action_count);
    } else {
        table_add(table, "action", dtype_f32, kind->action_size);
    }
    table_add(table, "reward", dtype_f32, 1);
    table_add(table, "is_init", dtype_bool, 1);
    table_add(table, "terminated", dtype_bool, 1);
    table_add(table, "done", dtype_bool, 1);
}

static int64_t row_elements(const polc_tensor_info *tensor) {
    return tensor->bytes * 8 / tensor->dtype.bits / (tensor->ndim ? tensor->shape[0] : 1);
}

static void add_policy_columns(Table *table, const Entry *policy) {
    if (!entry_output_info(policy, "action"))
        fail("%s needs an output named action", policy->info->name);
    for (int32_t i = 0; i < policy->info->output_count; i++) {
        const polc_tensor_info *output = policy->info->outputs[i];
        if (!table_column(table, output->name))
            table_add(table, output->name, output->dtype, row_elements(output));
    }
    for (int32_t i = 0; i < policy->info->input_count; i++) {
        const char *name = policy->info->inputs[i]->name;
        const polc_tensor_info *next = entry_output_info(policy, next_name(name).text);
        if (next && !table_column(table, name))
            table_add(table, name, next->dtype, row_elements(next))->is_memory = true;
    }
}

Collector collector_create(polc_model *model, const char *policy, const EnvKind *kind,
                           int64_t env_count, int64_t steps, Random random) {
    Collector collector = {kind,
                           entry_open(model, policy),
                           {.rows = steps * env_count},
                           .env_count = env_count,
                           .reward_scale = 1};
    add_env_columns(&collector.table, kind);
    add_policy_columns(&collector.table, &collector.policy);
    table_check(&collector.table, &collector.policy, env_count, 1);
    collector.returns = allocate(env_count, sizeof *collector.returns);
    collector.envs = allocate(env_count, sizeof *collector.envs);
    for (int64_t i = 0; i < env_count; i++)
        collector.envs[i] = env_create(kind, (Random){random_bits(&random)});
    return collector;
}

void collector_destroy(Collector *collector) {
    entry_close(&collector->policy);
    table_free(&collector->table);
    free(collector->envs);
    free(collector->returns);
}

static void record_start(Table *table, int64_t row, const Env *env) {
    env_observe(env, table_at(table, "obs", row));
    *(bool *)table_at(table, "is_init", row) = env->steps == 0;
    if (env->kind->action_count) {
        bool *allowed = table_at(table, "action_mask", row);
        for (int action = 0; action < env->kind->action_count; action++)
            allowed[action] = !env->kind->allows || env->kind->allows(env, action);
    }
}

/* The policy's outputs still hold the state that its last step left. */
static void carry_memory(Collector *collector, const Column *column, int64_t first) {
    const char *carried = entry_output(&collector->policy, next_name(column->name).text);
    for (int64_t i = 0; i < collector->env_count; i++) {
        char *memory = column->data + (first + i) * column->row_bytes;
        if (collector->envs[i].steps == 0)
            memset(memory, 0, (size_t)column->row_bytes);
        else
            memcpy(memory, carried + i * column->row_bytes, (size_t)column->row_bytes);
    }
}

static void advance(Collector *collector, int64_t row, int64_t index) {
    Table *table = &collector->table;
    Env *env = &collector->envs[index];
    Outcome outcome = env_step(env, table_at(table, "action", row));
    env_observe(env, table_at(table, "next_obs", row));
    *(float *)table_at(table, "reward", row) = collector->reward_scale * outcome.reward;
    *(bool *)table_at(table, "terminated", row) = outcome.terminated;
    *(bool *)table_at(table, "done", row) = outcome.done;
    if (outcome.done) {
        collector->returns[index] = env->episode_return;
        env_reset(env);
    }
}

void collector_step(Collector *collector, int64_t step) {
    Table *table = &collector->table;
    int64_t count = collector->env_count, first = step * count;
    for (int64_t i = 0; i < count; i++)
        record_start(table, first + i, &collector->envs[i]);
    for (int i = 0; i < table->column_count; i++)
        if (table->columns[i].is_memory)
            carry_memory(collector, &table->columns[i], first);

    float *epsilon = entry_input(&collector->policy, "epsilon");
    if (epsilon)
        *epsilon = collector->epsilon;
    table_feed(table, &collector->policy, first, count);
    entry_call(&collector->policy, count);
    table_store(table, &collector->policy, first, count);

    for (int64_t i = 0; i < count; i++)
        advance(collector, first + i, i);
}

void collector_look_ahead(const Collector *collector, Entry *policy, int64_t step) {
    const Table *table = &collector->table;
    int64_t count = collector->env_count, first = step * count;
    table_feed(table, policy, first, count);
    for (int32_t i = 0; i < policy->info->input_count; i++) {
        const Column *next = table_column(table, next_name(policy->info->inputs[i]->name).text);
        if (next)
            memcpy(policy->inputs[i], table_at(table, next->name, first),
                   (size_t)(count * next->row_bytes));
    }
    bool *is_init = entry_input(policy, "is_init");
    if (is_init)
        memset(is_init, false, (size_t)count);
    entry_call(policy, count);
}

double evaluate(polc_model *model, const EnvKind *kind, int64_t env_count,
                const Settings *settings) {
    const char *policy = has_entry(model, "exploit") ? "exploit" : "act";
    Random random = random_stream(settings->model.seed, evaluation_stream);
    Collector collector = collector_create(model, policy, kind, env_count, 1, random);
    const bool *done = table_at(&collector.table, "done", 0);

    /* Each environment has its share of the episodes. The first to end would be the short ones. */
    int64_t *share = allocate(env_count, sizeof *share);
    for (int64_t episode = 0; episode < settings->episodes; episode++)
        share[episode % env_count]++;
    double total = 0;
    for (int64_t left = settings->episodes; left > 0;) {
        collector_step(&collector, 0);
        for (int64_t i = 0; i < env_count; i++) {
            if (done[i] && share[i] > 0) {
                total += collector.returns[i];
                share[i]--;
                left--;
            }
        }
    }
    free(share);
    collector_destroy(&collector);
    return total / (double)settings->episodes;
}
