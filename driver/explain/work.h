/* Which part of a training step some kernels belong to. */
#ifndef POLC_DRIVER_EXPLAIN_WORK_H
#define POLC_DRIVER_EXPLAIN_WORK_H

#include "driver/explain/summary.h"

/* Such as "forward actor, q; backward q; optimizer opt". It is empty for mere repacking. */
const char *work_label(Compiler *c, const Kernel *const *kernels, int count);
const char *stage_work(Compiler *c, const Stage *stage);

#endif
