/* The interpreter computes what the PTX ISA says. */
#include "tests/device/suites/rig.h"

#include "base/numbers.h"
#include "tests/device/ptx/numerics.h"

#include <stdio.h>
#include <stdlib.h>

typedef unsigned long long u64;

static CUfunction load_flavour(int flavour, const char *name) {
    setenv("TEST_GPU_ARCH", "120", 1);
    open_device(0);
    return load_function(kernels_ptx((Flavour)flavour), name);
}

static void run(CUfunction kernel, unsigned blocks, unsigned threads, CUdeviceptr input, int number,
                void *results, size_t bytes) {
    CUdeviceptr output = new_memory(NULL, bytes);
    OK(launch(kernel, blocks, threads, NULL, output, input, number));
    OK(cuMemcpyDtoH(results, output, bytes));
}

typedef struct {
    long long a, b;
    float x, y;
} Operands;

static Operands draw_operands(int index) {
    static const long long integers[] = {0, 1, -1, 63, INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN};
    static const float floats[] = {0, -0.0F, 1, -2, 1e-40F, 3e9F, -INFINITY, NAN};
    if (index < 64)
        return (Operands){integers[index / 8], integers[index % 8], floats[index / 8],
                          floats[index % 8]};
    uint64_t a = hash_int(HASH_START, index), b = hash_int(a, index);
    return (Operands){(long long)a, (long long)b >> index % 60,
                      ldexpf((float)(int32_t)a, index % 26 - 36), (float)(int16_t)b / 8192};
}

static unsigned bits(float value) {
    return isnan(value) ? 1 : bits_of(value);
}

static bool is_close(float actual, float expected) {
    return bits(actual) == bits(expected) ||
           fabsf(actual - expected) <= 4 * FLT_EPSILON * fabsf(expected) + 2 * FLT_TRUE_MIN;
}

static void compare_expressions(Operands operands, const u64 *result) {
    const long long a = operands.a, b = operands.b;
    const float x = operands.x, y = operands.y;
#define COMPARE(holds, text)                                                                       \
    if (!(holds))                                                                                  \
        ck_abort_msg("%s is %#llx for %lld, %lld, %a, %a", text, *result, a, b, x, y);             \
    result++;
#define EXACT(expression) COMPARE(*result == (u64)(expression), #expression)
#define CLOSE(expression) COMPARE(is_close(float_of((uint32_t)*result), expression), #expression)
#include "tests/device/suites/expressions.def"
}

START_TEST(compiled_expressions_match_the_host) {
    enum { THREADS = 1000, ROOM = 32 };
    static Operands operands[THREADS];
    static u64 results[THREADS][ROOM];
    for (int i = 0; i < THREADS; i++)
        operands[i] = draw_operands(i);
    CUfunction kernel = load_flavour(_i, "expressions");
    run(kernel, 10, THREADS / 10, new_memory(operands, sizeof operands), ROOM, results,
        sizeof results);
    for (int i = 0; i < THREADS; i++)
        compare_expressions(operands[i], results[i]);
}
END_TEST

