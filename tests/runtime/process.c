/* The CPU device within a process: CPU limits, idle threads, signals, forks, caches and shares. */
#include "runtime/process.h"

#include "runtime/cpu/sharing.h"
#include "tests/runtime/expect.h"
#include "tests/runtime/folder.h"
#include "tests/runtime/toy.h"

#include <dirent.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void put_text(const char *path, const char *text) {
    put_file(path, text, strlen(text));
}

START_TEST(cgroup_v2_gives_the_tightest_quota) {
    mkdir("root", 0700);
    mkdir("root/pod", 0700);
    mkdir("root/pod/job", 0700);
    put_text("membership", "0::/pod/job\n");
    put_text("root/pod/job/cpu.max", "max 100000\n");
    ck_assert_int_eq(cgroup_cpu_limit("membership", "root"), INT_MAX);
    put_text("root/pod/cpu.max", "450000 100000\n");
    ck_assert_int_eq(cgroup_cpu_limit("membership", "root"), 4);
    put_text("root/cpu.max", "50000 100000\n");
    ck_assert_int_eq(cgroup_cpu_limit("membership", "root"), 1);
    ck_assert_int_eq(cgroup_cpu_limit("missing", "root"), INT_MAX);
}
END_TEST

START_TEST(cgroup_v1_is_found_at_a_containers_root) {
    mkdir("root", 0700);
    mkdir("root/cpu,cpuacct", 0700);
    put_text("membership", "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n");
    put_text("root/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put_text("root/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    ck_assert_int_eq(cgroup_cpu_limit("membership", "root"), INT_MAX);
    put_text("root/cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
    ck_assert_int_eq(cgroup_cpu_limit("membership", "root"), 3);
}
END_TEST

static polc_model *running_toy(int threads) {
    polc_artifact artifact = toy_artifact();
    polc_model *model = NULL;
    EXPECT_OK(polc_create(&artifact, &(polc_options){.threads = threads}, &model));
    EXPECT_OK(polc_call_dense(model, TOY_ADVANCE, NULL, NULL, NULL));
    return model;
}

/* The pool's threads whose line in /proc holds `state`, such as "S" for asleep. */
static int count_workers(const char *state) {
    char wanted[32], path[PATH_MAX];
    snprintf(wanted, sizeof wanted, "(polc) %s", state);
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; tasks && (task = readdir(tasks));) {
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        char line[64] = "";
        FILE *file = fopen(path, "r");
        count += file && fgets(line, sizeof line, file) && strstr(line, wanted);
        if (file)
            fclose(file);
    }
    if (tasks)
        closedir(tasks);
    return count;
}

static bool workers_come_to(const char *state, int count) {
    for (int tries = 0; tries < 10000 && count_workers(state) != count; tries++)
        usleep(1000);
    return count_workers(state) == count;
}

START_TEST(idle_workers_sleep_and_end_with_their_model) {
    polc_model *model = running_toy(4);
    ck_assert(workers_come_to("S", 3));
    polc_destroy(model);
    ck_assert(workers_come_to("", 0));
}
END_TEST

START_TEST(signals_never_reach_a_worker) {
    polc_model *model = running_toy(4);
    sigset_t user;
    sigemptyset(&user);
    sigaddset(&user, SIGUSR1);
    sigprocmask(SIG_BLOCK, &user, NULL);
    kill(getpid(), SIGUSR1); /* A worker that took it would end the process. */
    ck_assert_int_eq(sigwaitinfo(&user, NULL), SIGUSR1);
    polc_destroy(model);
}
END_TEST

static int use_after_fork(polc_model *inherited) {
    polc_status status = polc_call_dense(inherited, TOY_ADVANCE, NULL, NULL, NULL);
    polc_destroy(inherited);
    polc_model *own = running_toy(3);
    polc_destroy(own);
    return status.code == POLC_UNAVAILABLE && strstr(status.message, "fork") ? 0 : 1;
}

START_TEST(a_forked_child_creates_its_own_model) {
    polc_model *model = running_toy(4);
    pid_t child = fork();
    if (child == 0)
        _exit(use_after_fork(model));
    int outcome = -1;
    waitpid(child, &outcome, 0);
    ck_assert_int_eq(outcome, 0);
    EXPECT_OK(polc_call_dense(model, TOY_ADVANCE, NULL, NULL, NULL));
    polc_destroy(model);
}
END_TEST

static bool prepares_totals(polc_model *model) {
    double seconds[2] = {0};
    EXPECT_OK(polc_time_stages(model, TOY_TOTALS, seconds));
    EXPECT_OK(polc_call_async(model, TOY_TOTALS, NULL, 0, NULL, 0, NULL));
    EXPECT_OK(polc_synchronize(model));
    EXPECT_OK(polc_time_stages(model, TOY_TOTALS, NULL));
    return seconds[0] > 0;
}

START_TEST(a_cache_is_filled_only_after_a_change_of_state) {
    polc_model *model = running_toy(2);
    ck_assert(prepares_totals(model));
    ck_assert(!prepares_totals(model));
    EXPECT_OK(polc_call_dense(model, TOY_ADVANCE, NULL, NULL, NULL));
    ck_assert(prepares_totals(model));
    EXPECT_OK(polc_copy_state(model, model, "left"));
    ck_assert(prepares_totals(model));
    ck_assert(!prepares_totals(model));
    polc_destroy(model);
}
END_TEST

/* The shares of one stage, in which each task has the given tiles and work. */
static Shares shares_of(const CpuTask *tasks, int count, int threads, Heap *heap,
                        Sharing *out_sharing) {
    CpuStage stage = {CPU_TASKS, 0, count, tasks};
    CpuEntry entry = {.stages = {(const CpuStage *const[]){&stage}, 1}, .stage_count = 1};
    polc_status status;
    DeviceSetup setup = {&(polc_info){0}, &(CpuProgram){.entries = &entry}, .members = 1,
                         .threads = threads, .heap = heap};
    ck_assert(sharing_plan(&setup, NULL, out_sharing, &status));
    return out_sharing->entries[0].stages[0].shares;
}

START_TEST(little_work_stays_on_one_thread) {
    Heap heap = {0};
    Sharing sharing;
    ck_assert_int_lt(shares_of(&(CpuTask){NULL, 64, 100000}, 1, 16, &heap, &sharing).threads, 2);
    ck_assert_int_eq(sharing.threads, 1);
    ck_assert_int_eq(shares_of(&(CpuTask){NULL, 64, 3000000}, 1, 2, &heap, &sharing).threads, 2);
    ck_assert(sharing.entries[0].is_brief);
    heap_clear(&heap);
}
END_TEST

START_TEST(shares_are_even_and_cover_every_tile) {
    enum { TILES = 37, TASKS = 3, WORK = TILES * 1000000 };
    const CpuTask tasks[TASKS] = {{NULL, TILES, WORK}, {NULL, TILES, WORK}, {NULL, TILES, WORK}};
    Heap heap = {0};
    Sharing sharing;
    Shares shares = shares_of(tasks, TASKS, _i, &heap, &sharing);
    ck_assert_int_eq(shares.threads, _i);
    int visits[TILES] = {0};
    for (int thread = 0; thread < shares.threads; thread++) {
        int owned = 0;
        for (uint32_t i = shares.starts[thread]; i < shares.starts[thread + 1]; i++)
            for (int64_t tile = sharing.pieces[i].first; tile < sharing.pieces[i].end; tile++)
                visits[tile]++, owned++;
        ck_assert_int_le(abs(owned * _i - TASKS * TILES), _i);
    }
    for (int tile = 0; tile < TILES; tile++)
        ck_assert_int_eq(visits[tile], TASKS);
    heap_clear(&heap);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_in_folder("process");
    tcase_add_test(tests, cgroup_v2_gives_the_tightest_quota);
    tcase_add_test(tests, cgroup_v1_is_found_at_a_containers_root);
    tcase_add_test(tests, idle_workers_sleep_and_end_with_their_model);
    tcase_add_test(tests, signals_never_reach_a_worker);
    tcase_add_test(tests, a_forked_child_creates_its_own_model);
    tcase_add_test(tests, a_cache_is_filled_only_after_a_change_of_state);
    tcase_add_test(tests, little_work_stays_on_one_thread);
    tcase_add_loop_test(tests, shares_are_even_and_cover_every_tile, 2, 20);
    Suite *suite = suite_create("process");
    suite_add_tcase(suite, tests);
    return suite;
}
