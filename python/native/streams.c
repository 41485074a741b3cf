#include "python/native/streams.h"

#include "runtime/cuda/library.h"

#include <unistd.h>

/* The part of the driver's ABI that is used here, since the package builds without the toolkit. */
enum { NOT_READY = 600, EVENT_WITHOUT_TIMING = 2, RELAXED_CAPTURE = 2 };

#define FUNCTIONS(X)                                                                               \
    X(cuDeviceGet, (int *device, int ordinal))                                                     \
    X(cuDevicePrimaryCtxRetain, (void **context, int device))                                      \
    X(cuDevicePrimaryCtxRelease_v2, (int device))                                                  \
    X(cuCtxPushCurrent_v2, (void *context))                                                        \
    X(cuCtxPopCurrent_v2, (void **context))                                                        \
    X(cuThreadExchangeStreamCaptureMode, (int *mode))                                              \
    X(cuStreamIsCapturing, (void *stream, int *status))                                            \
    X(cuStreamWaitEvent, (void *stream, void *event, unsigned flags))                              \
    X(cuStreamSynchronize, (void *stream))                                                         \
    X(cuEventCreate, (void **event, unsigned flags))                                               \
    X(cuEventRecord, (void *event, void *stream))                                                  \
    X(cuEventQuery, (void *event))                                                                 \
    X(cuEventSynchronize, (void *event))                                                           \
    X(cuEventDestroy_v2, (void *event))                                                            \
    X(cuMemcpyDtoHAsync_v2, (void *target, const void *source, size_t size, void *stream))

/* The arrays of one call. */
typedef struct Held {
    struct Held *next;
    void *event;
    int count;
    Hold holds[];
} Held;

struct Streams {
#define FIELD(name, parameters) int(*name) parameters; /* NOLINT(bugprone-macro-parentheses) */
    FUNCTIONS(FIELD)
    pid_t process;
    int device;
    void *context;
    Held *oldest, *newest; /* A model's calls run in order, and so end in order. */
    Held *captured;
};

#define SYMBOL(name, parameters) {#name, offsetof(Streams, name)},
#define DRIVER(streams, function, ...) check((streams)->function(__VA_ARGS__), #function)

static bool check(int result, const char *function) {
    polc_status status = {POLC_OK};
    if (result != 0)
        status_set(&status, POLC_DEVICE_ERROR, "CUDA: %s gave error %d", function, result);
    return require(&status);
}

Streams *streams_open(int device) {
    static const Symbol symbols[] = {FUNCTIONS(SYMBOL)};
    static const Library library = {"libcuda.so.1", NULL, "install NVIDIA's driver", symbols,
                                    sizeof symbols / sizeof *symbols};
    Streams *streams = PyMem_Calloc(1, sizeof *streams);
    if (!streams)
        return (Streams *)PyErr_NoMemory();
    streams->process = getpid();
    polc_status status = {POLC_OK};
    library_load(&library, streams, &status);
    if (require(&status) && DRIVER(streams, cuDeviceGet, &streams->device, device) &&
        DRIVER(streams, cuDevicePrimaryCtxRetain, &streams->context, streams->device))
        return streams;
    PyMem_Free(streams);
    return NULL;
}

static bool enter(const Streams *streams) {
    return DRIVER(streams, cuCtxPushCurrent_v2, streams->context);
}

static bool leave(const Streams *streams, bool succeeded) {
    void *popped;
    streams->cuCtxPopCurrent_v2(&popped);
    return succeeded;
}

/* The default stream never captures, and may not be asked while a blocking stream does. */
static bool is_capturing(const Streams *streams, void *stream) {
    int status = 0;
    return stream && streams->cuStreamIsCapturing(stream, &status) == 0 && status != 0;
}

static bool mark(const Streams *streams, void *stream, void **out_event) {
    if (!DRIVER(streams, cuEventCreate, out_event, EVENT_WITHOUT_TIMING))
        return false;
    if (DRIVER(streams, cuEventRecord, *out_event, stream))
        return true;
    streams->cuEventDestroy_v2(*out_event);
    return false;
}

bool streams_order(Streams *streams, void *stream, void *waiter) {
    if (!enter(streams))
        return false;
    /* A capture cannot wait for work outside it, and its replays are the caller's to order. */
    if (is_capturing(streams, waiter) && !is_capturing(streams, stream))
        return leave(streams, true);
    void *event;
    if (!mark(streams, stream, &event))
        return leave(streams, false);
    bool is_ordered = DRIVER(streams, cuStreamWaitEvent, waiter, event, 0);
    streams->cuEventDestroy_v2(event);
    return leave(streams, is_ordered);
}

static bool keep(Streams *streams, void *stream, Held *held) {
    if (is_capturing(streams, stream)) {
        held->next = streams->captured;
        streams->captured = held;
        return true;
    }
    if (!mark(streams, stream, &held->event))
        return false;
    *(streams->oldest ? &streams->newest->next : &streams->oldest) = held;
    streams->newest = held;
    return true;
}

bool streams_hold(Streams *streams, void *stream, Loan *loans, int count) {
    if (!enter(streams))
        return false;
    Held *held = PyMem_Calloc(1, sizeof *held + (size_t)count * sizeof(Hold));
    if (!held || !keep(streams, stream, held)) {
        if (!held)
            PyErr_NoMemory();
        PyMem_Free(held);
        streams->cuStreamSynchronize(stream);
        return leave(streams, false);
    }
    for (; held->count < count; held->count++) {
        held->holds[held->count] = loans[held->count].hold;
        loans[held->count].hold = (Hold){0};
    }
    return leave(streams, true);
}

/* This may run any Python code, so the list is no longer the Streams'. */
static void let_go(Held *list) {
    while (list) {
        Held *held = list;
        list = held->next;
        for (int i = 0; i < held->count; i++)
            hold_end(held->holds[i]);
        PyMem_Free(held);
    }
}

void streams_release(Streams *streams, bool waits) {
    if (!streams || !streams->oldest || streams->process != getpid() ||
        streams->cuCtxPushCurrent_v2(streams->context) != 0)
        return;
    int mode = RELAXED_CAPTURE; /* Or the question would spoil any capture that is going on. */
    streams->cuThreadExchangeStreamCaptureMode(&mode);
    int (*ask)(void *) = waits ? streams->cuEventSynchronize : streams->cuEventQuery;
    Held *done = NULL;
    while (streams->oldest && ask(streams->oldest->event) != NOT_READY) {
        Held *held = streams->oldest;
        streams->cuEventDestroy_v2(held->event);
        streams->oldest = held->next;
        held->next = done;
        done = held;
    }
    streams->cuThreadExchangeStreamCaptureMode(&mode);
    leave(streams, true);
    let_go(done);
}

void streams_close(Streams *streams) {
    if (!streams)
        return;
    streams_release(streams, true);
    let_go(streams->captured);
    if (streams->process == getpid())
        streams->cuDevicePrimaryCtxRelease_v2(streams->device);
    PyMem_Free(streams);
}

bool streams_download(Streams *streams, void *stream, void *target, const void *source,
                      size_t size) {
    if (!enter(streams))
        return false;
    if (is_capturing(streams, stream)) {
        PyErr_SetString(PyExc_ValueError, "its values cannot be checked during a capture");
        return leave(streams, false);
    }
    PyThreadState *thread = PyEval_SaveThread();
    int result = streams->cuMemcpyDtoHAsync_v2(target, source, size, stream);
    result = result ? result : streams->cuStreamSynchronize(stream);
    PyEval_RestoreThread(thread);
    return leave(streams, check(result, "cuMemcpyDtoHAsync"));
}
