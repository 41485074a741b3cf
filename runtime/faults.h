/* Turns what went wrong in a call into a status that names the source line. */
#ifndef POLC_RUNTIME_FAULTS_H
#define POLC_RUNTIME_FAULTS_H

#include "runtime/device.h"

/* Before a call: the host inputs that it is sure to use as indices must be in range. */
bool check_index_inputs(const Artifact *artifact, const DeviceCall *call, polc_status *status);
/* After it. The bounds are NULL if they are not known, as for the faults of several calls. */
bool check_member_faults(const Artifact *artifact, const Faults *faults, const int64_t *bounds,
                         polc_status *status);
/* Of all members. It names the first, but puts an error before a call that the guard skipped. */
bool check_faults(const Artifact *artifact, const Faults *faults, const int64_t *bounds,
                  polc_status *status);

#endif
