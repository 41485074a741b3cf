/* The commands. Each prints its result, or fails. */
#ifndef POLC_CLI_COMMANDS_H
#define POLC_CLI_COMMANDS_H

#include "cli/session.h"
#include "driver/compile.h"

void command_run(Session *session);
void command_check(Session *session);
void command_bench(Session *session);
void command_tune(Session *session);
void command_explain(Session *session);
void command_export(Session *session);
void command_compile(Session *session);

CompileOptions compile_options(Compiler *c, const Options *options);
/* Compiles the command line's source, and gives a path that lasts as long as the session. */
const char *compile_in_memory(Session *session);
const char *back_end_names(void);

#endif
