/* polc explain MODEL.so */
#include "cli/commands.h"

void command_explain(Session *session) {
    session_open_artifact(session);
    const polc_info *info = session->artifact.info;
    if (session->options.json)
        puts(info->explain_json);
    else if (session->options.dot)
        fputs(info->explain_dot, stdout);
    else
        fputs(info->explain_text, stdout);
}
