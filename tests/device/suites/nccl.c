/* The stand-in for NCCL, with a process for each rank. */
#include "tests/device/suites/rig.h"

#include "tests/device/libraries/nccl.h"

#include <sys/wait.h>
#include <unistd.h>

enum { ELEMENTS = 1000 };

typedef struct {
    int rank, count;
    ncclUniqueId id;
    ncclComm_t comm;
    CUstream stream;
    CUdeviceptr values; /* Element i starts as i + rank. */
} Rank;

static void run_ranks(int count, void (*work)(Rank *self)) {
    Rank self = {.count = count};
    OK(ncclGetUniqueId(&self.id));
    for (; self.rank < count; self.rank++) {
        if (check_fork() == 0) {
            work(&self);
            _exit(0);
        }
    }
    for (int i = 0; i < count; i++) {
        int status;
        ck_assert_int_gt(wait(&status), 0);
        ck_assert_int_eq(status, 0);
    }
}

static ncclResult_t init(Rank *self) {
    return ncclCommInitRank(&self->comm, self->count, self->id, self->rank);
}

static void join(Rank *self) {
    float values[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = (float)(i + self->rank);
    open_device(self->rank);
    self->stream = new_stream();
    self->values = new_memory(values, sizeof values);
    OK(init(self));
}

static ncclResult_t sum(const Rank *self, size_t count) {
    return ncclAllReduce((void *)self->values, (void *)self->values, count, ncclFloat32, ncclSum,
                         self->comm, self->stream);
}

static CUgraphExec warm_up_and_capture(const Rank *self) {
    OK(sum(self, ELEMENTS));
    OK(cuStreamSynchronize(self->stream));
    begin_capture(self->stream);
    OK(sum(self, ELEMENTS));
    return end_capture(self->stream);
}

static void sum_four_times(Rank *self) {
    join(self);
    CUgraphExec graph = warm_up_and_capture(self);
    for (int i = 0; i < 3; i++)
        OK(cuGraphLaunch(graph, self->stream));
    OK(cuGraphExecDestroy(graph));
    OK(ncclCommDestroy(self->comm));
    float values[ELEMENTS];
    OK(cuMemcpyDtoH(values, self->values, sizeof values));
    int n = self->count, expected = (n * (ELEMENTS - 1) + n * (n - 1) / 2) * n * n * n;
    ck_assert_float_eq(values[ELEMENTS - 1], (float)expected);
    ck_assert_int_eq(test_gpu_counters().collectives_run, 4);
    ck_assert_int_eq(test_gpu_counters().violations, 0);
}

static void share_a_gpu(Rank *self) {
    open_device(0);
    REFUSED(init(self), ncclInvalidUsage, "the same GPU");
}

static void claim_one_rank(Rank *self) {
    open_device(self->rank);
    self->rank = 0;
    REFUSED(init(self), ncclInvalidUsage, "who is rank 0");
}

static void fail_to_join(Rank *self) {
    open_device(self->rank);
    test_gpu_fail_call("ncclCommInitRank", self->rank);
    ck_assert_int_eq(init(self), self->rank ? ncclUnhandledCudaError : ncclSystemError);
}

static void disagree_on_the_count(Rank *self) {
    join(self);
    OK(sum(self, ELEMENTS - (size_t)self->rank));
    REFUSED(cuStreamSynchronize(self->stream), CUDA_ERROR_LAUNCH_FAILED, "disagree on the count");
}

static void capture_on_one_rank(Rank *self) {
    join(self);
    CUgraphExec graph = warm_up_and_capture(self);
    OK(self->rank ? (int)cuGraphLaunch(graph, self->stream) : (int)sum(self, ELEMENTS));
    REFUSED(cuStreamSynchronize(self->stream), CUDA_ERROR_LAUNCH_FAILED, "some have not");
}

static void break_the_order_of_things(Rank *self) {
    join(self);
    begin_capture(self->stream);
    REFUSED(sum(self, ELEMENTS), ncclInvalidUsage, "run once before");
    end_capture(self->stream);
    REFUSED(ncclAllReduce((void *)self->values, (void *)(self->values + 4), 2, ncclFloat32, ncclSum,
                          self->comm, self->stream),
            ncclInvalidArgument, "overlap");
    warm_up_and_capture(self);
    REFUSED(ncclCommDestroy(self->comm), ncclInvalidUsage, "graphs must be destroyed before");
}

static void outlive_a_rank_by_polling(Rank *self) {
    join(self);
    if (self->rank == 1)
        return;
    OK(sum(self, ELEMENTS));
    for (int poll = 0; poll < 500; poll++) {
        ncclResult_t error;
        ck_assert_int_eq(cuStreamQuery(self->stream), CUDA_ERROR_NOT_READY);
        OK(ncclCommGetAsyncError(self->comm, &error));
        ck_assert_int_eq(error, ncclSuccess);
    }
    OK(ncclCommAbort(self->comm));
    OK(cuStreamSynchronize(self->stream));
}

static void wait_for_a_rank_that_has_gone(Rank *self) {
    join(self);
    if (self->rank == 1)
        return;
    OK(sum(self, ELEMENTS));
    REFUSED(cuStreamSynchronize(self->stream), CUDA_ERROR_LAUNCH_FAILED, "would never end");
}

START_TEST(ranks_sum_in_and_out_of_graphs) {
    run_ranks(_i, sum_four_times);
}
END_TEST

static void (*const mishaps[])(Rank *) = {
    share_a_gpu,
    claim_one_rank,
    fail_to_join,
    disagree_on_the_count,
    capture_on_one_rank,
    break_the_order_of_things,
    outlive_a_rank_by_polling,
    wait_for_a_rank_that_has_gone,
};

START_TEST(a_mishap_is_an_error_and_not_a_hang) {
    run_ranks(2, mishaps[_i]);
}
END_TEST

void add_nccl_tests(Suite *suite) {
    TCase *tests = add_case(suite, "nccl");
    tcase_add_loop_test(tests, ranks_sum_in_and_out_of_graphs, 1, 5);
    tcase_add_loop_test(tests, a_mishap_is_an_error_and_not_a_hang, 0, COUNT(mishaps));
}
