/* Stands where compile.c does in polc-check, which runs on machines without LLVM or NVRTC. */
#include "cli/commands.h"

const char *back_end_names(void) {
    return "none (this program only runs, checks, times and explains artifacts)";
}

const char *compile_in_memory(Session *session) {
    fail_at(session->compiler, NULL,
            "polc-check cannot compile; give it an artifact that polc made");
}

void command_compile(Session *session) {
    compile_in_memory(session);
}
