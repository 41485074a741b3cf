/* State through the C API: reading, writing, copying, saving and loading. */
#include "tests/runtime/learner_case.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static const char CHECKPOINT[] = "learner.safetensors";

START_TEST(written_state_is_seen_by_the_next_call) {
    polc_model *model = new_learner(_i, 0);
    action_hash(model);
    float zero = 0, bias[] = {1, 2, 3}, obs[OBS] = {1}, action[ACTIONS], back[2 * ACTIONS] = {0};
    polc_named_tensor written[] = {
        {"actor.2.weight", floats(&zero, 2, DIMS(ACTIONS, 24), DIMS(0, 0))},
        {"actor.2.bias", floats(bias + 2, 1, DIMS(ACTIONS), DIMS(-1))},
    };
    EXPECT_OK(polc_write_state(model, written, 2));
    EXPECT_OK(learner_act(model, &(learner_act_in){obs, 1}, &(learner_act_out){action}));
    ck_assert(action[0] == 3 && action[1] == 2 && action[2] == 1);
    polc_named_tensor read = {"actor.2.bias", floats(back, 1, DIMS(ACTIONS), DIMS(2))};
    EXPECT_OK(polc_read_state(model, &read, 1));
    ck_assert(back[0] == 3 && back[1] == 0 && back[4] == 1);
    polc_destroy(model);
}
END_TEST

START_TEST(one_wrong_tensor_stops_the_whole_write) {
    polc_model *model = new_learner(_i, 0);
    uint64_t before = state_hash(model);
    float values[4] = {0};
    polc_named_tensor tensors[] = {{"table", floats(values, 1, DIMS(4), NULL)},
                                   {"actor.2.bias", floats(values, 1, DIMS(4), NULL)}};
    EXPECT(polc_write_state(model, tensors, 2), POLC_INVALID_ARGUMENT,
           "state 'actor.2.bias' must be f32[3], but is f32[4]");
    tensors[1].name = "critic";
    EXPECT(polc_write_state(model, tensors, 2), POLC_INVALID_ARGUMENT, "no state named 'critic'");
    ck_assert(state_hash(model) == before);
    polc_destroy(model);
}
END_TEST

static polc_model *open_model(const char *path, int32_t device, polc_artifact *out_artifact) {
    polc_model *model = NULL;
    EXPECT_OK(polc_open(path, out_artifact));
    EXPECT_OK(polc_create(out_artifact, &(polc_options){.device = device}, &model));
    return model;
}

START_TEST(a_collector_of_another_artifact_follows_the_learner) {
    polc_artifact artifact;
    polc_model *collector = open_model(COLLECTOR_PATH, _i, &artifact);
    polc_model *learner = new_learner(_i, 1);
    for (int round = 0; round < 3; round++) {
        update(learner, 1);
        ck_assert(action_hash(collector) != action_hash(learner));
        EXPECT_OK(polc_copy_state(collector, learner, round ? "actor.0,actor.2" : NULL));
        ck_assert(action_hash(collector) == action_hash(learner));
    }
    uint64_t before = state_hash(learner);
    EXPECT(polc_copy_state(collector, learner, "act"), POLC_INVALID_ARGUMENT, "under 'act'");
    EXPECT(polc_copy_state(learner, collector, NULL), POLC_INVALID_ARGUMENT, "named 'table'");
    EXPECT(polc_copy_state(learner, NULL, NULL), POLC_INVALID_ARGUMENT, "NULL");
    EXPECT(try_update(collector), POLC_INCOMPATIBLE, "not an instance of learner");
    ck_assert(state_hash(learner) == before);
    polc_destroy(learner);
    polc_destroy(collector);
    polc_close(&artifact);
}
END_TEST

static void copy_file(const char *from, const char *to) {
    size_t size;
    char *bytes = get_file(from, &size);
    put_file(to, bytes, size);
    free(bytes);
}

