/* The processes that train together. A trainer links ranks_alone.c or ranks_mpi.c. */
#ifndef EXAMPLES_COMMON_RANKS_H
#define EXAMPLES_COMMON_RANKS_H

#include "polc.h"

/* What a model's options need, or NULL for a process that trains alone. */
const polc_collectives *ranks_join(void);

/* Call it once the model is destroyed. */
void ranks_leave(void);

#endif
