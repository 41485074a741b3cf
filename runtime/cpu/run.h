/* Takes one member through an entry's stages. */
#ifndef POLC_RUNTIME_CPU_RUN_H
#define POLC_RUNTIME_CPU_RUN_H

#include "runtime/cpu/processor.h"
#include "runtime/cpu/sharing.h"
#include "runtime/device.h"

typedef struct {
    const DeviceSetup *setup;
    int32_t member;
    CpuFrame *frame;
    char *local;    /* This thread's own. */
    bool is_caller; /* This thread made the call. */
    FloatMode callers_mode;
    Pool *pool; /* Whose frame is `frame`. */
    const StageSharing *sharing;
    double fraction; /* Of the work at the limits of the bounds. 0 keeps it all on this thread. */
    double *stage_seconds;
    polc_status *status;
} Run;

/* Fails if a collective does, or if the call is cancelled. */
bool run_stages(const Run *run, CpuStages stages);
/* Shows what the member has printed, and the progress if that is due and this thread made the call.
 * Without a frame, only the latter. */
void run_report(const Run *run);

#endif
