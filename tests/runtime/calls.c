/* Calls through the C API: layouts, aliases, bounds, views and bad arguments. */
#include "runtime/cpu/processor.h"
#include "tests/runtime/learner_case.h"

#include <fenv.h>
#include <math.h>
#include <sys/mman.h>
#include <unistd.h>

START_TEST(an_input_that_is_also_an_output_is_read_afresh) {
    static const float starts[] = {0, 1, -1}, expected[] = {0.761594f, 0.964028f, 0};
    polc_model *model = new_learner(_i, 0);
    float h[2];
    for (int i = 0; i < 3; i++) {
        h[0] = h[1] = starts[i];
        EXPECT_OK(learner_step(model, &(learner_step_in){h}, &(learner_step_out){h}));
        ck_assert_float_eq_tol(h[1], expected[i], 1e-6);
    }
    polc_destroy(model);
}
END_TEST

START_TEST(an_output_still_held_is_not_overwritten) {
    polc_model *model = new_learner(_i, 0);
    float x[12] = {1}, first[12], second[12];
    EXPECT_OK(learner_twice(model, &(learner_twice_in){x}, &(learner_twice_out){.y = first}));
    x[0] = 3;
    EXPECT_OK(learner_twice(model, &(learner_twice_in){x}, &(learner_twice_out){.y = second}));
    ck_assert(first[0] == 2 && second[0] == 6);
    polc_destroy(model);
}
END_TEST

START_TEST(draws_differ_and_reseeding_repeats_them) {
    polc_model *model = new_learner(_i, 7);
    float noise[6][4];
    for (int i = 0; i < 6; i++) {
        if (i == 2 || i == 4)
            EXPECT_OK(polc_seed(model, i == 2 ? 7 : 8));
        EXPECT_OK(learner_draw(model, NULL, &(learner_draw_out){noise[i]}));
    }
    ck_assert_mem_ne(noise[0], noise[1], sizeof noise[0]);
    ck_assert_mem_eq(noise[0], noise[2], 2 * sizeof noise[0]);
    ck_assert_mem_ne(noise[0], noise[4], sizeof noise[0]);
    polc_destroy(model);
}
END_TEST

START_TEST(outputs_may_overlap_an_input_in_any_way) {
    polc_model *model = new_learner(_i, 0);
    for (int shift = -11; shift <= 11; shift++) {
        float memory[36], x[12], y[12], *in = memory + 12, *flipped = in + shift;
        fill(x, 12);
        memcpy(in, x, sizeof x);
        EXPECT_OK(learner_twice(model, &(learner_twice_in){in}, &(learner_twice_out){y, flipped}));
        for (int i = 0; i < 12; i++)
            ck_assert(y[i] == 2 * x[i] && flipped[i % 4 * 3 + i / 4] == x[i]);
    }
    polc_destroy(model);
}
END_TEST

/* Where an array of up to 8 by 8 starts, and its strides. */
static const struct {
    int start;
    int64_t strides[2];
} layouts[] = {{0, {1, 8}}, {3, {20, 2}}, {127, {-8, -1}}, {40, {9, -1}}, {0, {0, 1}}, {5, {0, 0}}};

enum { WRITABLE_LAYOUTS = 4, LAYOUT_ROWS = 7, LAYOUT_FLOATS = 160 };

static float *element(float *memory, int layout, int row, int column) {
    const int64_t *strides = layouts[layout].strides;
    return memory + layouts[layout].start + row * strides[0] + column * strides[1];
}

static void compare_with_dense(polc_model *model, int in_layout, int out_layout) {
    float source[LAYOUT_FLOATS], target[LAYOUT_FLOATS] = {0}, expected[LAYOUT_FLOATS] = {0};
    float obs[LAYOUT_ROWS * OBS], action[LAYOUT_ROWS * ACTIONS];
    fill(source, LAYOUT_FLOATS);
    for (int i = 0; i < LAYOUT_ROWS * OBS; i++)
        obs[i] = *element(source, in_layout, i / OBS, i % OBS);
    EXPECT_OK(learner_act(model, &(learner_act_in){obs, LAYOUT_ROWS}, &(learner_act_out){action}));
    for (int i = 0; i < LAYOUT_ROWS * ACTIONS; i++)
        *element(expected, out_layout, i / ACTIONS, i % ACTIONS) = action[i];

    polc_tensor in = floats(source, 2, DIMS(LAYOUT_ROWS, OBS), layouts[in_layout].strides);
    in.byte_offset = (uint64_t)layouts[in_layout].start * sizeof(float);
    polc_tensor out = floats(element(target, out_layout, 0, 0), 2, DIMS(LAYOUT_ROWS, ACTIONS),
                             layouts[out_layout].strides);
    EXPECT_OK(polc_call(model, "act", &in, 1, &out, 1));
    ck_assert_mem_eq(target, expected, sizeof target);
}

