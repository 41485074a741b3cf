/* From an optimised graph to a plan: a function of the graph, a target and a schedule alone. */
#ifndef POLC_PASSES_PLAN_PLANNER_H
#define POLC_PASSES_PLAN_PLANNER_H

#include "ir/plan/target.h"

typedef struct {
    const Program *program;
    const Constants *constants;
    const Target *target;
    bool verify;            /* After each step. */
    const char *stop_after; /* The name of a step, or NULL for all of them. */
} PlanRequest;

/* Changes nothing that it is given, so any number of schedules can be tried. */
EntryPlan plan_entry(Compiler *c, const PlanRequest *request, const Entry *entry,
                     const Schedule *schedule);
/* The names of the steps, in order. NULL past the last. */
const char *plan_step(int index);

#endif
