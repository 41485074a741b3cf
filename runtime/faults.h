/* Turns what went wrong in a call into a status that names the source line. */
#ifndef POLC_RUNTIME_FAULTS_H
#define POLC_RUNTIME_FAULTS_H

#include "runtime/device.h"

/* Before a call: the host inputs that it is sure to use as indices must be in range. */
bool check_index_inputs(const Artifact *artifact, const DeviceCall *call, polc_status *status);
/* After it. The bounds among the words are 0 if the faults are those of several calls. */
bool check_faults(const Artifact *artifact, const int64_t *words, polc_status *status);

#endif
