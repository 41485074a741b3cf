/* Frozen with release 0.1: see test_compat.py. Usage: program CHECKPOINT ARTIFACT */
#include "model.h"

#include <stdlib.h>

static void require(polc_status status) {
    if (status.code != POLC_OK) {
        fprintf(stderr, "%s\n", status.message);
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    float obs[] = {0.1f, 0.2f, 0.3f, -0.4f, 0.5f, -0.6f}, target[] = {1, -1, 0.5f, 0}, loss;
    polc_model *learner, *collector;
    require(model_create(&(polc_options){.seed = 99, .threads = 1}, &learner));
    require(polc_load(learner, argv[1], 0));
    for (int step = 0; step < 2; step++) {
        require(model_update(learner, &(model_update_in){.obs = obs, .target = target},
                             &(model_update_out){.loss = &loss}));
        printf("%.6f\n", loss);
    }

    polc_artifact artifact;
    require(polc_open(argv[2], &artifact));
    require(polc_create(&artifact, NULL, &collector));
    require(polc_copy_state(collector, learner, "net"));
    float action[4];
    const polc_entry_info *act = artifact.info->entries[polc_find_entry(artifact.info, "act")];
    polc_tensor in = polc_host_tensor(act->inputs[0], obs);
    polc_tensor out = polc_host_tensor(act->outputs[0], action);
    in.shape = (const int64_t[]){1, 3};
    out.shape = (const int64_t[]){1, 2};
    require(polc_call(collector, "act", &in, 1, &out, 1));
    require(model_act(learner, &(model_act_in){.obs = obs + 3, .N = 1},
                      &(model_act_out){.action = action + 2}));
    for (int i = 0; i < 4; i++)
        printf("%.6f\n", action[i]);
    polc_destroy(collector);
    polc_close(&artifact);
    model_destroy(learner);
    return 0;
}
