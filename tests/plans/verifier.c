/* Plants a fault in a right plan for each of the verifier's checks. */
#include "codegen/llvm/cpu.h"
#include "frontend/frontend.h"
#include "ir/plan/verify/footprint.h"
#include "ir/plan/verify/verify.h"
#include "passes/pipeline.h"
#include "passes/plan/planner.h"
#include "tests/support/suite.h"

#include "base/numbers.h"

#include <string.h>

/* In `layers`, stage 0 is three matmuls in tiles of rows, and stage 1 two that cross the rows. */
static const char MODEL[] =
    "entry layers(x: f32[256, 64], w: f32[64, 64]) {\n"
    "  a = tanh(tanh(x @ w) @ w)\n"
    "  b = tanh(a @ w)\n"
    "  y, z = a.T @ b, b.T @ a\n"
    "  return y, z\n"
    "}\n"
    "entry members(x: f32[4, 512, 32], w: f32[4, 32, 32]) {\n"
    "  y = x @ w\n"
    "  return y\n"
    "}\n"
    "entry loop(x: f32[9, 64, 64], w: f32[64, 64]) {\n"
    "  y = scan(lambda h, x: [tanh(h @ w + x) @ w, h], zeros([64, 64]), x)[1]\n"
    "  return y\n"
    "}\n"
    "entry branch(x: f32[8, 8], c: bool[]) {\n"
    "  if c {\n"
    "    y = x @ x\n"
    "  } else {\n"
    "    y = x @ x @ x\n"
    "  }\n"
    "  return y\n"
    "}\n";

enum { LAYERS, MEMBERS, LOOP, BRANCH };

static Task *task_at(const EntryPlan *plan, int stage, int task) {
    return plan->stages.items[stage]->tasks.items[task];
}

static Kernel *kernel_at(const EntryPlan *plan, int stage, int task, int step) {
    return task_at(plan, stage, task)->steps.items[step]->kernel;
}

static Access *result_of(const Kernel *kernel) {
    return &kernel->accesses.items[kernel->accesses.count - 1];
}

static Step *last_step(const Steps *steps) {
    return steps->items[steps->count - 1];
}

static Step *loop_of(const EntryPlan *plan) {
    return task_at(plan, 0, 0)->steps.items[1];
}

static void read_past_the_end(EntryPlan *plan) {
    kernel_at(plan, 0, 0, 0)->accesses.items[0].offset = 1;
}

static void read_before_the_start(EntryPlan *plan) {
    kernel_at(plan, 0, 0, 0)->accesses.items[1].offset = -1;
}

static void loop_once_too_often(EntryPlan *plan) {
    loop_of(plan)->control.count++;
}

static void outgrow_local_buffers(EntryPlan *plan) {
    task_at(plan, 0, 0)->tile_rows++;
}

/* To just short of its last buffer, which padding may follow. */
static void shrink_scratch(EntryPlan *plan) {
    const Buffer *a = result_of(kernel_at(plan, 0, 0, 1))->buffer,
                 *b = result_of(kernel_at(plan, 0, 0, 2))->buffer;
    plan->scratch_bytes = max_i64(a->offset, b->offset) + a->elements * dtype_bytes(a->dtype) - 4;
}

static void use_a_later_value(EntryPlan *plan) {
    kernel_at(plan, 0, 0, 0)->body.items[1].args[0] = 2;
}

static void cut_along_the_sum(EntryPlan *plan) {
    Kernel *matmul = kernel_at(plan, 0, 0, 0);
    matmul->row_axis = k_axis(matmul);
}

static void drop_the_barrier(EntryPlan *plan) {
    plan->stages.items[1]->tasks.items[0] = task_at(plan, 0, 0);
    plan->stages.items[0]->tasks.count = 0;
}

static void read_the_rows_of_other_tiles(EntryPlan *plan) {
    Kernel *matmul = kernel_at(plan, 0, 0, 2);
    Access *left = &matmul->accesses.items[0];
    left->offset = 255 * left->strides[m_axis(matmul)];
    left->strides[m_axis(matmul)] *= -1;
}

static void write_all_members_to_one(EntryPlan *plan) {
    result_of(kernel_at(plan, 0, 0, 0))->member_stride = 0;
}

static void write_all_columns_to_one(EntryPlan *plan) {
    Kernel *matmul = kernel_at(plan, 1, 0, 0);
    result_of(matmul)->strides[n_axis(matmul)] = 0;
}

static void share_scratch(EntryPlan *plan) {
    result_of(kernel_at(plan, 0, 0, 2))->buffer->offset =
        result_of(kernel_at(plan, 0, 0, 1))->buffer->offset;
}

static void put_a_temporary_over_the_carry(EntryPlan *plan) {
    FOR_EACH (buffer, plan->buffers)
        if ((*buffer)->space == SPACE_LOCAL)
            (*buffer)->offset = 0;
}

static void swap_two_kernels(EntryPlan *plan) {
    Step **steps = task_at(plan, 0, 0)->steps.items, *first = steps[0];
    steps[0] = steps[1];
    steps[1] = first;
}

static void write_half_of_the_columns(EntryPlan *plan) {
    Kernel *matmul = kernel_at(plan, 0, 0, 0);
    matmul->axes[n_axis(matmul)].extent.size /= 2;
}

static void leave_the_carry_unset(EntryPlan *plan) {
    Steps *steps = &task_at(plan, 0, 0)->steps;
    steps->items++;
    steps->count--;
}

static void empty_one_arm(EntryPlan *plan) {
    last_step(&task_at(plan, 0, 0)->steps)->bodies[1].count = 0;
}

static void write_the_condition(EntryPlan *plan) {
    Step *branch = last_step(&task_at(plan, 0, 0)->steps);
    branch->control.condition.buffer = result_of(last_step(&branch->bodies[0])->kernel)->buffer;
}

