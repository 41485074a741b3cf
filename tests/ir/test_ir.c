/* The parts of ir/ that no source file can reach: broken graphs, and the edges of scalar ops. */
#include "ir/build.h"
#include "ir/print.h"
#include "ir/reference/reference.h"
#include "ir/scalar.h"
#include "ir/verify.h"
#include "tests/support/suite.h"

#include <math.h>
#include <string.h>

static const Type ROWS = {F32, {2, {{4, 1}, {2, 0}}}};

typedef struct {
    Program program;
    Builder builder;
    Node *input, *inner, *scan, *output;
} Sample;

/* Doubles f32[N <= 4, 2] three times over, in a scan. */
static void build_sample(Compiler *c, void *context) {
    Sample *s = context;
    Entry *entry = NEW(c, Entry);
    *entry = (Entry){.name = "f", .body = NEW(c, Region)};
    PUSH(c, entry->bounds, (Bound){"N", 4});
    PUSH(c, entry->inputs, (Port){"x", ROWS});
    PUSH(c, entry->outputs, (Port){"y", ROWS});
    PUSH(c, s->program.entries, entry);
    s->builder = (Builder){c, entry, entry->body};
    s->input = build_input(&s->builder, 0);
    Builder body = builder_nested(&s->builder);
    build_argument(&body, (Type){.dtype = I64});
    Node *carry = build_argument(&body, ROWS);
    s->inner = build_binary(&body, OP_ADD, carry, carry);
    PUSH(c, body.region->results, s->inner);
    s->scan = build_scan(&s->builder, body.region, &s->input, 1, 1, 3, false);
    s->output = build_result(&s->builder, s->scan, 0);
    PUSH(c, entry->body->results, s->output);
}

static void verify_sample(Compiler *c, void *context) {
    program_verify(c, &((Sample *)context)->program, "planted");
}

static void leak_from_scan(Sample *s) {
    s->builder.region->results.items[0] = s->inner;
}

static void use_before_definition(Sample *s) {
    s->scan->inputs[0] = s->output;
}

static void drop_the_bound(Sample *s) {
    s->inner->type.shape.dims[0].bound = 0;
}

static void pick_a_missing_result(Sample *s) {
    s->output->attrs.index = 1;
}

static void share_an_id(Sample *s) {
    s->output->id = s->input->id;
}

static const struct {
    void (*plant)(Sample *s);
    const char *message;
} FAULTS[] = {
    {leak_from_scan, "not a value in scope"},   {use_before_definition, "is not in scope"},
    {drop_the_bound, "does not fit"},           {pick_a_missing_result, "does not fit"},
    {share_an_id, "not have an id of its own"},
};

START_TEST(verifier_names_the_stage_and_the_fault) {
    Compiler c;
    compiler_init(&c);
    Sample sample = {0};
    ck_assert(compiler_try(&c, build_sample, &sample));
    ck_assert(compiler_try(&c, verify_sample, &sample));
    FAULTS[_i].plant(&sample);
    ck_assert(!compiler_try(&c, verify_sample, &sample));
    ck_assert_ptr_nonnull(strstr(c.error, "planted"));
    ck_assert_msg(strstr(c.error, FAULTS[_i].message), "%s", c.error);
    compiler_free(&c);
}
END_TEST

static void print_and_run(Compiler *c, void *context) {
    Sample *s = context;
    Text text = {c};
    entry_print(&text, s->builder.entry);
    ck_assert_str_eq(text_string(&text),
                     "entry f(x: f32[N, 2]) -> (y: f32[N, 2]) N <= 4 {\n"
                     "  %0 = input x : f32[N, 2]\n"
                     "  %1 = scan %0 count=3 carries=1 (%2: i64[], %3: f32[N, 2]) {\n"
                     "    %4 = add %3, %3 : f32[N, 2]\n"
                     "    yield %4\n"
                     "  }\n"
                     "  %5 = result %1 index=0 : f32[N, 2]\n"
                     "  return %5\n"
                     "}\n");
    Scalar x[] = {{1}, {0.1}}, y[3] = {{0}, {0}, {-1}};
    Reference *reference = reference_create(c, &s->program, (ReferenceOptions){0});
    reference_call(reference, s->builder.entry,
                   &(ReferenceCall){{1}, (const Scalar *[]){x}, (Scalar *[]){y}});
    reference_free(reference);
    ck_assert(y[0].f == 8 && y[1].f == 0.8 && y[2].f == -1);
}

START_TEST(a_graph_prints_and_runs_in_float64_at_its_bound) {
    Compiler c;
    compiler_init(&c);
    Sample sample = {0};
    ck_assert(compiler_try(&c, build_sample, &sample));
    ck_assert(compiler_try(&c, print_and_run, &sample));
    compiler_free(&c);
}
END_TEST

static const struct {
    Op op;
    int64_t x, y, z, result;
} INTEGER_CASES[] = {
    {OP_DIV, -7, 2, 0, -4},
    {OP_DIV, 7, 0, 0, 0},
    {OP_DIV, INT64_MIN, -1, 0, INT64_MIN},
    {OP_ADD, INT64_MAX, 1, 0, INT64_MIN},
    {OP_SHR, -1, 127, 0, 1},
    /* Known answers for Philox4x32-10, with all bits clear and all bits set. */
    {OP_PHILOX, 0, 0, 0, (int64_t)UINT64_C(0xe169c58d6627e8d5)},
    {OP_PHILOX, -1, -1, -1, INT64_C(0x41c83b0e408f276d)},
};

START_TEST(integer_ops_are_defined_everywhere) {
    Scalar operands[] = {
        {.i = INTEGER_CASES[_i].x}, {.i = INTEGER_CASES[_i].y}, {.i = INTEGER_CASES[_i].z}};
    ck_assert_int_eq(scalar_compute(INTEGER_CASES[_i].op, I64, operands).i,
                     INTEGER_CASES[_i].result);
}
END_TEST

START_TEST(nan_propagates_and_casts_saturate) {
    ck_assert(isnan(scalar_compute(OP_MAX, F32, (Scalar[]){{1}, {NAN}}).f));
    ck_assert(isnan(scalar_compute(OP_MIN, F32, (Scalar[]){{NAN}, {1}}).f));
    ck_assert(isnan(scalar_compute(OP_RELU, F32, (Scalar[]){{NAN}}).f));
    ck_assert_int_eq(scalar_cast((Scalar){NAN}, F32, I64).i, 0);
    ck_assert_int_eq(scalar_cast((Scalar){-1e30}, F32, I64).i, INT64_MIN);
    ck_assert_int_eq(scalar_cast((Scalar){257.9}, F32, U8).i, 1);
}
END_TEST

Suite *test_suite(void) {
    TCase *tests = tcase_create("ir");
    tcase_add_loop_test(tests, verifier_names_the_stage_and_the_fault, 0, COUNT(FAULTS));
    tcase_add_test(tests, a_graph_prints_and_runs_in_float64_at_its_bound);
    tcase_add_loop_test(tests, integer_ops_are_defined_everywhere, 0, COUNT(INTEGER_CASES));
    tcase_add_test(tests, nan_propagates_and_casts_saturate);
    Suite *suite = suite_create("ir");
    suite_add_tcase(suite, tests);
    return suite;
}
