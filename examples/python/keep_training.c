/* Goes on with the step that jit_to_c.py saves, and writes the checkpoint back.
 *
 *     keep_training CHECKPOINT
 */
#include "learner.h"

enum { CELLS = 8, BATCH = LEARNER_STEP_IN_CELL_DIM0, STEPS = 3000 };

static int64_t draw_below(uint64_t *state, int64_t limit) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(*state >> 33) % limit;
}

static polc_status train(polc_model *model) {
    polc_status status = {POLC_OK};
    uint64_t random = 1;
    float loss = 0;
    for (int step = 0; step < STEPS && status.code == POLC_OK; step++) {
        int64_t cell[BATCH], action[BATCH], next_cell[BATCH];
        for (int i = 0; i < BATCH; i++) {
            cell[i] = draw_below(&random, CELLS - 1);
            action[i] = draw_below(&random, 2);
            next_cell[i] = action[i] ? cell[i] + 1 : cell[i] - (cell[i] > 0);
        }
        learner_step_in batch = {.cell = cell, .action = action, .next_cell = next_cell};
        status = learner_step(model, &batch, &(learner_step_out){.loss = &loss});
    }
    if (status.code == POLC_OK)
        printf("%d steps in C end with a loss of %.1e\n", STEPS, (double)loss);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: keep_training CHECKPOINT\n", stderr);
        return 2;
    }
    polc_model *model = NULL;
    polc_status status = learner_create(&(polc_options){.threads = 1}, &model);
    if (status.code == POLC_OK)
        status = polc_load(model, argv[1], 0);
    if (status.code == POLC_OK)
        status = train(model);
    if (status.code == POLC_OK)
        status = polc_save(model, argv[1]);
    polc_destroy(model);
    if (status.code != POLC_OK)
        fprintf(stderr, "keep_training: %s\n", status.message);
    return status.code == POLC_OK ? 0 : 1;
}