static void put_a_lone_matmul_among_others(EntryPlan *plan) {
    kernel_at(plan, 0, 0, 0)->placement = PLACE_ALONE;
}

static void use_a_missing_prologue(EntryPlan *plan) {
    result_of(kernel_at(plan, 0, 0, 1))->buffer->space = SPACE_PROLOGUE;
}

static void move_local_memory_with_the_member(EntryPlan *plan) {
    result_of(kernel_at(plan, 0, 0, 0))->member_stride = 1;
}

static const struct {
    int entry;
    void (*plant)(EntryPlan *plan);
    const char *finding;
} faults[] = {
    {LAYERS, read_past_the_end, "out of the bounds of input0"},
    {LAYERS, read_before_the_start, "out of the bounds of input1"},
    {LOOP, loop_once_too_often, "out of the bounds of input0"},
    {LAYERS, outgrow_local_buffers, "out of the bounds of local"},
    {LAYERS, shrink_scratch, "out of the bounds of its space"},
    {LAYERS, use_a_missing_prologue, "out of the bounds of its space"},
    {LAYERS, move_local_memory_with_the_member, "beyond the worker"},
    {LAYERS, put_a_lone_matmul_among_others, "must stand alone"},
    {BRANCH, write_the_condition, "writes its own condition"},
    {LAYERS, use_a_later_value, "not defined before it"},
    {LAYERS, cut_along_the_sum, "no parallel axis"},
    {LAYERS, drop_the_barrier, "race between tasks"},
    {LAYERS, read_the_rows_of_other_tiles, "race between tiles"},
    {MEMBERS, write_all_members_to_one, "race between tiles"},
    {LAYERS, write_all_columns_to_one, "race between points"},
    {LAYERS, share_scratch, "overlap while both are alive"},
    {LOOP, put_a_temporary_over_the_carry, "overlap while both are alive"},
    {LAYERS, swap_two_kernels, "read before it is written"},
    {LAYERS, write_half_of_the_columns, "read before it is written"},
    {LOOP, leave_the_carry_unset, "read before it is written"},
    {BRANCH, empty_one_arm, "returned before it is written"},
};

static void plant_and_verify(Compiler *c, void *index) {
    const Source *source = &(Source){"model.ir", MODEL, sizeof MODEL - 1};
    Sources used = {0};
    Program *program =
        frontend_compile(c, "model.ir", &(FrontendOptions){.sources = {&source, 1}}, &used);
    run_pipeline(c, program, &(PipelineOptions){0});
    const Target *target = cpu_target(cpu_machine(c, "x86-64-v3"));
    PlanRequest request = {program, gather_constants(c, program), target, .verify = true};
    int fault = *(int *)index;
    EntryPlan plan = plan_entry(c, &request, program->entries.items[faults[fault].entry],
                                &target->candidates[0].schedule);
    faults[fault].plant(&plan);
    plan_verify(c, &plan, "planting");
}

START_TEST(a_planted_fault_is_found) {
    Compiler c;
    compiler_init(&c);
    ck_assert(!compiler_try(&c, plant_and_verify, &(int){_i}));
    ck_assert_msg(strstr(c.error, "after planting") && strstr(c.error, faults[_i].finding), "%s",
                  c.error);
    compiler_free(&c);
}
END_TEST

enum { DRAWN_TERMS = 3, LONGEST_TERM = 4, POINTS = 64 };

static int64_t draw(uint64_t *state, int limit) {
    *state = hash_int(*state, 1);
    return (int64_t)(*state % (uint64_t)limit);
}

/* Its digits in base LONGEST_TERM are a point's indices. False if one is out of range. */
static bool element_at(const Footprint *footprint, int point, int64_t *out_element) {
    *out_element = footprint->offset;
    for (int i = 0; i < DRAWN_TERMS; i++, point /= LONGEST_TERM) {
        if (point % LONGEST_TERM >= footprint->terms[i].count)
            return false;
        *out_element += point % LONGEST_TERM * footprint->terms[i].stride;
    }
    return true;
}

static bool meet_by_enumeration(const Footprint *pair, bool first_differs) {
    for (int a = 0; a < POINTS; a++)
        for (int b = 0; b < POINTS; b++) {
            int64_t x, y;
            if (element_at(&pair[0], a, &x) && element_at(&pair[1], b, &y) && x == y &&
                !(first_differs && a % LONGEST_TERM == b % LONGEST_TERM))
                return true;
        }
    return false;
}

START_TEST(footprints_meet_as_their_elements_do) {
    uint64_t state = HASH_START;
    for (int round = 0; round < 3000; round++) {
        Footprint pair[2] = {{draw(&state, 40)}, {draw(&state, 40)}};
        for (int side = 0; side < 2; side++)
            for (int i = 0; i < TERM_COUNT; i++)
                pair[side].terms[i] = (Term){draw(&state, 30) - 8,
                                             i < DRAWN_TERMS ? 1 + draw(&state, LONGEST_TERM) : 1};
        ck_assert_int_eq(footprints_meet(&pair[0], &pair[1], 0, NO_VALUE),
                         meet_by_enumeration(pair, false));
        pair[1].terms[0] = pair[0].terms[0];
        ck_assert_int_eq(footprints_meet(&pair[0], &pair[1], 0, 0),
                         meet_by_enumeration(pair, true));
    }
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("plan verifier");
    TCase *cases = tcase_create("all");
    tcase_add_loop_test(cases, a_planted_fault_is_found, 0, COUNT(faults));
    tcase_add_test(cases, footprints_meet_as_their_elements_do);
    suite_add_tcase(suite, cases);
    return suite;
}
