/* Steps environments with a model's policy, and records what happens in a table of its own.
 *
 * The policy may take `obs`, `action_mask`, `is_init` and `epsilon`, and gives `action`. Any other
 * output becomes a column too. An input X with an output next_X is recurrent state: it is carried
 * from step to step, and is zero at the start of an episode. */
#ifndef EXAMPLES_COMMON_COLLECTOR_H
#define EXAMPLES_COMMON_COLLECTOR_H

#include "examples/common/options.h"
#include "examples/common/table.h"
#include "examples/envs/env.h"

typedef struct {
    const EnvKind *kind;
    Entry policy;
    Table table;
    Env *envs;
    int64_t env_count;
    double *returns; /* Of the episode that each environment finished last. */
    float epsilon, reward_scale;
} Collector;

/* The table has room for `steps` steps of each environment: step t starts at row t * env_count. */
Collector collector_create(polc_model *model, const char *policy, const EnvKind *kind,
                           int64_t env_count, int64_t steps, Random random);
void collector_destroy(Collector *collector);

/* Takes one step in each environment, records it as `step`, and resets those that are done. */
void collector_step(Collector *collector, int64_t step);

/* Calls `policy`, a second opening of the collector's entry, on what followed `step` before any
 * reset. The results stay in its outputs. */
void collector_look_ahead(const Collector *collector, Entry *policy, int64_t step);

/* The mean return of `exploit`, or of `act` with epsilon 0 in a model without one. Every call meets
 * the same starting states. */
double evaluate(polc_model *model, const EnvKind *kind, int64_t env_count,
                const Settings *settings);

#endif