START_TEST(any_strides_give_the_same_bits) {
    polc_model *model = new_learner(_i, 0);
    for (int in = 0; in < (int)(sizeof layouts / sizeof *layouts); in++)
        for (int out = 0; out < WRITABLE_LAYOUTS; out++)
            compare_with_dense(model, in, out);
    polc_destroy(model);
}
END_TEST

START_TEST(tensors_need_no_alignment) {
    polc_model *model = new_learner(_i, 0);
    float x[12], y[12];
    _Alignas(float) char in[sizeof x + 1], out[sizeof y + 3];
    fill(x, 12);
    memcpy(in + 1, x, sizeof x);
    polc_tensor input = floats(in + 1, 2, DIMS(3, 4), NULL);
    polc_tensor outputs[2] = {floats(out + 3, 2, DIMS(3, 4), NULL)};
    EXPECT_OK(polc_call(model, "twice", &input, 1, outputs, 2));
    memcpy(y, out + 3, sizeof y);
    for (int i = 0; i < 12; i++)
        ck_assert_float_eq(y[i], 2 * x[i]);
    polc_destroy(model);
}
END_TEST

/* The end of a page, after which any access is a crash. */
static float *edge_of_memory(void) {
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ck_assert_int_eq(mprotect(pages + page, page, PROT_NONE), 0);
    return (float *)(pages + page);
}

START_TEST(every_bound_is_served_within_the_callers_rows) {
    polc_model *model = new_learner(_i, 0);
    float obs[MOST_ROWS * OBS], all[MOST_ROWS * ACTIONS] = {0};
    float *in_end = edge_of_memory(), *out_end = edge_of_memory();
    fill(obs, MOST_ROWS * OBS);
    EXPECT_OK(learner_act(model, &(learner_act_in){obs, MOST_ROWS}, &(learner_act_out){all}));
    for (int64_t rows = 1; rows <= MOST_ROWS; rows++) {
        float *in = in_end - rows * OBS, *out = out_end - rows * ACTIONS;
        memcpy(in, obs, (size_t)rows * OBS * sizeof *in);
        EXPECT_OK(learner_act(model, &(learner_act_in){in, rows}, &(learner_act_out){out}));
        ck_assert_mem_eq(out, all, (size_t)rows * ACTIONS * sizeof *out);
    }
    EXPECT(learner_act(model, &(learner_act_in){obs, 0}, NULL), POLC_INVALID_ARGUMENT,
           "act: N is 0, but must be from 1 to 16");
    EXPECT(learner_act(model, &(learner_act_in){obs, 17}, NULL), POLC_INVALID_ARGUMENT, "N is 17");
    polc_destroy(model);
}
END_TEST

START_TEST(a_bounded_inner_dimension_leaves_no_gaps) {
    polc_model *model = new_learner(_i, 0);
    const float x[] = {1, 2, 3, 4, 5, 6}, expected[] = {1, 3, 5, 2, 4, 6};
    const bool keep[] = {true, false, true};
    float *columns = edge_of_memory() - 6, total = 0;
    EXPECT_OK(learner_pairs(model, &(learner_pairs_in){x, keep, 3},
                            &(learner_pairs_out){columns, &total}));
    for (int i = 0; i < 6; i++)
        ck_assert_float_eq(columns[i], expected[i]);
    ck_assert_float_eq(total, 6);
    polc_destroy(model);
}
END_TEST

START_TEST(views_carry_a_call_without_copies) {
    polc_model *model = new_learner(POLC_CPU, 0);
    int32_t step = polc_find_entry(polc_model_info(model), "step");
    polc_tensor in, out;
    EXPECT_OK(polc_view(model, step, POLC_INPUT, 0, &in));
    EXPECT_OK(polc_view(model, step, POLC_OUTPUT, 0, &out));
    memcpy(in.data, (float[]){0, -1}, 2 * sizeof(float));
    EXPECT_OK(polc_call_index(model, step, &in, 1, NULL, 0));
    EXPECT_OK(polc_call_index(model, step, &out, 1, NULL, 0));
    update(model, 1);
    ck_assert_float_eq_tol(((float *)out.data)[0], tanhf(tanhf(1) + 1), 1e-6);
    ck_assert_float_eq_tol(((float *)out.data)[1], tanhf(1), 1e-6);
    EXPECT(polc_view(model, step, POLC_OUTPUT, 1, &out), POLC_INVALID_ARGUMENT, "no such");
    EXPECT(polc_view(model, step, POLC_PARAM, -1, &out), POLC_INVALID_ARGUMENT, "no such state");
    polc_destroy(model);
}
END_TEST

