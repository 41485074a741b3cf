/* The eager reference as a device behind the C API, so that it checks arguments, loads and saves
 * exactly as an artifact does. Like one, it keeps its state in float32 between calls. */
#ifndef POLC_CLI_EAGER_H
#define POLC_CLI_EAGER_H

#include "cli/session.h"

/* Makes the command line's source the session's artifact. Unless --no-trace is given, the first
 * value that stops being finite, in float64 or only in float32, is reported on stderr. */
void eager_open(Session *session);
/* The same for a program that is already elaborated. */
void eager_open_program(Session *session, Program *program);

#endif
