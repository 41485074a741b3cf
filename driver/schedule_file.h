/* A model's schedules as text: what `polc tune` writes and `--schedule FILE` reads. */
#ifndef POLC_DRIVER_SCHEDULE_FILE_H
#define POLC_DRIVER_SCHEDULE_FILE_H

#include "ir/plan/target.h"

typedef struct {
    Devices device;
    const Entry *entry;
    Schedule schedule;
} EntrySchedule;

typedef VEC(EntrySchedule) EntrySchedules;

/* The model that a file must be for. */
typedef struct {
    const Program *program;
    uint64_t signature;       /* Of its entries and its state. */
    const Target *cpu, *cuda; /* Either may be NULL. Its sections are then passed over. */
} ScheduleContext;

EntrySchedules parse_schedule_file(Compiler *c, const Source *source,
                                   const ScheduleContext *context);
void print_schedule_heading(Text *out, uint64_t signature);
void print_entry_schedule(Text *out, const EntrySchedule *schedule);

#endif
