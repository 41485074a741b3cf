/* What shows only at scale: a soak run, and tensors of more than 2^31 elements. */
#include "huge.h"
#include "recurrent.h"
#include "tests/runtime/expect.h"

#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { UPDATES = 100000, WARM_UP = 100, MOST_ELEMENTS = 1024, MOST_INPUTS = 8, SLACK_KIB = 256 };

static void randomise(const polc_tensor_info *info, void *data, unsigned short seed[3]) {
    for (int64_t i = 0; i < info->bytes / (info->dtype.bits / 8); i++) {
        double fraction = erand48(seed);
        if (info->dtype.code == POLC_FLOAT)
            ((float *)data)[i] = (float)(2 * fraction - 1);
        else if (info->dtype.code == POLC_INT)
            ((int64_t *)data)[i] = fraction < 0.5;
        else
            ((bool *)data)[i] = fraction < 0.2;
    }
}

static void run_updates(polc_model *model, int count, unsigned short seed[3]) {
    static int64_t memory[MOST_INPUTS][MOST_ELEMENTS];
    const polc_info *info = polc_model_info(model);
    int32_t index = polc_find_entry(info, "update");
    const polc_entry_info *entry = info->entries[index];
    const void *inputs[MOST_INPUTS];
    ck_assert_int_le(entry->input_count, MOST_INPUTS);
    for (int step = 0; step < count; step++) {
        for (int32_t i = 0; i < entry->input_count; i++) {
            randomise(entry->inputs[i], memory[i], seed);
            inputs[i] = memory[i];
        }
        EXPECT_OK(polc_call_dense(model, index, inputs, NULL, NULL));
    }
}

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void expect_finite(polc_model *model, const polc_tensor_info *state) {
    float values[MOST_ELEMENTS] = {0};
    ck_assert_int_le(state->bytes, sizeof values);
    polc_named_tensor named = {state->name, polc_host_tensor(state, values)};
    EXPECT_OK(polc_read_state(model, &named, 1));
    for (size_t i = 0; i < (size_t)state->bytes / sizeof *values; i++)
        if (!isfinite(values[i]))
            ck_abort_msg("%s is not finite", state->name);
}

START_TEST(recurrent_updates_stay_finite_in_flat_memory) {
    polc_model *model = NULL;
    unsigned short seed[3] = {1, 2, 3};
    EXPECT_OK(recurrent_create(NULL, &model));
    run_updates(model, WARM_UP, seed);
    long before = peak_kib();
    run_updates(model, UPDATES, seed);
    ck_assert_int_le(peak_kib(), before + SLACK_KIB);
    const polc_info *info = polc_model_info(model);
    for (int32_t i = 0; i < info->state_count; i++)
        if (info->states[i]->dtype.code == POLC_FLOAT)
            expect_finite(model, info->states[i]);
    polc_destroy(model);
}
END_TEST

/* Pages that are only read take no memory. */
START_TEST(indices_are_right_beyond_two_to_the_31) {
    const int64_t rows = HUGE_PICK_IN_X_DIM0, columns = HUGE_PICK_IN_X_DIM1, size = rows * columns;
    ck_assert_int_gt(size, INT32_MAX);
    uint8_t *x = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(x, MAP_FAILED);
    madvise(x, (size_t)size, MADV_HUGEPAGE);
    x[size - 1] = 7;
    x[size - columns] = 5;

    polc_model *model = NULL;
    EXPECT_OK(huge_create(NULL, &model));
    uint8_t by_row = 0, by_element = 0, last = 0;
    int64_t row = rows - 1, element = size - 1;
    float total = 0;
    EXPECT_OK(huge_pick(model, &(huge_pick_in){x, &row, &element},
                        &(huge_pick_out){&by_row, &by_element, &last, &total}));
    ck_assert(by_row == 5 && by_element == 7 && last == 7 && total == 12);
    polc_destroy(model);
    munmap(x, (size_t)size);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("long runs");
    tcase_add_test(tests, recurrent_updates_stay_finite_in_flat_memory);
    tcase_add_test(tests, indices_are_right_beyond_two_to_the_31);
    Suite *suite = suite_create("long runs");
    suite_add_tcase(suite, tests);
    return suite;
}
