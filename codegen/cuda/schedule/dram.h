/* The cost model's term for traffic that L2 cannot hold.
 *
 * Calls and loops go over the same memory again and again. What one turn touches is its working
 * set, and the size of that decides how much of it the next turn still finds in L2. */
#ifndef POLC_CODEGEN_CUDA_SCHEDULE_DRAM_H
#define POLC_CODEGEN_CUDA_SCHEDULE_DRAM_H

#include "ir/plan/plan.h"

/* The share of bytes that miss L2 in one run of `stages`, which lie within `depth` loops. */
double miss_rate(Compiler *c, const EntryPlan *plan, const Stages *stages, int depth);
/* The time that DRAM needs for one run of a stage of tasks among them. */
double dram_cycles(Compiler *c, const EntryPlan *plan, const Stage *stage, int depth,
                   double misses);

#endif
