/* Checks a plan by its own arithmetic, which shares nothing with the planner's. */
#ifndef POLC_IR_PLAN_VERIFY_VERIFY_H
#define POLC_IR_PLAN_VERIFY_VERIFY_H

#include "ir/plan/plan.h"

/* Fails, as polc's own fault, if an access leaves its buffer, two workers race, buffers that are
 * alive together overlap, or memory is read before it is written. `step` made the plan. */
void plan_verify(Compiler *c, const EntryPlan *plan, const char *step);

#endif
