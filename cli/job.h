/* `polc run --mpi`: this process as one rank of a job. */
#ifndef POLC_CLI_JOB_H
#define POLC_CLI_JOB_H

#include "cli/session.h"

/* Sets the session's ranks and GPU, and makes its inputs and outputs this rank's own. */
void job_join(Session *session);
/* Only after success: a rank that exits without this makes the launcher end all the others. */
void job_leave(const Session *session);

#endif
