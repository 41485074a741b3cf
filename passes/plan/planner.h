/* From optimised graphs to a plan for one target. */
#ifndef POLC_PASSES_PLAN_PLANNER_H
#define POLC_PASSES_PLAN_PLANNER_H

#include "ir/plan/target.h"

/* A plan with room for each entry, and none planned yet. */
Plan *plan_new(Compiler *c, const Program *program);
/* Leaves the entry as it is, so a back end can try several targets and keep the best result. */
EntryPlan plan_entry(Compiler *c, Plan *plan, const Entry *entry, const Target *target);
/* Plans every entry, and `init`. */
Plan *plan_program(Compiler *c, const Program *program, const Target *target);

#endif
