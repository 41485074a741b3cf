/* The command line, parsed. */
#ifndef POLC_CLI_OPTIONS_H
#define POLC_CLI_OPTIONS_H

#include "base/text.h"
#include "frontend/frontend.h"

typedef enum { COMPILE, RUN, CHECK, BENCH, TUNE, EXPLAIN, EXPORT, COMMAND_COUNT } Command;

/* An option that was not given is zero. A choice is 1 more than its place among the option's. */
typedef struct {
    Command command;
    const char *model, *entry;
    bool help, version;

    const char *output, *depfile, *name, *emit, *cpu, *arch, *schedule;
    VEC(Define) defines;
    int target, matmul;
    bool data_parallel, guard;
    int64_t population;

    int device; /* POLC_CPU or POLC_CUDA. */
    int64_t threads, repeat, steps, milliseconds, seconds;
    uint64_t seed;
    const char *load, *save, *inputs, *outputs;
    bool partial, no_graph, no_trace, mpi, dot, json;
} Options;

/* Fails on bad usage. */
void options_parse(Compiler *c, int argc, char **argv, Options *out_options);
_Noreturn void fail_usage(Compiler *c, Command command, const char *format, ...) PRINTF(3, 4);
void print_help(Text *out, Command command);

/* Whether the model is given as source, not as an artifact. */
bool is_source(const Options *options);
FrontendOptions frontend_options(const Options *options);

#endif
