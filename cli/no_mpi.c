/* Stands where mpi.c does, in a program that is built without MPI. */
#include "cli/job.h"

void job_join(Session *session) {
    fail_at(session->compiler, NULL,
            "this program was built without MPI; install libopenmpi-dev and build polc again");
}

void job_leave(void) {
}
