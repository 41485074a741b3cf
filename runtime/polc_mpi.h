/* The collectives of an MPI communicator, for a model compiled with --data-parallel. Only the
 * trainer that includes this links MPI; the artifact never does.
 *
 *     MPI_Comm world = MPI_COMM_WORLD;
 *     polc_collectives ranks = polc_mpi_collectives(&world);
 *     ppo_create(&(polc_options){.seed = 1, .collectives = &ranks}, &model);
 */
#ifndef POLC_MPI_H
#define POLC_MPI_H

#include "polc.h"

#include <mpi.h>

/* MPI counts in int, so longer arrays go in pieces. */
#ifndef POLC_MPI_PIECE
#define POLC_MPI_PIECE (1 << 30)
#endif

static inline int polc_mpi_piece(int64_t remaining) {
    return remaining < POLC_MPI_PIECE ? (int)remaining : POLC_MPI_PIECE;
}

/* MPI requires that every rank receives the same result. */
static inline int polc_mpi_all_reduce(void *communicator, float *values, int64_t count) {
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < count && error == MPI_SUCCESS; done += POLC_MPI_PIECE)
        error = MPI_Allreduce(MPI_IN_PLACE, values + done, polc_mpi_piece(count - done), MPI_FLOAT,
                              MPI_SUM, *(MPI_Comm *)communicator);
    return error;
}

static inline int polc_mpi_broadcast(void *communicator, void *bytes, int64_t size, int32_t root) {
    int error = MPI_SUCCESS;
    for (int64_t done = 0; done < size && error == MPI_SUCCESS; done += POLC_MPI_PIECE)
        error = MPI_Bcast((char *)bytes + done, polc_mpi_piece(size - done), MPI_BYTE, root,
                          *(MPI_Comm *)communicator);
    return error;
}

/* `*communicator` must outlive the models that use it. MPI is called only on the thread that calls
 * the model, so MPI_THREAD_FUNNELED is enough. */
static inline polc_collectives polc_mpi_collectives(MPI_Comm *communicator) {
    int rank = 0, rank_count = 0;
    MPI_Comm_rank(*communicator, &rank);
    MPI_Comm_size(*communicator, &rank_count);
    polc_collectives collectives = {rank, rank_count, communicator, polc_mpi_all_reduce,
                                    polc_mpi_broadcast};
    return collectives;
}

#endif
