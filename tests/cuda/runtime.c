/* The CUDA runtime on the test GPU: what it asks of the driver, and how it fails. */
#include "tests/device/control.h"
#include "tests/runtime/expect.h"

#include <cuda.h>
#include <math.h>
#include <stdlib.h>

#define ARTIFACT(name) POLC_BUILD_DIR "/tests/cuda/" name ".so"
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
#define DRIVER_OK(call) ck_assert_int_eq(call, CUDA_SUCCESS)
/* How much a counter has grown since `before`. */
#define GROWTH(before, counter) (test_gpu_counters().counter - (before).counter)

enum { AFFINE, LOOKUP, UPDATE };
enum { BATCH_FLOATS = 24, DEVICE_BYTES = 1024 };

static const polc_dtype F32 = {POLC_FLOAT, 32, 1}, I64 = {POLC_INT, 64, 1};
static const float x[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, shift[3] = {100, 200, 300};

/* A model, and a caller who has a context, a stream and device memory. */
typedef struct {
    polc_artifact artifact;
    polc_model *model;
    CUstream stream;
    char *memory;
} Caller;

static Caller new_caller(const char *path) {
    Caller caller;
    CUcontext context;
    CUdeviceptr memory;
    DRIVER_OK(cuInit(0));
    DRIVER_OK(cuDevicePrimaryCtxRetain(&context, 0));
    DRIVER_OK(cuCtxPushCurrent(context));
    DRIVER_OK(cuStreamCreate(&caller.stream, CU_STREAM_NON_BLOCKING));
    DRIVER_OK(cuMemAlloc(&memory, DEVICE_BYTES));
    caller.memory = (char *)memory;
    EXPECT_OK(polc_open(path, &caller.artifact));
    EXPECT_OK(polc_create(&caller.artifact, NULL, &caller.model));
    return caller;
}

static void expect_nothing_left(void) {
    ck_assert_str_eq(test_gpu_take_violation(), "");
    ck_assert_int_eq(test_gpu_counters().live_objects, 0);
}

static void free_caller(Caller *caller) {
    CUcontext context;
    polc_destroy(caller->model);
    polc_close(&caller->artifact);
    DRIVER_OK(cuMemFree((CUdeviceptr)caller->memory));
    DRIVER_OK(cuStreamDestroy(caller->stream));
    DRIVER_OK(cuCtxPopCurrent(&context));
    DRIVER_OK(cuDevicePrimaryCtxRelease(0));
    expect_nothing_left();
}

static void *upload(const Caller *caller, int offset, const void *source, size_t size) {
    char *target = caller->memory + offset;
    DRIVER_OK(cuMemcpyHtoDAsync((CUdeviceptr)target, source, size, caller->stream));
    DRIVER_OK(cuStreamSynchronize(caller->stream));
    return target;
}

static void download(const Caller *caller, void *target, const void *source, size_t size) {
    DRIVER_OK(cuMemcpyDtoHAsync(target, (CUdeviceptr)source, size, caller->stream));
    DRIVER_OK(cuStreamSynchronize(caller->stream));
}

static polc_tensor on_device(void *data, polc_dtype dtype, int32_t ndim, const int64_t *shape) {
    return (polc_tensor){data, {POLC_CUDA, 0}, ndim, dtype, shape};
}

static polc_status call_affine(polc_model *model, int64_t rows, float *y, float *total) {
    return polc_call_dense(model, AFFINE, (const void *[]){x, shift}, (void *[]){y, total}, &rows);
}

static void fill_batch(float *batch, float first) {
    for (int i = 0; i < BATCH_FLOATS; i++)
        batch[i] = i == 0 ? first : sinf((float)i);
}

static polc_status call_update(polc_model *model, float *out_loss) {
    float batch[BATCH_FLOATS];
    fill_batch(batch, 1);
    return polc_call_dense(model, UPDATE, (const void *[]){batch}, (void *[]){out_loss}, NULL);
}

START_TEST(a_host_call_is_one_graph_launch_and_one_pinned_copy_each_way) {
    Caller caller = new_caller(ARTIFACT("guarded"));
    for (int64_t rows = 4; rows > 0; rows--) {
        TestGpuCounters before = test_gpu_counters();
        float y[12] = {0}, total;
        EXPECT_OK(call_affine(caller.model, rows, y, &total));
        for (int i = 0; i < 12; i++)
            ck_assert(y[i] == (i < 3 * rows ? 2 * x[i] + shift[i % 3] : 0));
        ck_assert(2 * total == (float)(3 * rows * (3 * rows + 1)));
        ck_assert_int_eq(GROWTH(before, graph_launches), 1);
        ck_assert_int_eq(GROWTH(before, copies_to_device), 1);
        ck_assert_int_eq(GROWTH(before, copies_to_host), 1);
        ck_assert_int_eq(GROWTH(before, host_waits), 1);
        ck_assert_int_eq(GROWTH(before, kernel_launches), 0);
        ck_assert_int_eq(GROWTH(before, pageable_copies), 0);
        ck_assert_int_eq(GROWTH(before, allocations), 0);
    }
    free_caller(&caller);
}
END_TEST

START_TEST(device_tensors_of_any_strides_never_visit_the_host) {
    Caller caller = new_caller(ARTIFACT("guarded"));
    float *device_x = upload(&caller, 0, x, sizeof x), y[12];
    polc_tensor inputs[] = {
        on_device(device_x, F32, 2, DIMS(4, 3)),
        on_device(upload(&caller, 256, shift, sizeof shift), F32, 1, DIMS(3)),
    };
    inputs[0].strides = DIMS(1, 4);
    inputs[1].strides = DIMS(0);
    polc_tensor outputs[] = {on_device(device_x + 9, F32, 2, DIMS(4, 3)), {0}};
    outputs[0].strides = DIMS(-3, 1);
    TestGpuCounters before = test_gpu_counters();
    if (_i == 0) {
        EXPECT_OK(polc_call_index(caller.model, AFFINE, inputs, 2, outputs, 2));
    } else {
        EXPECT_OK(polc_call_async(caller.model, AFFINE, inputs, 2, outputs, 2, caller.stream));
        ck_assert_int_eq(GROWTH(before, host_waits), 0);
    }
    ck_assert_int_eq(GROWTH(before, copies_to_device) + GROWTH(before, copies_to_host), 0);
    download(&caller, y, device_x, sizeof y);
    for (int i = 0; i < 12; i++)
        ck_assert(y[i] == 2 * x[i % 3 * 4 + 3 - i / 3] + shift[0]);
    free_caller(&caller);
}
END_TEST

START_TEST(a_call_on_views_is_the_graph_alone) {
    Caller caller = new_caller(ARTIFACT("library"));
    float first, second;
    polc_tensor input, output;
    EXPECT_OK(call_update(caller.model, &first));
    EXPECT_OK(polc_view(caller.model, UPDATE, POLC_INPUT, 0, &input));
    EXPECT_OK(polc_view(caller.model, UPDATE, POLC_OUTPUT, 0, &output));
    TestGpuCounters before = test_gpu_counters();
    EXPECT_OK(polc_call_async(caller.model, UPDATE, &input, 1, &output, 1, caller.stream));
    ck_assert_int_eq(GROWTH(before, graph_launches), 1);
    ck_assert_int_eq(GROWTH(before, kernel_launches), 0);
    download(&caller, &second, output.data, sizeof second);
    ck_assert_int_gt(GROWTH(before, blas_calls_run), 0);
    ck_assert_float_lt(second, first);
    free_caller(&caller);
}
END_TEST

START_TEST(a_fault_in_a_queued_call_is_reported_once) {
    Caller caller = new_caller(ARTIFACT("guarded"));
    static const int64_t positions[] = {1, 2, 0, 1};
    int64_t *device_positions = upload(&caller, 0, positions, sizeof positions);
    for (int i = 0; i < 2; i++) {
        polc_tensor input = on_device(device_positions + 2 * i, I64, 1, DIMS(2));
        polc_tensor output = on_device(caller.memory + 256 + 8 * i, F32, 1, DIMS(2));
        EXPECT_OK(polc_call_async(caller.model, LOOKUP, &input, 1, &output, 1, caller.stream));
    }
    EXPECT(polc_synchronize(caller.model), POLC_INDEX_OUT_OF_RANGE, "index");
    EXPECT_OK(polc_synchronize(caller.model));
    float found[4];
    download(&caller, found, caller.memory + 256, sizeof found);
    ck_assert(found[0] == 11 && found[1] == 0 && found[2] == 10 && found[3] == 11);
    free_caller(&caller);
}
END_TEST

START_TEST(the_guard_skips_an_update_without_the_host) {
    Caller caller = new_caller(ARTIFACT("guarded"));
    float batches[2][BATCH_FLOATS], loss, expected;
    fill_batch(batches[0], NAN);
    fill_batch(batches[1], 1);
    float *device_batches = upload(&caller, 0, batches, sizeof batches);
    TestGpuCounters before = test_gpu_counters();
    for (int i = 0; i < 2; i++) {
        polc_tensor input = on_device(device_batches + i * BATCH_FLOATS, F32, 2, DIMS(6, 4));
        EXPECT_OK(polc_call_async(caller.model, UPDATE, &input, 1, NULL, 0, caller.stream));
    }
    ck_assert_int_eq(GROWTH(before, graph_launches), 2);
    ck_assert_int_eq(GROWTH(before, host_waits), 0);
    EXPECT(polc_synchronize(caller.model), POLC_NOT_FINITE, "not finite");
    EXPECT_OK(call_update(caller.model, &loss));

    polc_model *unharmed;
    EXPECT_OK(polc_create(&caller.artifact, NULL, &unharmed));
    for (int i = 0; i < 2; i++)
        EXPECT_OK(call_update(unharmed, &expected));
    ck_assert(loss == expected);
    polc_destroy(unharmed);
    free_caller(&caller);
}
END_TEST

static void begin_capture(const Caller *caller) {
    DRIVER_OK(cuStreamBeginCapture(caller->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUgraphExec end_capture(const Caller *caller) {
    CUgraph graph;
    CUgraphExec executable;
    DRIVER_OK(cuStreamEndCapture(caller->stream, &graph));
    DRIVER_OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    DRIVER_OK(cuGraphDestroy(graph));
    return executable;
}

START_TEST(each_replay_of_the_callers_graph_is_a_call) {
    Caller caller = new_caller(_i ? ARTIFACT("library") : ARTIFACT("guarded"));
    float batch[BATCH_FLOATS], loss, expected;
    fill_batch(batch, 1);
    polc_tensor input = on_device(upload(&caller, 0, batch, sizeof batch), F32, 2, DIMS(6, 4));
    EXPECT_OK(polc_call_async(caller.model, UPDATE, &input, 1, NULL, 0, caller.stream));
    begin_capture(&caller);
    for (int i = 0; i < 2; i++)
        EXPECT_OK(polc_call_async(caller.model, UPDATE, &input, 1, NULL, 0, caller.stream));
    CUgraphExec graph = end_capture(&caller);
    EXPECT_OK(polc_synchronize(caller.model));
    for (int i = 0; i < 3; i++)
        DRIVER_OK(cuGraphLaunch(graph, caller.stream));
    EXPECT_OK(call_update(caller.model, &loss));

    polc_model *plain;
    EXPECT_OK(polc_create(&caller.artifact, NULL, &plain));
    for (int i = 0; i < 1 + 3 * 2 + 1; i++)
        EXPECT_OK(call_update(plain, &expected));
    ck_assert(loss == expected);
    polc_destroy(plain);
    DRIVER_OK(cuGraphExecDestroy(graph));
    free_caller(&caller);
}
END_TEST

START_TEST(replays_and_calls_keep_their_own_bounds) {
    Caller caller = new_caller(ARTIFACT("guarded"));
    polc_tensor inputs[] = {
        on_device(upload(&caller, 0, x, sizeof x), F32, 2, DIMS(2, 3)),
        on_device(upload(&caller, 256, shift, sizeof shift), F32, 1, DIMS(3)),
    };
    polc_tensor outputs[] = {{0}, on_device(caller.memory + 512, F32, 0, NULL)};
    float y[12], total;
    EXPECT_OK(call_affine(caller.model, 2, y, &total));
    begin_capture(&caller);
    EXPECT_OK(polc_call_async(caller.model, AFFINE, inputs, 2, outputs, 2, caller.stream));
    CUgraphExec graph = end_capture(&caller);
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(call_affine(caller.model, 4, y, &total));
        ck_assert(total == 78);
        DRIVER_OK(cuGraphLaunch(graph, caller.stream));
        download(&caller, &total, outputs[1].data, sizeof total);
        ck_assert(total == 21);
    }
    DRIVER_OK(cuGraphExecDestroy(graph));
    free_caller(&caller);
}
END_TEST

START_TEST(a_fault_in_any_replay_is_reported) {
    Caller caller = new_caller(ARTIFACT("guarded"));
    polc_tensor input = on_device(caller.memory, I64, 1, DIMS(2));
    begin_capture(&caller);
    EXPECT_OK(polc_call_async(caller.model, LOOKUP, &input, 1, NULL, 0, caller.stream));
    CUgraphExec graph = end_capture(&caller);
    for (int64_t position = 0; position < 4; position++) {
        upload(&caller, 0, (int64_t[]){0, position}, 2 * sizeof position);
        DRIVER_OK(cuGraphLaunch(graph, caller.stream));
        ck_assert_int_eq(polc_synchronize(caller.model).code,
                         position < 2 ? POLC_OK : POLC_INDEX_OUT_OF_RANGE);
    }
    DRIVER_OK(cuGraphExecDestroy(graph));
    free_caller(&caller);
}
END_TEST

static bool is_cublas_loaded(void) {
    void *handle = dlopen("libcublas.so.13", RTLD_NOW | RTLD_NOLOAD);
    return handle && dlclose(handle) == 0;
}

START_TEST(cublas_is_loaded_only_when_used_and_runs_on_a_branch_of_the_graph) {
    Caller own = new_caller(ARTIFACT("guarded"));
    float own_loss, library_loss;
    EXPECT_OK(call_update(own.model, &own_loss));
    free_caller(&own);
    ck_assert(!is_cublas_loaded());

    Caller library = new_caller(ARTIFACT("library"));
    ck_assert(is_cublas_loaded());
    ck_assert_int_eq(test_gpu_counters().parallel_graphs, 1);
    EXPECT_OK(call_update(library.model, &library_loss));
    ck_assert_float_eq_tol(library_loss, own_loss, 1e-6);
    free_caller(&library);
}
END_TEST

/* Stops at the first error. */
static polc_status use_everything(polc_model *model) {
    float y[12], total, table[4];
    polc_tensor view;
    polc_named_tensor named = {"table", {table, {POLC_CPU, 0}, 1, F32, DIMS(4)}};
    polc_status status = call_affine(model, 2, y, &total);
    if (status.code == POLC_OK)
        status = call_update(model, &total);
    if (status.code == POLC_OK)
        status = polc_view(model, UPDATE, POLC_INPUT, 0, &view);
    if (status.code == POLC_OK)
        status = polc_call_async(model, UPDATE, &view, 1, NULL, 0, NULL);
    if (status.code == POLC_OK)
        status = polc_read_state(model, &named, 1);
    return status.code == POLC_OK ? polc_write_state(model, &named, 1) : status;
}

START_TEST(any_driver_call_may_fail) {
    polc_artifact artifact;
    polc_options options = {.flags = _i ? POLC_NO_GRAPH : 0};
    EXPECT_OK(polc_open(ARTIFACT("library"), &artifact));
    int64_t nth = 1;
    for (bool has_failed = true; has_failed; nth++) {
        TestGpuCounters before = test_gpu_counters();
        test_gpu_fail_call(NULL, nth);
        polc_model *model = NULL;
        polc_status status = polc_create(&artifact, &options, &model);
        if (status.code == POLC_OK)
            status = use_everything(model);
        bool is_reported = status.code != POLC_OK && status.message[0];
        ck_assert_msg(is_reported == GROWTH(before, injected_failures), "call %d: '%s'", (int)nth,
                      status.message);
        polc_destroy(model);
        has_failed = GROWTH(before, injected_failures) > 0;
        const char *violation = test_gpu_take_violation();
        ck_assert_msg(!*violation && test_gpu_counters().live_objects == 0,
                      "after call %d failed with '%s': %s", (int)nth, status.message,
                      *violation ? violation : "a leak");
    }
    ck_assert_int_gt(nth, 100);
    polc_close(&artifact);
}
END_TEST

START_TEST(the_callers_context_is_left_as_it_was) {
    polc_artifact artifact;
    polc_model *model;
    CUcontext current;
    EXPECT_OK(polc_open(ARTIFACT("guarded"), &artifact));
    EXPECT(polc_create(&artifact, &(polc_options){.device_id = 99}, &model), POLC_UNAVAILABLE, "");
    EXPECT_OK(polc_create(&artifact, NULL, &model));
    EXPECT_OK(use_everything(model));
    DRIVER_OK(cuCtxGetCurrent(&current));
    ck_assert_ptr_null(current);
    polc_destroy(model);
    polc_close(&artifact);
    expect_nothing_left();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("cuda");
    TCase *tests = tcase_create("runtime");
    tcase_add_test(tests, a_host_call_is_one_graph_launch_and_one_pinned_copy_each_way);
    tcase_add_loop_test(tests, device_tensors_of_any_strides_never_visit_the_host, 0, 2);
    tcase_add_test(tests, a_call_on_views_is_the_graph_alone);
    tcase_add_test(tests, a_fault_in_a_queued_call_is_reported_once);
    tcase_add_test(tests, the_guard_skips_an_update_without_the_host);
    tcase_add_loop_test(tests, each_replay_of_the_callers_graph_is_a_call, 0, 2);
    tcase_add_test(tests, replays_and_calls_keep_their_own_bounds);
    tcase_add_test(tests, a_fault_in_any_replay_is_reported);
    tcase_add_test(tests, cublas_is_loaded_only_when_used_and_runs_on_a_branch_of_the_graph);
    tcase_add_loop_test(tests, any_driver_call_may_fail, 0, 2);
    tcase_add_test(tests, the_callers_context_is_left_as_it_was);
    suite_add_tcase(suite, tests);
    return suite;
}
