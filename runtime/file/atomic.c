#include "runtime/file/atomic.h"

#include "runtime/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_to_write(const char *path, polc_status *status) {
    return FAIL(status, POLC_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
}

static void folder_of(const char *path, char folder[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    if (slash)
        snprintf(folder, PATH_MAX, "%.*s", (int)(slash - path + 1), path);
    else
        snprintf(folder, PATH_MAX, "./");
}

static void name_temporary(AtomicFile *file) {
    char folder[PATH_MAX];
    folder_of(file->path, folder);
    snprintf(file->temporary, sizeof file->temporary, "%s.polc-%d-%" PRIx64 ".tmp", folder,
             gettid(), (uint64_t)process_nanoseconds());
}

/* A file without a name vanishes with a process that is killed. Not every file system has them. */
static void open_replacement(AtomicFile *file, mode_t mode) {
    char folder[PATH_MAX];
    folder_of(file->path, folder);
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (file->descriptor >= 0)
        return;
    name_temporary(file);
    file->descriptor = open(file->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
}

bool atomic_file_open(AtomicFile *file, const char *path, mode_t mode, polc_status *status) {
    file->descriptor = -1;
    file->temporary[0] = '\0';
    if (!path[0] || strlen(path) >= sizeof file->path) {
        errno = path[0] ? ENAMETOOLONG : ENOENT;
        return fail_to_write(path, status);
    }
    struct stat old;
    bool exists = stat(path, &old) == 0;
    file->is_stream = exists && !S_ISREG(old.st_mode);
    if (!exists || file->is_stream || !realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);
    if (file->is_stream)
        file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    else
        open_replacement(file, mode);
    if (file->descriptor < 0)
        return fail_to_write(path, status);
    if (exists && !file->is_stream)
        fchmod(file->descriptor, old.st_mode & 0777);
    return true;
}

bool atomic_file_write(AtomicFile *file, const void *bytes, size_t size, polc_status *status) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            return fail_to_write(file->path, status);
        done += written > 0 ? (size_t)written : 0;
    }
    return true;
}

static bool give_name(AtomicFile *file) {
    if (file->temporary[0])
        return true;
    char link[48];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file->descriptor);
    name_temporary(file);
    return linkat(AT_FDCWD, link, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
}

/* The file is in place by now, so a folder that cannot be flushed is no reason to fail. */
static void flush_folder(const char *path) {
    char name[PATH_MAX];
    folder_of(path, name);
    int folder = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

bool atomic_file_commit(AtomicFile *file, bool is_durable, polc_status *status) {
    if (file->is_stream)
        return true;
    if ((is_durable && fsync(file->descriptor) != 0) || !give_name(file) ||
        rename(file->temporary, file->path) != 0)
        return fail_to_write(file->path, status);
    file->temporary[0] = '\0';
    if (is_durable)
        flush_folder(file->path);
    return true;
}

void atomic_file_close(AtomicFile *file) {
    close(file->descriptor);
    if (file->temporary[0])
        unlink(file->temporary);
}
