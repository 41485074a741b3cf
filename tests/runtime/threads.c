/* The thread pool and polc_copy_state. This suite is also built under ThreadSanitizer. */
#include "tests/runtime/expect.h"
#include "tests/runtime/toy.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

enum { ROUNDS = 300, ASLEEP_MICROSECONDS = 3000 };

static const int thread_counts[] = {1, 2, 3, 8, 16, 64};

static polc_model *new_toy(int threads) {
    polc_artifact artifact = toy_artifact();
    polc_model *model = NULL;
    EXPECT_OK(polc_create(&artifact, &(polc_options){.threads = threads}, &model));
    return model;
}

static void advance(polc_model *model) {
    EXPECT_OK(polc_call_dense(model, TOY_ADVANCE, NULL, NULL, NULL));
}

/* How often the state has been advanced. Fails if it holds part of an advance. */
static int advances(polc_model *model) {
    float sums[2] = {0};
    EXPECT_OK(polc_call_dense(model, TOY_TOTALS, NULL, (void *const[]){sums}, NULL));
    if (sums[0] != sums[1] || (int)sums[0] % TOY_TILES != 0)
        ck_abort_msg("half an update: the sums are %g and %g", sums[0], sums[1]);
    return (int)sums[0] / TOY_TILES;
}

static void advance_and_verify(polc_model *model) {
    for (int round = 1; round <= ROUNDS; round++) {
        advance(model);
        if (advances(model) != round)
            ck_abort_msg("a tile was lost, or run twice, in round %d", round);
        if (round % 50 == 0)
            usleep(ASLEEP_MICROSECONDS);
    }
}

START_TEST(each_tile_runs_once_and_in_its_stage) {
    polc_model *model = new_toy(thread_counts[_i]);
    advance_and_verify(model);
    polc_destroy(model);
}
END_TEST

START_TEST(many_threads_on_one_cpu_finish) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    polc_model *by_default = new_toy(0), *crowded = new_toy(16);
    ck_assert_int_eq(by_default->threads, 1);
    advance_and_verify(crowded);
    polc_destroy(by_default);
    polc_destroy(crowded);
}
END_TEST

START_TEST(workers_stop_in_any_state) {
    for (int i = 0; i < 30; i++) {
        polc_model *model = new_toy(4);
        advance(model);
        usleep((useconds_t)(i % 3 * ASLEEP_MICROSECONDS / 2));
        polc_destroy(model);
    }
}
END_TEST

typedef struct {
    polc_model *model, *other;
    atomic_bool *is_over;
} Job;

static void *learn(void *argument) {
    const Job *job = argument;
    for (int round = 0; round < ROUNDS; round++)
        advance(job->model);
    return NULL;
}

static void *follow(void *argument) {
    const Job *job = argument;
    while (!atomic_load(job->is_over)) {
        EXPECT_OK(polc_copy_state(job->model, job->other, NULL));
        advances(job->model);
    }
    return NULL;
}

START_TEST(callers_of_one_instance_take_turns) {
    Job job = {new_toy(2)};
    pthread_t second;
    ck_assert_int_eq(pthread_create(&second, NULL, learn, &job), 0);
    learn(&job);
    pthread_join(second, NULL);
    ck_assert_int_eq(advances(job.model), 2 * ROUNDS);
    polc_destroy(job.model);
}
END_TEST

START_TEST(a_collector_never_sees_half_an_update) {
    atomic_bool is_over = false;
    polc_model *learner = new_toy(3), *collector = new_toy(1);
    Job following = {collector, learner, &is_over};
    pthread_t followers[2];
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&followers[i], NULL, follow, &following), 0);
    learn(&(Job){learner});
    atomic_store(&is_over, true);
    for (int i = 0; i < 2; i++)
        pthread_join(followers[i], NULL);
    EXPECT_OK(polc_copy_state(collector, learner, "left, right"));
    ck_assert_int_eq(advances(collector), ROUNDS);
    polc_destroy(learner);
    polc_destroy(collector);
}
END_TEST

START_TEST(opposite_copies_do_not_deadlock) {
    atomic_bool is_over = false;
    polc_model *first = new_toy(1), *second = new_toy(1);
    Job following = {first, second, &is_over};
    pthread_t follower;
    ck_assert_int_eq(pthread_create(&follower, NULL, follow, &following), 0);
    for (int round = 0; round < ROUNDS; round++) {
        advance(second);
        EXPECT_OK(polc_copy_state(second, first, NULL));
        advances(second);
    }
    atomic_store(&is_over, true);
    pthread_join(follower, NULL);
    polc_destroy(first);
    polc_destroy(second);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("threads");
    tcase_add_loop_test(tests, each_tile_runs_once_and_in_its_stage, 0,
                        sizeof thread_counts / sizeof *thread_counts);
    tcase_add_test(tests, many_threads_on_one_cpu_finish);
    tcase_add_test(tests, workers_stop_in_any_state);
    tcase_add_test(tests, callers_of_one_instance_take_turns);
    tcase_add_test(tests, a_collector_never_sees_half_an_update);
    tcase_add_test(tests, opposite_copies_do_not_deadlock);
    Suite *suite = suite_create("threads");
    suite_add_tcase(suite, tests);
    return suite;
}