static void expect_refusal(polc_model *model, polc_tensor obs, polc_tensor loss, const char *text) {
    float target[BATCH * ACTIONS] = {0};
    polc_tensor inputs[] = {obs, floats(target, 2, DIMS(BATCH, ACTIONS), NULL)};
    EXPECT(polc_call(model, "update", inputs, 2, &loss, 1), POLC_INVALID_ARGUMENT, text);
}

START_TEST(bad_arguments_have_no_effect) {
    polc_model *model = new_learner(_i, 0);
    uint64_t before = state_hash(model);
    float data[2 * BATCH * OBS] = {0}, result = 42;
    polc_tensor obs = floats(data, 2, DIMS(BATCH, OBS), NULL), wide = obs, remote = obs;
    polc_tensor loss = floats(&result, 0, NULL, NULL);
    wide.dtype.bits = 64;
    remote.device = (polc_device){POLC_CUDA, 5};
    expect_refusal(model, wide, loss, "update: input 'obs' must be f32[8, 5], but is f64[8, 5]");
    expect_refusal(model, floats(data, 2, DIMS(OBS, BATCH), NULL), loss, "but is f32[5, 8]");
    expect_refusal(model, floats(data, 1, DIMS(BATCH * OBS), NULL), loss, "but is f32[40]");
    expect_refusal(model, floats(data, 2, NULL, NULL), loss, "input 'obs' must be");
    expect_refusal(model, floats(NULL, 2, DIMS(BATCH, OBS), NULL), loss, "input 'obs' is NULL");
    expect_refusal(model, remote, loss, "GPU");
    expect_refusal(model, obs, floats(&result, 1, DIMS(1), NULL), "output 'loss' must be f32[]");
    EXPECT(polc_call(model, "update", &obs, 1, NULL, 0), POLC_INVALID_ARGUMENT, "takes 2 inputs");
    EXPECT(polc_call(model, "train", &obs, 1, NULL, 0), POLC_INVALID_ARGUMENT, "named train");
    EXPECT(polc_call_index(model, 99, &obs, 1, NULL, 0), POLC_INVALID_ARGUMENT, "no entry 99");
    EXPECT(learner_update(model, NULL, NULL), POLC_INVALID_ARGUMENT, "input 'obs' is NULL");
    EXPECT(try_update(NULL), POLC_INVALID_ARGUMENT, "the model is NULL");
    ck_assert(state_hash(model) == before && result == 42);
    polc_destroy(model);
}
END_TEST

START_TEST(shapes_must_agree_on_a_bound) {
    polc_model *model = new_learner(_i, 0);
    float data[32] = {0};
    polc_tensor inputs[] = {floats(data, 2, DIMS(3, 2), NULL),
                            {data, .ndim = 1, .dtype = {POLC_BOOL, 8, 1}, .shape = DIMS(4)}};
    EXPECT(polc_call(model, "pairs", inputs, 2, NULL, 0), POLC_INVALID_ARGUMENT,
           "'keep' must be bool[N <= 6] with N = 3, but is bool[4]");
    inputs[0].shape = DIMS(7, 2);
    EXPECT(polc_call(model, "pairs", inputs, 2, NULL, 0), POLC_INVALID_ARGUMENT,
           "'x' must be f32[N <= 6, 2], but is f32[7, 2]");
    polc_tensor h = floats(data, 1, DIMS(2), NULL), broadcast = floats(data, 1, DIMS(2), DIMS(0));
    EXPECT(polc_call(model, "step", &h, 1, &broadcast, 1), POLC_INVALID_ARGUMENT, "stride of 0");
    polc_destroy(model);
}
END_TEST