START_TEST(a_recompiled_artifact_opens_beside_the_old_one) {
    polc_artifact first, second, again;
    copy_file(COLLECTOR_PATH, "model.so");
    EXPECT_OK(polc_open("model.so", &first));
    copy_file(GUARDED_PATH, "model.so");
    EXPECT_OK(polc_open("model.so", &second));
    EXPECT_OK(polc_open("model.so", &again));
    ck_assert(first.info && strcmp(first.info->name, "collector") == 0);
    ck_assert(second.info && strcmp(second.info->name, "guarded") == 0);
    ck_assert_ptr_eq(again.api, second.api);
    polc_close(&first);
    polc_close(&second);
    polc_close(&again);
}
END_TEST

START_TEST(a_resumed_run_has_the_bits_of_an_unbroken_one) {
    polc_model *unbroken = new_learner(_i, 1), *resumed = new_learner(_i, 2);
    update(unbroken, 2);
    EXPECT_OK(polc_save(unbroken, CHECKPOINT));
    update(unbroken, 2);
    update(resumed, 1);
    action_hash(resumed); /* Whatever it packs now must not outlive the load. */
    EXPECT_OK(polc_load(resumed, CHECKPOINT, 0));
    update(resumed, 2);
    ck_assert(state_hash(resumed) == state_hash(unbroken));
    ck_assert(action_hash(resumed) == action_hash(unbroken));
    polc_destroy(unbroken);
    polc_destroy(resumed);
}
END_TEST

START_TEST(the_guard_leaves_all_state_as_it_was) {
    polc_artifact artifact;
    polc_model *guarded = open_model(GUARDED_PATH, _i, &artifact);
    update(guarded, 1);
    uint64_t before = state_hash(guarded), actions = action_hash(guarded);
    float obs[BATCH * OBS] = {0}, target[BATCH * ACTIONS] = {[7] = NAN};
    EXPECT(learner_update(guarded, &(learner_update_in){obs, target}, NULL), POLC_NOT_FINITE,
           "update: a loss or a gradient is not finite");
    /* Only the count of calls has moved on, from 1, and its sign tells of the skip. */
    int64_t calls = 0;
    const polc_info *info = polc_model_info(guarded);
    int32_t index = polc_find_tensor(info->states, info->state_count, "polc.calls.update");
    polc_named_tensor count = {"polc.calls.update", polc_host_tensor(info->states[index], &calls)};
    EXPECT_OK(polc_read_state(guarded, &count, 1));
    ck_assert_int_eq(calls, -2);
    calls = 1;
    EXPECT_OK(polc_write_state(guarded, &count, 1));
    ck_assert(state_hash(guarded) == before && action_hash(guarded) == actions);
    update(guarded, 1);
    ck_assert(state_hash(guarded) != before);
    polc_destroy(guarded);
    polc_close(&artifact);
}
END_TEST

START_TEST(a_checkpoint_moves_between_devices) {
    polc_model *device = new_learner(_i, 1), *host = new_learner(POLC_CPU, 2);
    update(device, 1);
    EXPECT_OK(polc_save(device, CHECKPOINT));
    EXPECT_OK(polc_load(host, CHECKPOINT, 0));
    ck_assert(state_hash(host) == state_hash(device));
    update(host, 1);
    EXPECT_OK(polc_save(host, CHECKPOINT));
    EXPECT_OK(polc_load(device, CHECKPOINT, 0));
    ck_assert(state_hash(host) == state_hash(device));
    polc_destroy(device);
    polc_destroy(host);
}
END_TEST

static void load_damaged(polc_model *model, const char *bytes, size_t size, size_t place) {
    put_file("damaged", bytes, size);
    if (polc_load(model, "damaged", POLC_PARTIAL).code == POLC_OK)
        ck_abort_msg("a file of %zu bytes loads with damage at byte %zu", size, place);
}

START_TEST(no_cut_and_no_changed_byte_goes_unnoticed) {
    polc_model *model = new_learner(POLC_CPU, 1);
    EXPECT_OK(polc_save(model, CHECKPOINT));
    update(model, 1);
    uint64_t before = state_hash(model);
    size_t size;
    char *bytes = get_file(CHECKPOINT, &size);
    for (size_t place = 0; place < size; place++) {
        load_damaged(model, bytes, place, place);
        char bit = (char)(1 << place % 8);
        bytes[place] = (char)(bytes[place] ^ bit);
        load_damaged(model, bytes, size, place);
        bytes[place] = (char)(bytes[place] ^ bit);
    }
    ck_assert(state_hash(model) == before);
    free(bytes);
    polc_destroy(model);
}
END_TEST

