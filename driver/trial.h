/* One entry under a schedule that `polc tune` wants to try. */
#ifndef POLC_DRIVER_TRIAL_H
#define POLC_DRIVER_TRIAL_H

#include "driver/model.h"

typedef struct {
    Plans plans; /* The other entries are empty, which makes it quick to build. */
    double modelled_us;
    uint64_t key; /* Equal for two schedules that give the same code. */
} Trial;

/* The model has one target. */
Trial plan_trial(Compiler *c, const Optimised *model, int entry, const Schedule *schedule);
/* Adds `init`, which only a trial that is run has a use for. */
CompiledModel build_trial(Compiler *c, const Optimised *model, const Trial *trial);

#endif