START_TEST(an_index_out_of_range_gives_a_status) {
    polc_model *model = new_learner(_i, 0);
    uint64_t before = state_hash(model);
    float values[2] = {-1, -1};
    EXPECT(
        learner_look_up(model, &(learner_look_up_in){DIMS(1, 4)}, &(learner_look_up_out){values}),
        POLC_INDEX_OUT_OF_RANGE, "input 'index' holds the index 4");
    ck_assert(state_hash(model) == before && values[0] == -1);
    learner_look_up_next_out out = {values};
    EXPECT(learner_look_up_next(model, &(learner_look_up_next_in){DIMS(1, INT64_C(1) << 40)}, &out),
           POLC_INDEX_OUT_OF_RANGE, "look_up_next: an index was out of range");
    EXPECT_OK(learner_look_up_next(model, &(learner_look_up_next_in){DIMS(1, 2)}, &out));
    ck_assert(values[0] == 20 && values[1] == 30);
    polc_destroy(model);
}
END_TEST

START_TEST(the_float_mode_is_ignored_and_left_as_found) {
    float zeros[BATCH * OBS] = {0}, huge[2] = {INFINITY, NAN};
    polc_model *model = new_learner(POLC_CPU, 0);
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO);
    FloatMode mode = float_mode();
    EXPECT_OK(learner_step(model, &(learner_step_in){huge}, NULL));
    EXPECT_OK(learner_update(model, &(learner_update_in){zeros, zeros}, NULL));
    ck_assert_uint_eq(float_mode(), mode);
    fesetenv(FE_DFL_ENV);
    polc_model *twin = new_learner(POLC_CPU, 0);
    EXPECT_OK(learner_update(twin, &(learner_update_in){zeros, zeros}, NULL));
    ck_assert(state_hash(twin) == state_hash(model));
    polc_destroy(model);
    polc_destroy(twin);
}
END_TEST

START_TEST(options_are_checked_and_may_grow) {
    polc_model *model = NULL;
    EXPECT(learner_create(&(polc_options){.threads = -1}, &model), POLC_INVALID_ARGUMENT,
           "threads");
    EXPECT(learner_create(&(polc_options){.device = 9}, &model), POLC_INVALID_ARGUMENT, "device");
    EXPECT(learner_create(&(polc_options){.flags = 64}, &model), POLC_INVALID_ARGUMENT, "flags");
    EXPECT(learner_create(NULL, NULL), POLC_INVALID_ARGUMENT, "out_model");
    EXPECT(learner_create_checked(1, NULL, 0, &model), POLC_INCOMPATIBLE, "other signatures");
    ck_assert_ptr_null(model);

    polc_model *reference = new_learner(POLC_DEFAULT_DEVICE, 3), *older = NULL, *newer = NULL;
    const polc_api *api = reference->api;
    struct {
        polc_options known;
        int64_t added;
    } grown = {{.seed = 3}, 1};
    polc_options shrunk = {.seed = 3, .threads = -1};
    EXPECT(api->create(api, &grown.known, sizeof grown, &newer), POLC_INCOMPATIBLE, "newer");
    grown.added = 0;
    EXPECT_OK(api->create(api, &grown.known, sizeof grown, &newer));
    EXPECT_OK(api->create(api, &shrunk, offsetof(polc_options, threads), &older));
    ck_assert_int_eq(reference->device.type, POLC_CPU);
    ck_assert(state_hash(older) == state_hash(reference) && state_hash(newer) == state_hash(older));
    polc_destroy(reference);
    polc_destroy(older);
    polc_destroy(newer);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("calls");
    ADD_ON_DEVICES(tests, an_input_that_is_also_an_output_is_read_afresh);
    ADD_ON_DEVICES(tests, an_output_still_held_is_not_overwritten);
    ADD_ON_DEVICES(tests, draws_differ_and_reseeding_repeats_them);
    ADD_ON_DEVICES(tests, outputs_may_overlap_an_input_in_any_way);
    ADD_ON_DEVICES(tests, any_strides_give_the_same_bits);
    ADD_ON_DEVICES(tests, tensors_need_no_alignment);
    ADD_ON_DEVICES(tests, every_bound_is_served_within_the_callers_rows);
    ADD_ON_DEVICES(tests, a_bounded_inner_dimension_leaves_no_gaps);
    ADD_ON_DEVICES(tests, bad_arguments_have_no_effect);
    ADD_ON_DEVICES(tests, shapes_must_agree_on_a_bound);
    ADD_ON_DEVICES(tests, an_index_out_of_range_gives_a_status);
    tcase_add_test(tests, views_carry_a_call_without_copies);
    tcase_add_test(tests, the_float_mode_is_ignored_and_left_as_found);
    tcase_add_test(tests, options_are_checked_and_may_grow);
    Suite *suite = suite_create("calls");
    suite_add_tcase(suite, tests);
    return suite;
}
