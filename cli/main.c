#include "cli/commands.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    int argc;
    char **argv;
    Session session;
} Invocation;

static bool wants_colour(int descriptor) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(descriptor) && !(refusal && refusal[0]) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static void dispatch(Session *session) {
    static void (*const commands[COMMAND_COUNT])(Session *) = {
        [COMPILE] = command_compile, [RUN] = command_run,   [CHECK] = command_check,
        [BENCH] = command_bench,     [TUNE] = command_tune, [EXPLAIN] = command_explain,
        [EXPORT] = command_export,
    };
    const Options *options = &session->options;
    if (options->help) {
        Text help = {session->compiler};
        print_help(&help, options->command);
        fputs(text_string(&help), stdout);
    } else if (options->version) {
        printf("polc %s\nback ends: %s\n", POLC_VERSION, back_end_names());
    } else {
        commands[options->command](session);
    }
}

static void work(Compiler *c, void *context) {
    Invocation *invocation = context;
    Session *session = &invocation->session;
    session->failure_code = EXIT_BAD_USAGE;
    options_parse(c, invocation->argc, invocation->argv, &session->options);
    session->failure_code = EXIT_BAD_INPUT;
    dispatch(session);
    if (fflush(stdout) != 0 || ferror(stdout))
        fail_at(c, NULL, "cannot write to the standard output: %s", strerror(errno));
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then reported like a full disk. */
    Compiler compiler;
    compiler_init(&compiler);
    compiler.colour = wants_colour(STDERR_FILENO);
    Invocation invocation = {argc, argv, {&compiler, .colour = wants_colour(STDOUT_FILENO)}};
    bool succeeded = compiler_try(&compiler, work, &invocation);
    if (!succeeded) {
        fflush(stdout);
        fputs(compiler.error, stderr);
    }
    session_release(&invocation.session);
    compiler_free(&compiler);
    return succeeded ? EXIT_SUCCESS : invocation.session.failure_code;
}
