/* The driver's state, and what its parts share. */
#ifndef POLC_TESTS_DEVICE_DRIVER_DRIVER_H
#define POLC_TESTS_DEVICE_DRIVER_DRIVER_H

#include "tests/device/driver/services.h"
#include "tests/device/machine/machine.h"

#include <pthread.h>
#include <sys/types.h>

enum { MAX_DEVICES = 16, CONTEXT_STACK_LIMIT = 64, FUNCTION_NAME_BYTES = 64 };

typedef struct Work Work;
typedef struct Task Task;
typedef struct Capture Capture;

/* One run of some work, or with none, a point at which two streams join. */
struct Task {
    int references;
    Work *work;
    Task *awaited[2];    /* Dropped once it has run. */
    Unordered unordered; /* Until it has run, with itself; then with what waits for it. */
    bool is_done, was_queried;
    uint64_t finish_time;
    int node; /* Its place in the capture, if it is captured. Then it never runs. */
};

typedef struct {
    Task *last;
    bool is_blocking;
    Capture *capture;
    Task *last_captured;
} Stream;

typedef struct {
    int physical_device, retains;
    Stream legacy;
    Task *abandoned; /* The work of streams that were destroyed. */
} Context;

typedef struct Object {
    struct Object *next;
    ObjectKind kind;
    const void *handle; /* Never used twice. */
    int device;
    void *contents;
    void (*destroy)(void *contents);
} Object;

typedef struct KernelRecord {
    struct KernelRecord *next;
    TestGpuKernelCounters counters;
    char name[];
} KernelRecord;

/* As with a real driver there is one of these in a process. Everything in it is under `lock`. */
typedef struct {
    pthread_mutex_t lock;
    pid_t process; /* That called cuInit; 0 before. */
    int arch, device_count;
    Context contexts[MAX_DEVICES];
    Machine machine;
    Object *objects;
    uintptr_t handle_count;
    Capture *captures;
    uint64_t capture_count;

    TestGpuCounters counters;
    KernelRecord *kernels;
    int64_t calls_until_failure;
    char failing_function[FUNCTION_NAME_BYTES];
    char violation[MESSAGE_BYTES], taken_violation[MESSAGE_BYTES];
    bool has_unchecked_violation;
} Driver;

/* What the driver keeps for each thread: its stack of contexts, and the call in progress. */
typedef struct {
    Context *contexts[CONTEXT_STACK_LIMIT];
    int depth;
    CUstreamCaptureMode capture_mode; /* Which captures bar its unsafe calls. */
    char function[FUNCTION_NAME_BYTES];
    CallTraits traits;
    CUresult result;
} Caller;

extern Driver driver;
extern _Thread_local Caller caller;

#define FOR_OBJECTS(object, wanted_kind)                                                           \
    for (Object * (object) = driver.objects; object; (object) = (object)->next)                    \
        if ((object)->kind == (wanted_kind))

/* call.c; see Services for these and the functions on objects. */
bool call_begin(const char *function, CallTraits traits);
CUresult call_end(void);
bool require(bool holds, CUresult error, const char *rule, ...) PRINTF(3, 4);
bool require_pointer(const void *pointer);
/* Fails the call without blaming the caller, and returns false. */
bool decline(CUresult error);
void report_violation(const char *where, const char *message);

/* objects.c */
void *object_create(ObjectKind kind, size_t bytes, void (*destroy)(void *), void *out_handle);
void *object_find(ObjectKind kind, const void *handle);
void *object_find_if_alive(ObjectKind kind, const void *handle);
void object_destroy(const void *handle);
/* Destroys what is left on a device, as a violation. */
void objects_release_leaked(int device);

/* context.c */
Context *current_context(void);
int current_device(void);
int shared_memory_limit(void);

/* tasks.c. Functions take NULL for no task, and return a reference that the caller owns. */
Work *work_create(const WorkOrder *order);
const void *work_owner(const Work *work);
Task *task_create(Work *work, Task *first, Task *second);
Task *task_retain(Task *task);
void task_release(Task *task);
/* Stores a reference that the caller owned, and releases the one that was there. */
void task_replace(Task **slot, Task *task);
/* Runs the task and what it waits for, in a random order. Nothing runs any earlier. */
bool task_wait(Task *task);
bool task_query(Task *task);

/* stream.c */
Stream *stream_find(CUstream handle);
/* Makes the stream wait for `awaited` and then do `work`. Either may be NULL. */
void stream_append(Stream *stream, Work *work, Task *awaited);
bool stream_enqueue(CUstream handle, const WorkOrder *order);
bool stream_is_capturing(CUstream handle);
bool stream_wait(CUstream handle);
bool device_wait(Context *context);

/* capture.c */
bool capture_allows_unsafe_call(void);
/* Refuses a call on a stream that is capturing, or for NULL, in a context where any is. */
bool capture_forbid(Stream *stream, CUresult error, const char *rule);
bool capture_allows_legacy_stream(void);
bool capture_is_valid(const Stream *stream);
uint64_t capture_id(const Capture *capture);
Capture *capture_find(uint64_t id);
void capture_append(Stream *stream, Work *work, Task *awaited);
void capture_invalidate(Capture *capture);
/* Ends a capture, if the stream began one, and makes no graph. */
void capture_abandon(Stream *stream);

/* graph.c: `nodes` are captured tasks in the order of their making. */
void graph_create(Task *const *nodes, int count, CUgraph *out_graph);
bool graphs_use(const void *owner);

/* control.c */
TestGpuKernelCounters *kernel_counters(const char *name);

#endif
