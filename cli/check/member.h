/* One member of a population, seen as a single model, while the others run beside it. */
#ifndef POLC_CLI_CHECK_MEMBER_H
#define POLC_CLI_CHECK_MEMBER_H

#include "cli/session.h"

/* A session whose model is that member, or the same model if it is single. It needs only
 * session_release_memory. */
Session member_session(const Session *session, int32_t member);

#endif
