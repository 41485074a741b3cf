/* What one command holds. A command fails by fail_at, so whatever needs releasing is kept here. */
#ifndef POLC_CLI_SESSION_H
#define POLC_CLI_SESSION_H

#include "cli/options.h"
#include "ir/reference/reference.h"
#include "runtime/file/atomic.h"
#include "runtime/heap.h"

enum { EXIT_BAD_INPUT = 1, EXIT_BAD_USAGE = 2 };

typedef struct {
    Compiler *compiler;
    Options options;
    int failure_code; /* The exit code, should the command fail now. */
    bool colour;      /* Of the standard output. */

    const struct MpiBridge *mpi; /* NULL without --mpi, as is `ranks`. */
    const polc_collectives *ranks;
    int32_t gpu;

    polc_artifact artifact;
    polc_model *model;
    Heap heap;
    VEC(Reference *) references;
    VEC(AtomicFile *) files;
    VEC(int) files_in_memory; /* Their descriptors. */
    Sources sources;          /* Of a model that runs in the reference. */
} Session;

void session_release(Session *session);
/* Only its tensors and its references. */
void session_release_memory(Session *session);

/* Fails with the status's message, unless it is POLC_OK. */
void require(Session *session, const polc_status *status);
/* Zeroed, and not under the compiler's limit: for tensors. */
__attribute__((returns_nonnull)) void *session_allocate(Session *session, int64_t bytes);
Reference *session_reference(Session *session, const Program *program, ReferenceOptions options);
/* Fails if the two paths, of which either may be NULL, lead to one file. `what` names the other. */
void refuse_same_file(Compiler *c, const char *written, const char *other, const char *what);
void refuse_overwriting(Compiler *c, const char *path, const Sources *sources);
/* Nothing is at `path` until the caller commits the file. */
AtomicFile *session_create_file(Session *session, const char *path, mode_t mode);
/* Gives a path that lasts as long as the session. */
const char *session_file_in_memory(Session *session, const void *bytes, size_t size);

/* Loads the artifact that the command line names, compiling it first if it names a source. */
void session_open_artifact(Session *session);
/* Makes the session's model afresh from its artifact, as the options say, but for --load. */
void session_create_model(Session *session);
void session_load_state(Session *session);
/* The index of the entry that the command line names. */
int32_t session_entry(Session *session, const polc_info *info);
/* Elaborates the source that the open artifact holds, with the options that it was compiled with.
 */
Program *session_artifact_program(Session *session);

#endif
