/* The comparison of `polc check`, for other commands. */
#ifndef POLC_CLI_CHECK_CHECK_H
#define POLC_CLI_CHECK_CHECK_H

#include "cli/session.h"

/* Whether an entry of the session's model agrees with the reference: on one batch, and down both
 * arms of each `if`. Prints nothing, leaves the model's state as it was, and frees its tensors. */
bool entry_passes_check(Session *session, int32_t entry);

#endif
