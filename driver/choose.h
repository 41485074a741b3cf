/* The choice among schedules: the user's, or else the one whose plan the back end prices lowest. */
#ifndef POLC_DRIVER_CHOOSE_H
#define POLC_DRIVER_CHOOSE_H

#include "driver/schedule_file.h"
#include "passes/plan/planner.h"

typedef struct {
    const char *name;   /* Tries only candidates of this name, if a target has any. May be NULL. */
    const Source *file; /* Or NULL. */
    EntrySchedules entries; /* The file's, which take the place of any candidate. */
} ScheduleChoice;

/* `wanted` is NULL, "auto", the name of some target's candidate, or the path of a schedule file. */
ScheduleChoice schedule_choice(Compiler *c, const char *wanted, const ScheduleContext *context);
Plan *plan_program(Compiler *c, const PlanRequest *request, const ScheduleChoice *choice);

#endif
