/* What polc needs of MPI. Each MPI has its own ABI, so bridge.c is compiled against one of them,
 * into a library that polc carries inside itself and loads only for --mpi. */
#ifndef POLC_CLI_MPI_BRIDGE_H
#define POLC_CLI_MPI_BRIDGE_H

#include "runtime/polc.h"

#include <stdbool.h>

/* The library exports one, as polc_mpi_bridge. */
typedef struct MpiBridge {
    /* `out_place` gets this rank's place among those on its machine. */
    bool (*join)(polc_collectives *out_ranks, int *out_place);
    int (*leave)(void);
} MpiBridge;

#endif
