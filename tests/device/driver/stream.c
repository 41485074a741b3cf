/* Streams and events. */
#include "tests/device/driver/driver.h"

typedef struct {
    Task *task;       /* NULL until it is first recorded. */
    uint64_t capture; /* In which it was last recorded, or 0. */
    bool is_timed;
} Event;

static bool is_default(CUstream handle) {
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

Stream *stream_find(CUstream handle) {
    if (!is_default(handle))
        return object_find(OBJECT_STREAM, handle);
    return capture_allows_legacy_stream() ? &current_context()->legacy : NULL;
}

static void await(Stream *stream, Task *task) {
    if (task && !task->is_done)
        task_replace(&stream->last, task_create(NULL, stream->last, task));
}

/* The legacy stream and the blocking streams wait for each other. */
static void await_implicitly(Stream *stream) {
    Stream *legacy = &current_context()->legacy;
    if (stream->is_blocking)
        await(stream, legacy->last);
    if (stream != legacy)
        return;
    FOR_OBJECTS (object, OBJECT_STREAM) {
        const Stream *other = object->contents;
        if (other->is_blocking && object->device == current_device())
            await(stream, other->last);
    }
}

void stream_append(Stream *stream, Work *work, Task *awaited) {
    if (stream->capture) {
        capture_append(stream, work, awaited);
        return;
    }
    await_implicitly(stream);
    task_replace(&stream->last, task_create(work, stream->last, awaited));
}

bool stream_enqueue(CUstream handle, const WorkOrder *order) {
    Stream *stream = stream_find(handle);
    if (!stream || !capture_is_valid(stream))
        return false;
    stream_append(stream, work_create(order), NULL);
    return true;
}

bool stream_is_capturing(CUstream handle) {
    const Stream *stream = object_find_if_alive(OBJECT_STREAM, handle);
    return stream && stream->capture;
}

static Stream *find_uncaptured(CUstream handle) {
    Stream *stream = stream_find(handle);
    bool is_allowed = stream && capture_forbid(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                               "the stream is capturing");
    return is_allowed ? stream : NULL;
}

bool stream_wait(CUstream handle) {
    Stream *stream = find_uncaptured(handle);
    if (!stream)
        return false;
    driver.counters.host_waits++;
    await_implicitly(stream);
    return task_wait(stream->last);
}

bool device_wait(Context *context) {
    Stream all = {task_create(NULL, context->legacy.last, context->abandoned)};
    FOR_OBJECTS (object, OBJECT_STREAM)
        if (object->device == context - driver.contexts)
            await(&all, ((Stream *)object->contents)->last);
    bool succeeded = task_wait(all.last);
    task_release(all.last);
    return succeeded;
}

static void destroy_stream(void *contents) {
    Stream *stream = contents;
    capture_abandon(stream);
    task_release(stream->last);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    if (call_begin(__func__, IN_CONTEXT | ALLOCATES) && require_pointer(phStream) &&
        require(Flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags")) {
        Stream *stream = object_create(OBJECT_STREAM, sizeof *stream, destroy_stream, phStream);
        stream->is_blocking = Flags != CU_STREAM_NON_BLOCKING;
    }
    return call_end();
}

CUresult cuStreamDestroy(CUstream hStream) {
    Stream *stream =
        call_begin(__func__, IN_CONTEXT | RELEASES) ? object_find(OBJECT_STREAM, hStream) : NULL;
    if (stream) {
        Context *context = current_context();
        capture_forbid(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is capturing");
        task_replace(&context->abandoned, task_create(NULL, context->abandoned, stream->last));
        object_destroy(hStream);
    }
    return call_end();
}

CUresult cuStreamSynchronize(CUstream hStream) {
    if (call_begin(__func__, IN_CONTEXT | UNSAFE))
        stream_wait(hStream);
    return call_end();
}

CUresult cuStreamQuery(CUstream hStream) {
    Stream *stream = call_begin(__func__, IN_CONTEXT | UNSAFE) ? find_uncaptured(hStream) : NULL;
    if (stream)
        task_query(stream->last);
    return call_end();
}

static void destroy_event(void *contents) {
    task_release(((Event *)contents)->task);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    const unsigned known = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING;
    if (call_begin(__func__, IN_CONTEXT | ALLOCATES) && require_pointer(phEvent) &&
        require(!(Flags & ~known), CUDA_ERROR_INVALID_VALUE, "unknown flags")) {
        Event *event = object_create(OBJECT_EVENT, sizeof *event, destroy_event, phEvent);
        event->is_timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    }
    return call_end();
}

CUresult cuEventDestroy(CUevent hEvent) {
    if (call_begin(__func__, IN_CONTEXT | RELEASES) && object_find(OBJECT_EVENT, hEvent))
        object_destroy(hEvent);
    return call_end();
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    Event *event = call_begin(__func__, IN_CONTEXT) ? object_find(OBJECT_EVENT, hEvent) : NULL;
    Stream *stream = event ? stream_find(hStream) : NULL;
    if (stream && capture_is_valid(stream)) {
        stream_append(stream, NULL, NULL);
        event->capture = capture_id(stream->capture);
        task_replace(&event->task,
                     task_retain(stream->capture ? stream->last_captured : stream->last));
    }
    return call_end();
}

/* Waiting for a captured event draws the stream into the capture. */
static bool may_await(Stream *stream, const Event *event) {
    if (!event->capture)
        return !event->task || capture_forbid(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                                              "a capture cannot wait for work outside it");
    Capture *capture = capture_find(event->capture);
    if (!require(capture, CUDA_ERROR_CAPTURED_EVENT, "the event's capture has ended"))
        return false;
    if (stream == &current_context()->legacy || (stream->capture && stream->capture != capture)) {
        capture_invalidate(capture);
        return capture_forbid(stream, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                              "two captures cannot be merged") &&
               require(false, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                       "the legacy stream cannot join a capture");
    }
    stream->capture = capture;
    return true;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    Stream *stream = call_begin(__func__, IN_CONTEXT) ? stream_find(hStream) : NULL;
    Event *event = stream ? object_find(OBJECT_EVENT, hEvent) : NULL;
    if (event && require(Flags == 0, CUDA_ERROR_NOT_SUPPORTED, "external waits are not modelled") &&
        capture_is_valid(stream) && may_await(stream, event))
        stream_append(stream, NULL, event->task);
    return call_end();
}

static Event *find_uncaptured_event(CUevent handle) {
    Event *event = object_find(OBJECT_EVENT, handle);
    if (!event || !event->capture)
        return event;
    capture_invalidate(capture_find(event->capture));
    require(false, CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture");
    return NULL;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    Event *event = call_begin(__func__, IN_CONTEXT) ? find_uncaptured_event(hEvent) : NULL;
    event = event && capture_allows_unsafe_call() ? event : NULL;
    if (event) {
        driver.counters.host_waits++;
        task_wait(event->task);
    }
    return call_end();
}

CUresult cuEventQuery(CUevent hEvent) {
    Event *event = call_begin(__func__, IN_CONTEXT) ? find_uncaptured_event(hEvent) : NULL;
    event = event && capture_allows_unsafe_call() ? event : NULL;
    if (event)
        task_query(event->task);
    return call_end();
}

static const Task *timed_task(CUevent handle) {
    const Event *event = find_uncaptured_event(handle);
    if (!event || !require(event->is_timed && event->task, CUDA_ERROR_INVALID_HANDLE,
                           "the event has no timing, or was never recorded"))
        return NULL;
    return event->task->is_done || decline(CUDA_ERROR_NOT_READY) ? event->task : NULL;
}

/* A tick passes for a microsecond. It orders events, and measures nothing. */
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    if (call_begin(__func__, IN_CONTEXT) && require_pointer(pMilliseconds)) {
        const Task *start = timed_task(hStart), *end = start ? timed_task(hEnd) : NULL;
        if (end)
            *pMilliseconds = (float)(int64_t)(end->finish_time - start->finish_time) / 1000;
    }
    return call_end();
}
