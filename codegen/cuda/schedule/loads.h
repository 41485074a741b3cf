/* When a kernel's loads are issued. NVRTC cannot tell two buffers apart, so it would make each load
 * wait behind the stores before it, and a thread would meet memory's latency again and again. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_LOADS_H
#define POLC_CODEGEN_CUDA_SCHEDULE_LOADS_H

#include "ir/plan/plan.h"

typedef enum {
    LOAD_IN_PLACE, /* Also said of what is not a load. */
    LOAD_EARLY,    /* Before the body runs at any point of a batch. */
    LOAD_ONCE,     /* At the kernel's start, since every point loads the same element. */
} LoadTime;

/* If `across_steps`, a batch holds steps of a loop at one point; otherwise it holds points. */
LoadTime load_time(const Kernel *kernel, int position, bool across_steps);
int count_early_loads(const Kernel *kernel, bool across_steps);

/* The loop's one kernel, if a thread can take a point of it through every step with no barrier. */
const Kernel *private_loop_kernel(const Step *step);

#endif
