/* Deferred work, its order, and the rules of capture. */
#include "tests/device/suites/rig.h"

#include <pthread.h>

typedef struct {
    CUfunction add;
    CUstream first, second;
    CUdeviceptr x, y, z; /* One cleared int each. */
    int *pinned;
} Scene;

static Scene set_scene(void) {
    open_device(0);
    Scene s = {load_kernel("add"), new_stream(), new_stream()};
    s.x = new_memory(NULL, sizeof(int));
    s.y = new_memory(NULL, sizeof(int));
    s.z = new_memory(NULL, sizeof(int));
    OK(cuMemAllocHost((void **)&s.pinned, sizeof(int)));
    *s.pinned = 5;
    return s;
}

static void add_one(const Scene *s, CUstream stream, CUdeviceptr target, CUdeviceptr source) {
    OK(launch(s->add, 1, 1, stream, target, source, 1));
}

START_TEST(work_runs_only_when_it_is_waited_for) {
    Scene s = set_scene();
    CUevent start = new_event(), end = new_event();
    float milliseconds;
    OK(cuEventRecord(start, s.first));
    add_one(&s, s.first, s.x, s.x);
    OK(cuEventRecord(end, s.first));
    OK(cuMemcpyDtoHAsync(s.pinned, s.x, sizeof(int), s.first));
    OK(cuStreamSynchronize(s.second));
    ck_assert_int_eq(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
    OK(cuEventSynchronize(end));
    OK(cuEventElapsedTime(&milliseconds, start, end));
    ck_assert_float_gt(milliseconds, 0);
    ck_assert_int_eq(cuStreamQuery(s.first), CUDA_ERROR_NOT_READY);
    ck_assert_int_eq(*s.pinned, 5);
    OK(cuStreamQuery(s.first));
    ck_assert_int_eq(*s.pinned, 1);
}
END_TEST

START_TEST(a_pageable_source_is_staged_and_a_pinned_one_is_not) {
    Scene s = set_scene();
    int pageable = 3;
    OK(cuMemcpyHtoDAsync(s.x, &pageable, sizeof(int), NULL));
    pageable++;
    ck_assert_int_eq(read_int(s.x), pageable - 1);
    OK(cuMemcpyHtoDAsync(s.x, s.pinned, sizeof(int), s.first));
    *s.pinned = 6;
    REFUSED(cuStreamSynchronize(s.first), CUDA_ERROR_LAUNCH_FAILED, "changed the pinned source");
}
END_TEST

START_TEST(streams_conflict_unless_an_event_or_the_host_orders_them) {
    Scene s = set_scene();
    test_gpu_seed((uint64_t)_i);
    add_one(&s, s.first, s.x, s.x);
    order_streams(s.first, s.second);
    add_one(&s, s.second, s.y, s.x);
    OK(cuStreamSynchronize(s.second));
    add_one(&s, s.first, s.z, s.y);
    add_one(&s, s.second, s.x, s.y);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(read_int(s.z), 3);
    add_one(&s, s.first, s.z, s.y);
    add_one(&s, s.second, _i % 2 ? s.y : s.z, s.x);
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "conflict between unordered tasks");
}
END_TEST

