/* Handles, and the objects that they name. */
#include "tests/device/driver/driver.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_HANDLE = 0x1000 }; /* Above the handles of the default streams. */

static const char *const kind_names[] = {
    [OBJECT_MEMORY] = "allocation",
    [OBJECT_MODULE] = "module",
    [OBJECT_FUNCTION] = "function",
    [OBJECT_STREAM] = "stream",
    [OBJECT_EVENT] = "event",
    [OBJECT_GRAPH] = "graph",
    [OBJECT_EXECUTABLE] = "executable graph",
    [OBJECT_BLAS] = "cuBLAS handle",
    [OBJECT_COMMUNICATOR] = "communicator",
};

void *object_create(ObjectKind kind, size_t bytes, void (*destroy)(void *), void *out_handle) {
    Object *object = allocate_zeroed(sizeof *object);
    const void *handle = (const void *)(FIRST_HANDLE + 16 * driver.handle_count++);
    *object =
        (Object){driver.objects, kind, handle, current_device(), allocate_zeroed(bytes), destroy};
    driver.objects = object;
    driver.counters.live_objects += kind != OBJECT_FUNCTION;
    memcpy(out_handle, &handle, sizeof handle);
    return object->contents;
}

static Object **link_to(const void *handle) {
    Object **link = &driver.objects;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

void *object_find_if_alive(ObjectKind kind, const void *handle) {
    const Object *object = *link_to(handle);
    return object && object->kind == kind ? object->contents : NULL;
}

void *object_find(ObjectKind kind, const void *handle) {
    const Object *object = *link_to(handle);
    if (!object || object->kind != kind) {
        require(false, CUDA_ERROR_INVALID_HANDLE, "the %s does not exist, or no longer does",
                kind_names[kind]);
        return NULL;
    }
    bool is_here =
        require(!(caller.traits & IN_CONTEXT) || object->device == current_device(),
                CUDA_ERROR_INVALID_HANDLE, "the %s belongs to another context", kind_names[kind]);
    return is_here ? object->contents : NULL;
}

void object_destroy(const void *handle) {
    Object **link = link_to(handle), *object = *link;
    if (!object)
        return;
    *link = object->next;
    driver.counters.live_objects -= object->kind != OBJECT_FUNCTION;
    if (object->destroy)
        object->destroy(object->contents);
    free(object->contents);
    free(object);
}

void objects_release_leaked(int device) {
    for (Object *object = driver.objects; object;) {
        if (object->device != device || object->kind == OBJECT_FUNCTION) {
            object = object->next;
            continue;
        }
        require(false, CUDA_SUCCESS, "leak: the context ends with a live %s",
                kind_names[object->kind]);
        object_destroy(object->handle);
        object = driver.objects;
    }
}
