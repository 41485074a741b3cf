/* One rank of test_ranks.py's guarded model. Only rank 1 is given a NaN, and only once.
 * With a second argument, rank 1 then leaves, and rank 0 goes on alone. */
#define POLC_MPI_PIECE 16 /* So that arrays go in several pieces. */
#include "polc_mpi.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>

enum { ROWS = 8, INPUTS = 3, OUTPUTS = 2 };

static void expect(bool holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "expected %s\n", what);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static float first_bias(polc_model *model) {
    const polc_info *info = polc_model_info(model);
    int32_t index = polc_find_tensor(info->states, info->state_count, "net.2.bias");
    float bias[OUTPUTS] = {0};
    polc_named_tensor named = {"net.2.bias", polc_host_tensor(info->states[index], bias)};
    expect(polc_read_state(model, &named, 1).code == POLC_OK, "to read the bias");
    return bias[0];
}

static polc_code update(polc_model *model, float first_input) {
    float x[ROWS * INPUTS] = {first_input}, y[ROWS * OUTPUTS] = {1};
    return polc_call_dense(model, 0, (const void *[]){x, y}, NULL, NULL).code;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    polc_collectives ranks = polc_mpi_collectives(&world);
    polc_options options = {.device_id = ranks.rank, .threads = 1, .collectives = &ranks};
    polc_artifact artifact;
    polc_model *model = NULL;
    if (argc < 2 || polc_open(argv[1], &artifact).code != POLC_OK ||
        polc_create(&artifact, &options, &model).code != POLC_OK)
        return EXIT_FAILURE;

    float before = first_bias(model);
    expect(update(model, ranks.rank == 1 ? NAN : 1) == POLC_NOT_FINITE, "the guard's status");
    expect(first_bias(model) == before, "no change");
    expect(update(model, (float)ranks.rank) == POLC_OK, "an update");
    float after = first_bias(model), on_rank_0 = after;
    MPI_Bcast(&on_rank_0, 1, MPI_FLOAT, 0, world);
    expect(after != before && after == on_rank_0, "one new value on all ranks");
    printf("rank %d: skipped, then trained\n", ranks.rank);
    if (argc > 2 && ranks.rank == 0) {
        for (int call = 0; call < 2; call++)
            expect(update(model, 1) == POLC_COLLECTIVE_FAILED, "an error, and not a hang");
        printf("rank 0: gave up\n");
    }

    polc_destroy(model);
    polc_close(&artifact);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
