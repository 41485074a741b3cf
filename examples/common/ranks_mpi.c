/* A rank that exits without leaving, as `fail` does, makes mpirun end the whole job. */
#include "examples/common/ranks.h"

#include "polc_mpi.h"

#include "examples/common/fail.h"

const polc_collectives *ranks_join(void) {
    static MPI_Comm world;
    static polc_collectives collectives;
    int threading;
    if (MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) != MPI_SUCCESS)
        fail("cannot start MPI");
    world = MPI_COMM_WORLD;
    collectives = polc_mpi_collectives(&world);
    return &collectives;
}

void ranks_leave(void) {
    MPI_Finalize();
}
