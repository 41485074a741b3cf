#include "cli/mpi/bridge.h"

#include "runtime/polc_mpi.h"

static MPI_Comm const world = MPI_COMM_WORLD;

static bool join(polc_collectives *out_ranks, int *out_place) {
    int granted;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &granted) != MPI_SUCCESS)
        return false;
    *out_ranks = polc_mpi_collectives((MPI_Comm *)&world);
    MPI_Comm machine;
    MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, out_place);
    MPI_Comm_free(&machine);
    return true;
}

const MpiBridge polc_mpi_bridge = {join, MPI_Finalize};
