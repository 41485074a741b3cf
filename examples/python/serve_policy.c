/* Serves the policy that sb3_to_c.py exports: a line of observations in, an action out.
 *
 *     serve_policy WEIGHTS
 */
#include "policy.h"

#include <inttypes.h>
#include <stdlib.h>

enum { OBSERVATIONS = 4, LONGEST_LINE = 1024 };

static bool parse_observation(const char *line, float *obs) {
    for (int i = 0; i < OBSERVATIONS; i++) {
        char *end;
        obs[i] = strtof(line, &end);
        if (end == line)
            return false;
        line = end;
    }
    return true;
}

static polc_status serve(polc_model *model) {
    polc_status status = {POLC_OK};
    char line[LONGEST_LINE];
    while (status.code == POLC_OK && fgets(line, sizeof line, stdin)) {
        float obs[OBSERVATIONS];
        int64_t action;
        if (!parse_observation(line, obs))
            return polc_make_status(POLC_INVALID_ARGUMENT, "too few numbers in: ", line);
        status = policy_forward(model, &(policy_forward_in){.obs = obs},
                                &(policy_forward_out){.action = &action});
        if (status.code == POLC_OK)
            printf("%" PRId64 "\n", action);
        fflush(stdout);
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: serve_policy WEIGHTS\n", stderr);
        return 2;
    }
    polc_model *model = NULL;
    polc_status status = policy_create(&(polc_options){.threads = 1}, &model);
    if (status.code == POLC_OK)
        status = polc_load(model, argv[1], 0);
    if (status.code == POLC_OK)
        status = serve(model);
    polc_destroy(model);
    if (status.code != POLC_OK)
        fprintf(stderr, "serve_policy: %s\n", status.message);
    return status.code == POLC_OK ? 0 : 1;
}