/* Each leaves its result in %r or %rd. */
static const struct {
    const char *code;
    uint64_t expected;
} known_answers[] = {
    {"bfe.s32 %r, 0x80, 4, 4;", 0xfffffff8},
    {"bfe.u32 %r, 0xf0000000, 30, 8;", 3},
    {"bfe.s32 %r, 0x80000000, 40, 1;", 0xffffffff},
    {"bfi.b32 %r, 0x15, 0xffffffff, 8, 4;", 0xfffff5ff},
    {"bfi.b64 %rd, 3, 1, 32, 32;", 0x300000001},
    {"prmt.b32 %r, 0x33221100, 0x77665584, 0xc731;", 0xff773311},
    {"shf.l.wrap.b32 %r, 0x80000000, 1, 33;", 3},
    {"shf.r.clamp.b32 %r, 1, 7, 40;", 7},
    {"shl.b32 %r, 1, 32;", 0},
    {"shr.s32 %r, -8, 99;", 0xffffffff},
    {"clz.b32 %r, 0;", 32},
    {"clz.b64 %r, 2;", 62},
    {"popc.b32 %r, 0xf0f;", 8},
    {"mul.hi.s64 %rd, -2, 3;", UINT64_MAX},
    {"mad.wide.u32 %rd, 0xffffffff, 2, 3;", 0x200000001},
    {"dp2a.lo.u32.u32 %r, 0x00030002, 0xffff0a05, 1;", 41},
    {"dp2a.hi.s32.u32 %r, 0x0003ffff, 0x0aff0000, 0;", (uint32_t)-225},
    {"dp4a.u32.s32 %r, 0xff010203, 0xff010101, 0;", (uint32_t)-249},
    {"mov.pred %p, -1; xor.pred %p, %p, 1; selp.b32 %r, 3, 4, %p;", 4},
    {"cvt.s32.s8 %r, 0x180;", 0xffffff80},
    {"cvt.rni.s32.f32 %r, 0f40200000;", 2}, /* 2.5 */
    {"cvt.rzi.s32.f32 %r, 0f7F800000;", INT32_MAX},
    {"cvt.rzi.u32.f32 %r, 0fBF800000;", 0},
    {"cvt.rzi.s32.f32 %r, 0f7FC00000;", 0},
    {"cvt.rzi.s64.f32 %rd, 0f7FC00000;", UINT64_C(1) << 63},
    {"cvt.sat.f32.f32 %r, 0f7FC00000;", 0},
    {"cvt.rna.tf32.f32 %r, 0f3F801000;", 0x3f802000},
    {"cvt.rn.bf16x2.f32 %r, 0f3F808000, 0f40018000;", 0x3f804002}, /* Two ties. */
    {"cvt.rn.bf16x2.f32 %r, 0f7F7FFFFF, 0f7F800001;", 0x7f807fff},
    {"add.rz.f32 %r, 0f3F800000, 0f80000001;", 0x3f7fffff},
    {"add.rz.f32 %r, 0fBF800000, 0f00000001;", 0xbf7fffff},
    {"add.rp.f32 %r, 0f3F800000, 0f00000001;", 0x3f800001},
    {"add.rz.f32 %r, 0f7F7FFFFF, 0f7F7FFFFF;", 0x7f7fffff},
    {"fma.rm.f32 %r, 0f3F800000, 0f3F800000, 0fBF800000;", 0x80000000},
    {"fma.rm.f32 %r, 0f3F800001, 0fBF800001, 0f00000000;", 0xbf800003},
    {"min.f32 %r, 0f7FC00000, 0f3F800000;", 0x3f800000},
    {"max.f32 %r, 0f80000000, 0f00000000;", 0},
    {"copysign.f32 %r, 0f80000000, 0f3F800000;", 0xbf800000},
    {"ex2.approx.ftz.f32 %r, 0fC3000000;", 0}, /* 2 to the -128 */
    {"mov.b64 %rd, {1, 2};", 0x200000001},
    {"mov.b64 {_, %r}, 0x500000004;", 5},
    {"st.global.u8 [%out], 0xfe; ld.global.s8 %rd, [%out];", UINT64_MAX - 1},
    {"setp.lt.s32 %p, -1, 0; @%p mov.b32 %r, 7; @!%p mov.b32 %r, 9;", 7},
};

static const char *wrap_in_kernel(const char *code) {
    static char ptx[1024];
    snprintf(ptx, sizeof ptx,
             ".version 9.0 .target sm_80 .address_size 64\n"
             ".visible .entry k(.param .u64 out) {\n"
             ".reg .b32 %%r; .reg .b64 %%rd, %%out; .reg .pred %%p;\n"
             "ld.param.u64 %%out, [out];\n%s\nst.global.%s; ret; }",
             code, strstr(code, "%rd") ? "u64 [%out], %rd" : "u32 [%out], %r");
    return ptx;
}

