/* Stream capture and its rules. */
#include "tests/device/driver/driver.h"

#include <stdlib.h>

struct Capture {
    Capture *next;
    uint64_t id;
    Stream *origin;
    CUstreamCaptureMode mode;
    pthread_t thread;
    bool is_invalid;
    Task **nodes;
    size_t count, capacity;
};

uint64_t capture_id(const Capture *capture) {
    return capture ? capture->id : 0;
}

Capture *capture_find(uint64_t id) {
    Capture *capture = driver.captures;
    while (capture && capture->id != id)
        capture = capture->next;
    return capture;
}

void capture_invalidate(Capture *capture) {
    if (capture)
        capture->is_invalid = true;
}

static bool refuse(Capture *capture, CUresult error, const char *rule) {
    capture_invalidate(capture);
    return require(false, error, "%s", rule);
}

bool capture_is_valid(const Stream *stream) {
    return !stream->capture || !stream->capture->is_invalid ||
           decline(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

bool capture_allows_unsafe_call(void) {
    if (caller.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return true;
    for (Capture *capture = driver.captures; capture; capture = capture->next) {
        bool is_own = pthread_equal(capture->thread, pthread_self());
        if (is_own ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
                   : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                         caller.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
            return refuse(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                          "this call is unsafe during a capture");
    }
    return true;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    if (call_begin(__func__, 0) && require_pointer(mode)) {
        CUstreamCaptureMode before = caller.capture_mode;
        caller.capture_mode = *mode;
        *mode = before;
    }
    return call_end();
}

static Capture *capture_in_context(bool must_block) {
    FOR_OBJECTS (object, OBJECT_STREAM) {
        const Stream *stream = object->contents;
        if (stream->capture && object->device == current_device() &&
            (stream->is_blocking || !must_block))
            return stream->capture;
    }
    return NULL;
}

bool capture_forbid(Stream *stream, CUresult error, const char *rule) {
    Capture *capture = stream ? stream->capture : capture_in_context(false);
    return !capture || refuse(capture, error, rule);
}

bool capture_allows_legacy_stream(void) {
    Capture *capture = capture_in_context(true);
    return !capture || refuse(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                              "the legacy stream is used while a blocking stream captures");
}

void capture_append(Stream *stream, Work *work, Task *awaited) {
    Capture *capture = stream->capture;
    Task *task = task_create(work, stream->last_captured, awaited);
    task->node = (int)capture->count;
    capture->nodes = make_room(capture->nodes, capture->count, &capture->capacity);
    capture->nodes[capture->count++] = stream->last_captured = task;
}

static void begin_capture(Stream *stream, CUstreamCaptureMode mode) {
    Capture *capture = stream->capture = allocate_zeroed(sizeof *capture);
    *capture = (Capture){driver.captures, ++driver.capture_count, stream, mode, pthread_self()};
    driver.captures = capture;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    Stream *stream = call_begin(__func__, IN_CONTEXT) ? stream_find(hStream) : NULL;
    if (stream &&
        require(stream != &current_context()->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                "the legacy stream cannot capture") &&
        require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing") &&
        require(mode <= CU_STREAM_CAPTURE_MODE_RELAXED, CUDA_ERROR_INVALID_VALUE, "unknown mode"))
        begin_capture(stream, mode);
    return call_end();
}

/* Whether the last node, which is the origin's, waits for all of the work. */
static bool is_joined(const Capture *capture) {
    bool *is_awaited = allocate_zeroed(capture->count), all_are = true;
    is_awaited[capture->count - 1] = true;
    for (size_t i = capture->count; i-- > 0;) {
        const Task *node = capture->nodes[i];
        all_are &= is_awaited[i] || !node->work;
        for (int j = 0; j < COUNT(node->awaited); j++)
            if (node->awaited[j] && is_awaited[i])
                is_awaited[node->awaited[j]->node] = true;
    }
    free(is_awaited);
    return all_are;
}

void capture_abandon(Stream *stream) {
    Capture *capture = stream->capture, **link = &driver.captures;
    if (!capture || capture->origin != stream)
        return;
    FOR_OBJECTS (object, OBJECT_STREAM) {
        Stream *member = object->contents;
        if (member->capture == capture)
            *member = (Stream){member->last, member->is_blocking};
    }
    while (*link != capture)
        link = &(*link)->next;
    *link = capture->next;
    for (size_t i = 0; i < capture->count; i++)
        task_release(capture->nodes[i]);
    free(capture->nodes);
    free(capture);
}

static void end_capture(Stream *stream, CUgraph *out_graph) {
    Capture *capture = stream->capture;
    if (capture->origin != stream) {
        refuse(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another stream began the capture");
        return;
    }
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        !pthread_equal(capture->thread, pthread_self())) {
        refuse(capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
        return;
    }
    capture_append(stream, NULL, NULL);
    if (caller.result == CUDA_SUCCESS && capture_is_valid(stream) &&
        require(is_joined(capture), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                "a forked stream has not rejoined the origin"))
        graph_create(capture->nodes, (int)capture->count, out_graph);
    capture_abandon(stream);
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    if (phGraph)
        *phGraph = NULL;
    Stream *stream = call_begin(__func__, IN_CONTEXT | FINISHES) ? stream_find(hStream) : NULL;
    if (stream && require_pointer(phGraph) &&
        require(stream->capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing") &&
        stream->capture)
        end_capture(stream, phGraph);
    return call_end();
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    Stream *stream = call_begin(__func__, IN_CONTEXT) ? stream_find(hStream) : NULL;
    if (stream && require_pointer(captureStatus))
        *captureStatus = !stream->capture              ? CU_STREAM_CAPTURE_STATUS_NONE
                         : stream->capture->is_invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                       : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return call_end();
}