static void limit_file_size(rlim_t bytes) {
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    setrlimit(RLIMIT_FSIZE, &limit);
}

static void expect_only_checkpoint(uint64_t hash) {
    polc_model *model = new_learner(POLC_CPU, 99);
    EXPECT_OK(polc_load(model, CHECKPOINT, 0));
    ck_assert(state_hash(model) == hash);
    ck_assert_int_eq(count_files(), 1);
    polc_destroy(model);
}

START_TEST(a_full_disk_keeps_the_previous_checkpoint) {
    polc_model *model = new_learner(POLC_CPU, 1);
    EXPECT_OK(polc_save(model, CHECKPOINT));
    uint64_t saved = state_hash(model);
    update(model, 1);
    signal(SIGXFSZ, SIG_IGN);
    limit_file_size(3000);
    polc_status status = polc_save(model, CHECKPOINT);
    limit_file_size(RLIM_INFINITY);
    EXPECT(status, POLC_IO_ERROR, "cannot write");
    EXPECT(polc_save(model, "/dev/full"), POLC_IO_ERROR, "No space left on device");
    EXPECT(polc_save(model, "no/such/folder"), POLC_IO_ERROR, "No such file or directory");
    expect_only_checkpoint(saved);
    polc_destroy(model);
}
END_TEST

static void die_at_once(int number) {
    (void)number;
    raise(SIGKILL);
}

START_TEST(a_kill_during_a_save_keeps_the_previous_checkpoint) {
    polc_model *model = new_learner(POLC_CPU, 1);
    EXPECT_OK(polc_save(model, CHECKPOINT));
    for (rlim_t written = 0; written < 4000; written += 500) {
        pid_t child = fork();
        if (child == 0) {
            polc_model *other = new_learner(POLC_CPU, 2);
            signal(SIGXFSZ, die_at_once);
            limit_file_size(written);
            _exit(polc_save(other, CHECKPOINT).code);
        }
        int outcome = 0;
        waitpid(child, &outcome, 0);
        ck_assert(WIFSIGNALED(outcome) && WTERMSIG(outcome) == SIGKILL);
        expect_only_checkpoint(state_hash(model));
    }
    polc_destroy(model);
}
END_TEST

START_TEST(a_save_keeps_links_and_permissions) {
    polc_model *model = new_learner(POLC_CPU, 1);
    put_file(CHECKPOINT, "old", 3);
    ck_assert(chmod(CHECKPOINT, 0640) == 0 && symlink(CHECKPOINT, "latest") == 0);
    EXPECT_OK(polc_save(model, "latest"));
    struct stat link, file;
    ck_assert(lstat("latest", &link) == 0 && S_ISLNK(link.st_mode) && remove("latest") == 0);
    ck_assert(stat(CHECKPOINT, &file) == 0 && (file.st_mode & 0777) == 0640);
    expect_only_checkpoint(state_hash(model));
    polc_destroy(model);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_in_folder("state");
    ADD_ON_DEVICES(tests, written_state_is_seen_by_the_next_call);
    ADD_ON_DEVICES(tests, one_wrong_tensor_stops_the_whole_write);
    ADD_ON_DEVICES(tests, a_collector_of_another_artifact_follows_the_learner);
    ADD_ON_DEVICES(tests, a_resumed_run_has_the_bits_of_an_unbroken_one);
    ADD_ON_DEVICES(tests, the_guard_leaves_all_state_as_it_was);
    ADD_ON_DEVICES(tests, a_checkpoint_moves_between_devices);
    tcase_add_test(tests, a_recompiled_artifact_opens_beside_the_old_one);
    tcase_add_test(tests, no_cut_and_no_changed_byte_goes_unnoticed);
    tcase_add_test(tests, a_full_disk_keeps_the_previous_checkpoint);
    tcase_add_test(tests, a_kill_during_a_save_keeps_the_previous_checkpoint);
    tcase_add_test(tests, a_save_keeps_links_and_permissions);
    Suite *suite = suite_create("state");
    suite_add_tcase(suite, tests);
    return suite;
}
