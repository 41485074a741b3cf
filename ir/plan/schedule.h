/* The choices that the planner is given for one entry. schedule.def explains each. */
#ifndef POLC_IR_PLAN_SCHEDULE_H
#define POLC_IR_PLAN_SCHEDULE_H

#include "base/text.h"

#define UNLIMITED INT64_MAX

typedef enum { ON_CPU = 1, ON_CUDA = 2, ON_BOTH = ON_CPU | ON_CUDA } Devices;

typedef struct {
    const char *name;
#define NUMBER(field, ...) int64_t field;
#define FLAG(field, ...) int64_t field;
#include "ir/plan/schedule.def"
#undef NUMBER
#undef FLAG
} Schedule;

typedef struct {
    const char *name;
    size_t offset;
    Devices devices;
    int64_t least, most;
    bool is_flag;
} ScheduleField;

/* The last one has no name. */
extern const ScheduleField schedule_fields[];

int64_t schedule_get(const Schedule *schedule, const ScheduleField *field);
void schedule_set(Schedule *schedule, const ScheduleField *field, int64_t value);
/* A number, "unlimited", "true" or "false". */
const char *schedule_value_text(Compiler *c, const ScheduleField *field, int64_t value);

/* A line `field = value` for each field that the device has. */
void schedule_print(Text *out, const Schedule *schedule, Devices device);
/* Takes the two sides of such a line, and fails at `span` if they are not good. */
void schedule_parse_field(Compiler *c, Schedule *schedule, Devices device, const char *name,
                          const char *value, const Span *span);

#endif