START_TEST(single_instructions_give_known_answers) {
    open_device(0);
    for (int i = 0; i < COUNT(known_answers); i++) {
        uint64_t result;
        run(load_function(wrap_in_kernel(known_answers[i].code), "k"), 1, 1, 0, 0, &result,
            sizeof result);
        ck_assert_msg(result == known_answers[i].expected, "%s gives %#llx", known_answers[i].code,
                      (u64)result);
    }
}
END_TEST

START_TEST(what_is_not_known_does_not_load) {
    static const char *const cases[][2] = {
        {"tanh.approx.f32 %r, %r;", "unknown instruction form 'tanh.approx.f32'"},
        {"mul.f32 %r, %r, %r;", "unknown instruction form 'mul.f32'"},
        {"atom.global.add.f32 %r, [%out], %r;", "unknown instruction form"},
        {"ld.global.v4.u64 {%rd, %rd, %rd, %rd}, [%out];", "unknown instruction form"},
        {"bar.sync 1;", "unknown instruction form"},
        {"add.s32 %r, %r, %out;", "wrong width of '%out'"},
        {"mov.u32 %r, %clock;", "unknown name '%clock'"},
        {"bra nowhere;", "unknown label"},
        {"call.uni nothing, ();", "cannot call"},
        {".shared .b8 big[49153];", "over 48 KiB"},
        {"{", "ends too early"},
    };
    open_device(0);
    CUmodule module;
    for (int i = 0; i < COUNT(cases); i++)
        REFUSED(cuModuleLoadData(&module, wrap_in_kernel(cases[i][0])), CUDA_ERROR_INVALID_PTX,
                cases[i][1]);
    ck_assert_int_eq(test_gpu_counters().live_objects, 1);
}
END_TEST

typedef struct {
    int first, second;
} Pair;

static Pair collatz(int value) {
    Pair result = {0};
    for (; value > 1; result.first++) {
        if (value == 27)
            return (Pair){-1, result.first};
        if (result.first % 5 == 2)
            result.second = value;
        value = value % 2 ? 3 * value + 1 : value / 2;
    }
    return result;
}

START_TEST(lanes_diverge_through_calls_and_meet_again) {
    int results[192];
    run(load_flavour(_i, "diverge"), 2, 96, 0, 5, results, sizeof results);
    for (int i = 0; i < COUNT(results); i++)
        ck_assert_int_eq(results[i], 1000 * collatz(i ^ 1).first + collatz(i).second +
                                         (i % 3 ? collatz(i + 5).first : 0));
}
END_TEST

START_TEST(shuffles_keep_to_their_segments_and_votes_count) {
    int results[5][32];
    run(load_flavour(_i, "exchange"), 1, 32, 0, 5, results, sizeof results);
    for (int lane = 0; lane < 32; lane++) {
        ck_assert_int_eq(results[0][lane], lane % 8 >= 3 ? lane - 3 : lane);
        ck_assert_int_eq(results[1][lane], lane % 8 < 5 ? lane + 3 : lane);
        ck_assert_int_eq(results[2][lane], lane / 8 * 8 + 1);
        ck_assert_int_eq(results[3][lane], 0x11111111);
        ck_assert_int_eq(results[4][lane], 1);
    }
}
END_TEST

START_TEST(grids_and_blocks_have_three_dimensions) {
    int results[2 * 3 * 4][5 * 3 * 3];
    CUfunction kernel = load_flavour(_i, "indices");
    CUdeviceptr output = new_memory(NULL, sizeof results);
    OK(cuLaunchKernel(kernel, 2, 3, 4, 5, 3, 3, 0, NULL, (void *[]){&output, &output, &_i}, NULL));
    OK(cuMemcpyDtoH(results, output, sizeof results));
    for (int block = 0; block < COUNT(results); block++)
        for (int thread = 0; thread < COUNT(results[0]); thread++)
            ck_assert_int_eq(results[block][thread], 1000 * block + thread);
}
END_TEST

