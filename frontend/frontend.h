/* From source text to a program of graphs. */
#ifndef POLC_FRONTEND_FRONTEND_H
#define POLC_FRONTEND_FRONTEND_H

#include "ir/graph.h"

typedef struct {
    const char *name, *value; /* From -D NAME=VALUE. */
} Define;

typedef VEC(const Source *) Sources;

typedef struct {
    const Define *defines;
    int define_count;
    bool data_parallel; /* `minimize` averages gradients over the ranks. */
    bool guard;         /* `minimize` raises FAULT_NOT_FINITE on a loss or gradient that is not. */
    bool notes_library_calls; /* In each entry, for an export. */
    bool is_silent;           /* `print` does nothing. */
    /* If there are any, files are looked up among these, by path, and the disk is never read. */
    Sources sources;
} FrontendOptions;

/* Elaborates the file at `path`. `out_sources` gets it, then each file that it imports. */
Program *frontend_compile(Compiler *c, const char *path, const FrontendOptions *options,
                          Sources *out_sources);

#endif
