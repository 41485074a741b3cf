/* The runtime's allocations: none in a steady state, and an error for each one that fails. */
#include "tests/runtime/learner_case.h"

#include <stdlib.h>

typedef struct {
    int requests, failing; /* The request with the number `failing`, from 1, gets nothing. */
    size_t held;
} Ledger;

static void *allocate(void *context, size_t size) {
    Ledger *ledger = context;
    if (++ledger->requests == ledger->failing)
        return NULL;
    ledger->held += size;
    return malloc(size);
}

static void release(void *context, void *memory, size_t size) {
    ((Ledger *)context)->held -= size;
    free(memory);
}

static polc_status create(int32_t device, Ledger *ledger, polc_model **out_model) {
    polc_allocator allocator = {ledger, allocate, release};
    return learner_create(&(polc_options){.device = device, .allocator = &allocator}, out_model);
}

typedef polc_status Operation(polc_model *model);

static polc_status save(polc_model *model) {
    return polc_save(model, "saved");
}

static polc_status load(polc_model *model) {
    return polc_load(model, "saved", 0);
}

static polc_status copy(polc_model *model) {
    return polc_copy_state(model, model, NULL);
}

static polc_status write_strided(polc_model *model) {
    float value = 1;
    polc_named_tensor table = {"table", floats(&value, 1, DIMS(4), DIMS(0))};
    return polc_write_state(model, &table, 1);
}

static polc_status save_batch(polc_model *model) {
    float value = 1;
    polc_tensor obs = floats(&value, 2, DIMS(3, OBS), DIMS(0, 0));
    return polc_save_inputs(model, polc_find_entry(polc_model_info(model), "act"), &obs, 1,
                            "batch");
}

/* Gives whether the failing request was met. */
static bool live_and_fail(int32_t device, int failing) {
    static Operation *const operations[] = {try_update, save, write_strided,
                                            load,       copy, save_batch};
    Ledger ledger = {.failing = failing};
    polc_model *model = NULL;
    polc_status status = create(device, &ledger, &model);
    ck_assert((status.code == POLC_OK) == (model != NULL));
    for (size_t i = 0; status.code == POLC_OK && i < sizeof operations / sizeof *operations; i++) {
        uint64_t before = state_hash(model);
        status = operations[i](model);
        if (status.code != POLC_OK) {
            ck_assert(state_hash(model) == before);
            EXPECT_OK(operations[i](model));
        }
    }
    polc_destroy(model);
    ck_assert_uint_eq(ledger.held, 0);
    bool has_failed = ledger.requests >= failing;
    EXPECT(status, has_failed ? POLC_OUT_OF_MEMORY : POLC_OK, has_failed ? "cannot allocate" : "");
    return has_failed;
}

START_TEST(each_allocation_may_fail) {
    int failing = 1;
    while (live_and_fail(_i, failing))
        failing++;
    ck_assert_int_gt(failing, 10);
}
END_TEST

static void use(polc_model *model) {
    float x[12] = {0};
    polc_tensor transposed = floats(x, 2, DIMS(3, 4), DIMS(1, 3)), outputs[2] = {transposed};
    EXPECT_OK(polc_call(model, "twice", &transposed, 1, outputs, 2));
    update(model, 1);
    action_hash(model);
    EXPECT_OK(copy(model));
}

START_TEST(a_steady_state_allocates_nothing) {
    Ledger ledger = {0};
    polc_model *model = NULL;
    EXPECT_OK(create(_i, &ledger, &model));
    use(model);
    int requests = ledger.requests;
    for (int i = 0; i < 5; i++)
        use(model);
    ck_assert_int_eq(ledger.requests, requests);
    polc_destroy(model);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_in_folder("memory");
    ADD_ON_DEVICES(tests, each_allocation_may_fail);
    ADD_ON_DEVICES(tests, a_steady_state_allocates_nothing);
    Suite *suite = suite_create("memory");
    suite_add_tcase(suite, tests);
    return suite;
}