START_TEST(vectors_move_in_whole_and_partial_warps) {
    int vectors[40][4], results[40][4];
    for (int i = 0; i < 40 * 4; i++)
        vectors[i / 4][i % 4] = i;
    CUfunction kernel = load_flavour(_i, "rotate_vectors");
    run(kernel, 1, 40, new_memory(vectors, sizeof vectors), 0, results, sizeof results);
    for (int i = 0; i < 40 * 4; i++)
        ck_assert_int_eq(results[i / 4][i % 4], vectors[i / 4 ^ 5][(i + 1) % 4]);
}
END_TEST

START_TEST(a_copy_that_reads_nothing_gives_zeros) {
    const int values[] = {5, 6, 7}, expected[] = {5, 6, 7, 0, 0};
    int results[COUNT(expected)];
    CUfunction kernel = load_flavour(_i, "copy_first");
    run(kernel, 1, COUNT(results), new_memory(values, sizeof values), COUNT(values), results,
        sizeof results);
    ck_assert_mem_eq(results, expected, sizeof results);
}
END_TEST

static float a_at(int row, int k) {
    return (float)(row * 8 + k);
}

static float b_at(int k, int column) {
    return (float)(k * k - 3 * column);
}

START_TEST(mma_takes_the_fragments_of_the_isa) {
    float registers[32][10], results[32][4];
    for (int lane = 0; lane < 32; lane++) {
        int group = lane >> 2, place = lane % 4;
        const float own[] = {a_at(group, place),
                             a_at(group + 8, place),
                             a_at(group, place + 4),
                             a_at(group + 8, place + 4),
                             b_at(place, group),
                             b_at(place + 4, group),
                             0.5F,
                             1.5F,
                             2.5F,
                             3.5F};
        memcpy(registers[lane], own, sizeof own);
        registers[lane][0] *= 1 + 0x1p-12F; /* Below TF32's last bit. */
    }
    CUfunction kernel = load_flavour(_i, "multiply");
    run(kernel, 1, 32, new_memory(registers, sizeof registers), 0, results, sizeof results);
    for (int i = 0; i < 32 * 4; i++) {
        int lane = i / 4, row = (lane >> 2) + (i % 4 < 2 ? 0 : 8), column = lane % 4 * 2 + i % 2;
        float expected = 0.5F + (float)(i % 4);
        for (int k = 0; k < 8; k++)
            expected += a_at(row, k) * b_at(k, column);
        ck_assert_float_eq(results[lane][i % 4], expected);
    }
    ck_assert_int_eq(test_gpu_kernel_counters("multiply").mma, 1);
}
END_TEST

/* The layouts are those of CUTLASS's traits for SM80_16x8x16, which place a lane's values in
 * column-major matrices: A is 16 by 16, B is stored as 8 by 16, and the sums are 16 by 8. */
START_TEST(mma_takes_the_bf16_fragments_of_cutlass) {
    struct {
        uint16_t a[8], b[4];
        float c[4];
    } registers[32] = {0};
    for (int lane = 0; lane < 32; lane++) {
        for (int v = 0; v < 8; v++) {
            int at = lane % 4 * 32 + lane / 4 + v % 2 * 16 + v / 2 % 2 * 8 + v / 4 * 128;
            registers[lane].a[v] = (uint16_t)bf16_bits(a_at(at % 16, at / 16));
        }
        for (int v = 0; v < 4; v++) {
            int at = lane % 4 * 16 + lane / 4 + v % 2 * 8 + v / 2 * 64;
            registers[lane].b[v] = (uint16_t)bf16_bits(b_at(at / 8, at % 8));
        }
    }
    float results[32][4];
    CUfunction kernel = load_flavour(_i, "multiply_bf16");
    run(kernel, 1, 32, new_memory(registers, sizeof registers), 0, results, sizeof results);
    for (int i = 0; i < 32 * 4; i++) {
        int lane = i / 4, v = i % 4, at = lane % 4 * 32 + lane / 4 + v % 2 * 16 + v / 2 * 8;
        float expected = 0;
        for (int k = 0; k < 16; k++)
            expected += a_at(at % 16, k) * b_at(k, at / 16);
        ck_assert_float_eq(results[lane][v], expected);
    }
}
END_TEST

