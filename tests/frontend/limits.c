/* Past a limit the refusal is located; below it, cost is linear. */
#include "frontend/syntax/source_limits.h"
#include "tests/frontend/outcome.h"

/* `before`, then `repeated` with each %1$d counting up and each %2$d one ahead, then `after`. */
typedef struct {
    const char *before, *repeated, *after;
    int count;
    const char *message;
} Pattern;

static const Pattern EXCESSES[] = {
    {"", "# a comment of thirty-two bytes\n", "\n", MAX_SOURCE_BYTES / 32, "source is too large"},
    {"const A = ", "(", "", 101, "brackets are nested too deeply"},
    {"const A = ", "-", "1", 100000, "nested too deeply"},
    {"const A = 1", " + 1", "", 100000, "nested too deeply"},
    {"const A = 1", " if false else 1", "", 100000, "nested too deeply"},
    {"if false {}", " else if false {}", "", 100000, "nested too deeply"},
    {"const ", "a", " = 1", 201, "name is too long"},
    {"const A0 = []\n", "const A%2$d = [A%1$d]\n", "", 101, "lists are nested too deeply"},
    {"const A0 = [1]\n", "const A%2$d = [A%1$d, A%1$d]\n", "", 64, "list is too long"},
    {"const A0 = 'a'\n", "const A%2$d = A%1$d + A%1$d\n", "", 64, "string or name is too long"},
    {"fn f0(x) { return x }\n", "fn f%2$d(x) { return f%1$d(x) }\n", "const A = f5000(1)", 5000,
     "nested too deeply"},
    {"fn f0() {}\n", "fn f%2$d() { f%1$d(); f%1$d() }\n", "const A = f64()", 64, "is unrolled"},
    {"layer l0() { param w = 0 }\n", "layer l%2$d() { module m = [l%1$d(), l%1$d()] }\n",
     "module m = l30()", 30, "too much state"},
    {"entry f() { for i in range(10 ** 12) {} }", "", "", 0, "range is too long"},
    {"entry f(x: f32[2]) { for i in range(10 ** 6) { x = x * 2 } }", "", "", 0,
     "graph is too large"},
    {"param w = 1\noptimizer o = sgd(w)\nentry f(x: f32[]) {\n", "x = x * w; minimize(x, o)\n", "}",
     50000, "is unrolled"},
    {"param w: f32[2 ** 30, 2 ** 30, 2 ** 30] = 0", "", "", 0, "tensor is too large"},
    {"entry f(x: f32[2]) { for i in range(64) { x = cat([x, x]) } }", "", "", 0, "too large"},
    {"entry f(x: f32[1]) { x = x", "[none]", " }", 8, "the limit is 8"},
    {"fn f0(c, x) { return c, x }\n", "fn f%2$d(c, x) { return scan(f%1$d, c, length=2) }\n",
     "const A = f7(0, 0)", 7, "scans are nested too deeply"},
};

static const Pattern GROWTHS[] = {
    {"entry f(x: f32[2]) {\n v0 = x\n", " v%2$d = tanh(v%1$d) + x\n", "}", 2000},
    {"const A0 = 0\n", "const A%2$d = A%1$d + 1\n", "entry f() {}", 5000},
    {"module m0 = linear(2, 2)\n", "module m%2$d = copy(m%1$d)\n", "entry f() {}", 500},
    {"entry f(x: f32[]) {\n", " if x > %1$d { x = x * %2$d }\n", "}", 500},
    {"module m = mlp(2, [", "2, ",
     "], 1)\nmodule t = ensemble(2, copy(m))\n"
     "optimizer o = adam(m)\nentry f(x: f32[2]) { minimize(m(x), o) }",
     100},
};

static Outcome elaborate_pattern(const Pattern *pattern, int count) {
    Text text = {scratch};
    text_printf(&text, "%s", pattern->before);
    for (int i = 0; i < count; i++)
        text_printf(&text, pattern->repeated, i, i + 1);
    text_printf(&text, "%s", pattern->after);
    return elaborate_text(text_string(&text));
}

START_TEST(an_excess_is_refused_at_its_place) {
    const Pattern *excess = &EXCESSES[_i];
    expect_error(elaborate_pattern(excess, excess->count), "model.ir:", excess->message);
}
END_TEST

/* Nothing is freed during a compilation, so its memory measures its work. */
START_TEST(ten_times_the_size_costs_ten_times_as_much) {
    const Pattern *growth = &GROWTHS[_i];
    Outcome small = elaborate_pattern(growth, growth->count);
    Outcome large = elaborate_pattern(growth, 10 * growth->count);
    ck_assert_msg(small.succeeded && large.succeeded, "%.500s", large.text);
    ck_assert_uint_le(large.bytes, 13 * small.bytes);
}
END_TEST

void add_limit_tests(Suite *suite) {
    TCase *tests = new_case(suite, "limits");
    tcase_add_loop_test(tests, an_excess_is_refused_at_its_place, 0, COUNT(EXCESSES));
    tcase_add_loop_test(tests, ten_times_the_size_costs_ten_times_as_much, 0, COUNT(GROWTHS));
}