START_TEST(only_blocking_streams_wait_for_the_legacy_stream) {
    Scene s = set_scene();
    CUstream blocking;
    OK(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    OK(cuMemsetD32(s.x, 7, 1));
    add_one(&s, blocking, s.y, s.x);
    ck_assert_int_eq(read_int(s.y), 8);
    OK(cuMemsetD32(s.x, 9, 1));
    add_one(&s, s.first, s.y, s.x);
    OK(cuStreamSynchronize(s.first));
    REFUSED(cuCtxSynchronize(), CUDA_ERROR_LAUNCH_FAILED, "read by add");
}
END_TEST

START_TEST(a_graph_freezes_arguments_and_reads_pinned_memory_at_replay) {
    Scene s = set_scene();
    begin_capture(s.first);
    OK(cuMemcpyHtoDAsync(s.x, s.pinned, sizeof(int), s.first));
    order_streams(s.first, s.second);
    add_one(&s, s.first, s.y, s.x);
    add_one(&s, s.second, s.z, s.z);
    order_streams(s.second, s.first);
    CUgraphExec graph = end_capture(s.first);
    OK(cuCtxSynchronize());
    ck_assert_int_eq(test_gpu_counters().kernels_run, 0);
    *s.pinned = 10;
    OK(cuGraphLaunch(graph, s.first));
    OK(cuGraphLaunch(graph, s.second)); /* Launches of one graph follow each other. */
    OK(cuGraphExecDestroy(graph));
    OK(cuStreamSynchronize(s.second));
    ck_assert_int_eq(read_int(s.y), 11);
    ck_assert_int_eq(read_int(s.z), 2);
    TestGpuCounters counters = test_gpu_counters();
    ck_assert_int_eq(counters.graph_launches, 2);
    ck_assert_int_eq(counters.kernel_launches, 0);
    ck_assert_int_eq(counters.kernels_run, 4);
    ck_assert_int_eq(counters.parallel_graphs, 1);
    ck_assert_int_eq(counters.copies_to_device, 2);
}
END_TEST

START_TEST(the_seed_orders_parallel_nodes) {
    Scene s = set_scene();
    CUfunction take_ticket = load_kernel("take_tickets");
    begin_capture(s.first);
    order_streams(s.first, s.second);
    OK(launch(take_ticket, 1, 1, s.first, s.x, s.z, 0));
    OK(launch(take_ticket, 1, 1, s.second, s.y, s.z, 0));
    order_streams(s.second, s.first);
    CUgraphExec graph = end_capture(s.first);
    int leads = 0;
    for (uint64_t seed = 0; seed < 16; seed++) {
        test_gpu_seed(seed);
        OK(cuGraphLaunch(graph, NULL));
        leads += read_int(s.x) < read_int(s.y);
    }
    ck_assert(leads > 0 && leads < 16);
}
END_TEST

START_TEST(unordered_nodes_conflict) {
    Scene s = set_scene();
    begin_capture(s.first);
    order_streams(s.first, s.second);
    add_one(&s, s.first, s.y, s.x);
    OK(cuMemsetD32Async(s.x, 1, 1, s.second));
    order_streams(s.second, s.first);
    OK(cuGraphLaunch(end_capture(s.first), s.first));
    test_gpu_seed((uint64_t)_i);
    REFUSED(cuStreamSynchronize(s.first), CUDA_ERROR_LAUNCH_FAILED, "unordered tasks");
}
END_TEST

START_TEST(what_a_graph_uses_must_outlive_it) {
    Scene s = set_scene();
    CUmodule module;
    OK(cuModuleLoadData(&module, kernels_ptx(FLAVOUR_80)));
    OK(cuModuleGetFunction(&s.add, module, "add"));
    begin_capture(s.first);
    add_one(&s, s.first, s.y, s.x);
    CUgraphExec graph = end_capture(s.first);
    ck_assert_int_eq(test_gpu_counters().parallel_graphs, 0);
    OK(_i ? cuModuleUnload(module) : cuMemFree(s.x));
    new_memory(NULL, sizeof(int));
    OK(cuGraphLaunch(graph, s.first));
    ck_assert_int_ne(cuStreamSynchronize(s.first), CUDA_SUCCESS);
    expect_violation(_i ? "unloaded" : "freed memory");
}
END_TEST

static void expect_invalidated(const Scene *s) {
    CUgraph graph;
    ck_assert_int_eq(launch(s->add, 1, 1, s->first, s->x, s->x, 1),
                     CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    ck_assert_int_eq(cuStreamEndCapture(s->first, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    ck_assert_ptr_null(graph);
    OK(cuStreamSynchronize(s->first));
}

START_TEST(unsafe_calls_invalidate_a_capture) {
    Scene s = set_scene();
    CUdeviceptr memory;
    CUmodule module;
    const CUresult unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    begin_capture(s.first);
    REFUSED(cuMemAlloc(&memory, 4), unsupported, "unsafe");
    REFUSED(cuMemFree(s.z), unsupported, "unsafe");
    REFUSED(cuModuleLoadData(&module, kernels_ptx(FLAVOUR_80)), unsupported, "unsafe");
    expect_invalidated(&s);

    OK(cuStreamBeginCapture(s.first, CU_STREAM_CAPTURE_MODE_RELAXED));
    OK(cuMemAlloc(&memory, 4));
    REFUSED(cuStreamSynchronize(s.first), unsupported, "is capturing");
    REFUSED(cuStreamQuery(s.first), unsupported, "is capturing");
    REFUSED(cuCtxSynchronize(), unsupported, "cannot be synchronised");
    expect_invalidated(&s);
}
END_TEST

START_TEST(captures_begin_and_end_on_one_stream) {
    Scene s = set_scene();
    CUgraph graph;
    int pageable = 0;
    const CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
    REFUSED(cuStreamBeginCapture(NULL, mode), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "legacy");
    REFUSED(cuStreamEndCapture(s.first, &graph), CUDA_ERROR_ILLEGAL_STATE, "not capturing");
    begin_capture(s.first);
    REFUSED(cuStreamBeginCapture(s.first, mode), CUDA_ERROR_ILLEGAL_STATE, "already");
    REFUSED(cuMemcpyHtoDAsync(s.x, &pageable, 4, s.first), CUDA_ERROR_INVALID_VALUE, "pinned");
    order_streams(s.first, s.second);
    add_one(&s, s.second, s.x, s.x);
    REFUSED(cuStreamEndCapture(s.first, &graph), CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "rejoined");

    begin_capture(s.first);
    order_streams(s.first, s.second);
    REFUSED(cuStreamEndCapture(s.second, &graph), CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "another");
    expect_invalidated(&s);

    OK(cuStreamCreate(&s.first, CU_STREAM_DEFAULT));
    begin_capture(s.first);
    REFUSED(cuMemsetD8Async(s.x, 0, 4, NULL), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "legacy");
    expect_invalidated(&s);
}
END_TEST

START_TEST(events_stay_on_their_side_of_a_capture) {
    Scene s = set_scene();
    CUevent event = new_event();
    OK(cuEventRecord(event, s.second));
    begin_capture(s.first);
    REFUSED(cuStreamWaitEvent(s.first, event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "outside");
    expect_invalidated(&s);

    begin_capture(s.first);
    OK(cuEventRecord(event, s.first));
    REFUSED(cuEventQuery(event), CUDA_ERROR_CAPTURED_EVENT, "recorded in a capture");
    expect_invalidated(&s);
    REFUSED(cuStreamWaitEvent(s.second, event, 0), CUDA_ERROR_CAPTURED_EVENT, "has ended");

    begin_capture(s.first);
    begin_capture(s.second);
    OK(cuEventRecord(event, s.second));
    REFUSED(cuStreamWaitEvent(s.first, event, 0), CUDA_ERROR_STREAM_CAPTURE_MERGE, "merged");
}
END_TEST

typedef struct {
    CUstream stream;
    CUresult allocation, ending;
} Intruder;

static void *intrude(void *context) {
    Intruder *intruder = context;
    CUdeviceptr memory;
    CUgraph graph;
    open_device(0);
    intruder->allocation = cuMemAlloc(&memory, 4);
    intruder->ending = cuStreamEndCapture(intruder->stream, &graph);
    return NULL;
}

START_TEST(the_mode_decides_what_other_threads_may_do) {
    Intruder intruder = {set_scene().first};
    OK(cuStreamBeginCapture(intruder.stream, (CUstreamCaptureMode)_i));
    pthread_t thread;
    OK(pthread_create(&thread, NULL, intrude, &intruder));
    OK(pthread_join(thread, NULL));
    bool is_global = _i == CU_STREAM_CAPTURE_MODE_GLOBAL;
    ck_assert_int_eq(intruder.allocation, is_global ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : 0);
    if (_i == CU_STREAM_CAPTURE_MODE_RELAXED)
        OK(intruder.ending);
    else
        REFUSED(intruder.ending, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD,
                is_global ? "unsafe" : "another thread");
}
END_TEST

void add_stream_tests(Suite *suite) {
    TCase *tests = add_case(suite, "streams");
    tcase_add_test(tests, work_runs_only_when_it_is_waited_for);
    tcase_add_test(tests, a_pageable_source_is_staged_and_a_pinned_one_is_not);
    tcase_add_loop_test(tests, streams_conflict_unless_an_event_or_the_host_orders_them, 0, 8);
    tcase_add_test(tests, only_blocking_streams_wait_for_the_legacy_stream);
    tcase_add_test(tests, a_graph_freezes_arguments_and_reads_pinned_memory_at_replay);
    tcase_add_test(tests, the_seed_orders_parallel_nodes);
    tcase_add_loop_test(tests, unordered_nodes_conflict, 0, 4);
    tcase_add_loop_test(tests, what_a_graph_uses_must_outlive_it, 0, 2);
    tcase_add_test(tests, unsafe_calls_invalidate_a_capture);
    tcase_add_test(tests, captures_begin_and_end_on_one_stream);
    tcase_add_test(tests, events_stay_on_their_side_of_a_capture);
    tcase_add_loop_test(tests, the_mode_decides_what_other_threads_may_do, 0, 3);
}