static void take_tickets(CUfunction kernel, uint64_t seed, int tickets[512]) {
    CUdeviceptr counter = new_memory(NULL, sizeof(int));
    test_gpu_seed(seed);
    run(kernel, 4, 128, counter, 0, tickets, 512 * sizeof *tickets);
    ck_assert_int_eq(read_int(counter), 512);
}

START_TEST(the_seed_orders_blocks_and_warps) {
    CUfunction kernel = load_flavour(FLAVOUR_80, "take_tickets");
    int tickets[512], again[512];
    unsigned first_blocks = 0, first_warps = 0;
    for (uint64_t seed = 0; seed < 32; seed++) {
        take_tickets(kernel, seed, tickets);
        take_tickets(kernel, seed, again);
        ck_assert_mem_eq(tickets, again, sizeof tickets);
        for (int i = 0; i < COUNT(tickets); i++) {
            first_blocks |= (unsigned)(tickets[i] == 0) << i / 128;
            first_warps |= (unsigned)(tickets[i] == 0) << i % 128 / 32;
        }
    }
    ck_assert_uint_eq(first_blocks, 0xf);
    ck_assert_uint_eq(first_warps, 0xf);
}
END_TEST

START_TEST(traffic_is_counted_in_sectors_and_wavefronts) {
    static const struct {
        int stride, sectors, conflicts;
    } cases[] = {{1, 4, 0}, {2, 8, 1}, {32, 32, 31}, {33, 32, 0}};
    CUfunction kernel = load_flavour(FLAVOUR_80, "strided");
    test_gpu_count_traffic(true);
    int results[32];
    run(kernel, 1, 32, new_memory(NULL, sizeof(int[32 * 33])), cases[_i].stride, results,
        sizeof results);
    TestGpuKernelCounters counters = test_gpu_kernel_counters("strided");
    ck_assert_int_eq(counters.global_load_requests, 1);
    ck_assert_int_eq(counters.global_load_sectors, cases[_i].sectors);
    ck_assert_int_eq(counters.global_load_ideal_sectors, 4);
    ck_assert_int_eq(counters.global_store_sectors, 4);
    ck_assert_int_eq(counters.shared_requests, 2); /* The second is a broadcast. */
    ck_assert_int_eq(counters.shared_wavefronts, 2 + cases[_i].conflicts);
    ck_assert_int_eq(counters.shared_bank_conflicts, cases[_i].conflicts);
    ck_assert_int_eq(counters.barriers, 1);
}
END_TEST

void add_instruction_tests(Suite *suite) {
    TCase *tests = add_case(suite, "instructions");
    tcase_add_loop_test(tests, compiled_expressions_match_the_host, 0, FLAVOUR_COUNT);
    tcase_add_test(tests, single_instructions_give_known_answers);
    tcase_add_test(tests, what_is_not_known_does_not_load);
    tcase_add_loop_test(tests, lanes_diverge_through_calls_and_meet_again, 0, FLAVOUR_COUNT);
    tcase_add_loop_test(tests, shuffles_keep_to_their_segments_and_votes_count, 0, FLAVOUR_COUNT);
    tcase_add_loop_test(tests, grids_and_blocks_have_three_dimensions, 0, FLAVOUR_COUNT);
    tcase_add_loop_test(tests, vectors_move_in_whole_and_partial_warps, 0, FLAVOUR_COUNT);
    tcase_add_loop_test(tests, a_copy_that_reads_nothing_gives_zeros, 0, FLAVOUR_COUNT);
    tcase_add_loop_test(tests, mma_takes_the_fragments_of_the_isa, 0, FLAVOUR_COUNT);
    tcase_add_loop_test(tests, mma_takes_the_bf16_fragments_of_cutlass, 0, FLAVOUR_COUNT);
    tcase_add_test(tests, the_seed_orders_blocks_and_warps);
    tcase_add_loop_test(tests, traffic_is_counted_in_sectors_and_wavefronts, 0, 4);
}
