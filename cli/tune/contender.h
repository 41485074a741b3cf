/* An entry, built under one schedule and loaded, so that it can be raced against another. */
#ifndef POLC_CLI_TUNE_CONTENDER_H
#define POLC_CLI_TUNE_CONTENDER_H

#include "cli/timing.h"
#include "driver/trial.h"

/* It has memory of its own, since a search goes through hundreds. */
typedef struct {
    Compiler compiler;
    Session session;
    const Optimised *model;
    int entry;
    Schedule schedule;
    Trial trial;
    Workload workload;
    int64_t calls_per_round;
} Contender;

/* Each of these three gives false if it fails, and leaves the reason in the contender's compiler.
 */
bool contender_plan(Contender *contender, const Session *parent, const Optimised *model, int entry,
                    const Schedule *schedule);
bool contender_build(Contender *contender);
/* Compares it with the reference, from fresh state. */
bool contender_check(Contender *contender);
/* It may be zeroed, or released already. */
void contender_release(Contender *contender);

typedef struct {
    double holder_us, challenger_us; /* Medians. */
    double ratio;                    /* The median of the rounds' ratios, challenger to holder. */
    bool is_won;                     /* By the challenger: clearly, and in nearly every round. */
} Race;

/* Both start from fresh state and take turns, so a slow spell of the machine hits both. A lost race
 * ends early. A failed call fails `c`. With no challenger, the holder is only timed. */
Race race(Compiler *c, Contender *holder, Contender *challenger);

#endif
