/* Writes a file so that its path holds the old contents or the new, whatever happens meanwhile. */
#ifndef POLC_RUNTIME_FILE_ATOMIC_H
#define POLC_RUNTIME_FILE_ATOMIC_H

#include "runtime/status.h"

#include <linux/limits.h>
#include <sys/types.h>

typedef struct {
    int descriptor;
    bool is_stream;                /* A device or a pipe, which is written where it is. */
    char path[PATH_MAX];           /* With symbolic links followed. */
    char temporary[PATH_MAX + 48]; /* Empty while the new file has no name. */
} AtomicFile;

/* `mode` is for a file that does not exist yet. Pair a true result with atomic_file_close. */
bool atomic_file_open(AtomicFile *file, const char *path, mode_t mode, polc_status *status);
bool atomic_file_write(AtomicFile *file, const void *bytes, size_t size, polc_status *status);
/* Puts the new contents at the path. If `is_durable`, they also outlast a loss of power. */
bool atomic_file_commit(AtomicFile *file, bool is_durable, polc_status *status);
/* Without a commit, this leaves nothing behind. */
void atomic_file_close(AtomicFile *file);

#endif
