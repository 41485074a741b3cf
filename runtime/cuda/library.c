#include "runtime/cuda/library.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>

enum { OPEN_FLAGS = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE };

static void *open_at(const char *root, int root_length, const char *folder, const char *file) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%.*s/%s/%s", root_length, root, folder, file);
    return root_length > 0 && length < PATH_MAX ? dlopen(path, OPEN_FLAGS) : NULL;
}

/* Tries `folder` within each of the roots, which have colons between them. */
static void *open_under(const char *roots, const char *folder, const char *file) {
    void *handle = NULL;
    while (roots && *roots && !handle) {
        size_t length = strcspn(roots, ":");
        handle = open_at(roots, (int)length, folder, file);
        roots += length + (roots[length] == ':');
    }
    return handle;
}

static void *open_in_environment(const char *prefix, const Library *library) {
    char pattern[PATH_MAX];
    glob_t found;
    if (!prefix || !*prefix)
        return NULL;
    snprintf(pattern, sizeof pattern, "%s/lib/python3*/site-packages/nvidia/%s/%s", prefix,
             library->wheel_folder, library->file);
    if (glob(pattern, GLOB_NOESCAPE, NULL, &found) != 0)
        return NULL;
    void *handle = dlopen(found.gl_pathv[0], OPEN_FLAGS);
    globfree(&found);
    return handle;
}

static void *open_in_packages(const Library *library) {
    const char *conda = secure_getenv("CONDA_PREFIX");
    void *handle =
        open_under(secure_getenv("POLC_NVIDIA_PATH"), library->wheel_folder, library->file);
    handle = handle ? handle : open_in_environment(secure_getenv("VIRTUAL_ENV"), library);
    handle = handle ? handle : open_in_environment(conda, library);
    return handle ? handle : open_under(conda, "lib", library->file);
}

static void *open_in_toolkit(const Library *library) {
    const char *home = secure_getenv("CUDA_HOME");
    void *handle = open_under(home, "lib64", library->file);
    handle = handle ? handle : open_under(home, "lib", library->file);
    return handle ? handle : open_under(library->last_resort, ".", library->file);
}

/* NVIDIA's own order, so that polc and PyTorch agree whichever is first: the process, wheels,
 * conda, the loader, the toolkit. Only the user's LD_LIBRARY_PATH comes ahead of the wheels. */
static void *open_library(const Library *library, polc_status *status) {
    const char *file = library->file;
    void *handle = dlopen(file, OPEN_FLAGS | RTLD_NOLOAD);
    if (library->wheel_folder) {
        handle = handle ? handle : open_under(secure_getenv("LD_LIBRARY_PATH"), ".", file);
        handle = handle ? handle : open_in_packages(library);
    }
    handle = handle ? handle : dlopen(file, OPEN_FLAGS);
    if (handle)
        return handle;
    status_set(status, POLC_UNAVAILABLE, "CUDA is not available: %s; %s", dlerror(),
               library->advice);
    handle = library->wheel_folder ? open_in_toolkit(library) : NULL;
    if (handle)
        status_clear(status);
    return handle;
}

bool library_load(const Library *library, void *table, polc_status *status) {
    void *handle = open_library(library, status);
    if (!handle)
        return false;
    const char *missing = NULL;
    for (size_t i = 0; i < library->symbol_count && !missing; i++) {
        const Symbol *symbol = &library->symbols[i];
        void *address = dlsym(handle, symbol->name);
        memcpy((char *)table + symbol->offset, &address, sizeof address);
        missing = address ? NULL : symbol->name;
    }
    dlclose(handle);
    return !missing || FAIL(status, POLC_UNAVAILABLE, "%s is too old: it lacks %s; %s",
                            library->file, missing, library->advice);
}
