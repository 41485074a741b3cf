/* Files as people have them, imports, and -D. */
#include "tests/frontend/outcome.h"

#include <string.h>

static const char PLAIN[] = "const B = 1000\n"
                            "entry f(x: f32[B, 2]) {\n"
                            "  y = sum(reshape(x, [2, -1]) * 0.5, dim=none, keepdim=true)\n"
                            "  return y\n"
                            "}\n";

static const char *const SPELLINGS[] = {
    "\xef\xbb\xbf"
    "const B = 1000\nentry f(x: f32[B, 2]) {\n"
    "  y = sum(reshape(x, [2, -1]) * 0.5, dim=none, keepdim=true)\n  return y\n}\n",

    "const B = 1000\r\nentry f(x: f32[B, 2]) { # CRLF\r\n"
    "  y = sum(reshape(x, [2, -1]) * 0.5, dim=none, keepdim=true)\r\n  return y\r\n}\r\n",

    "const\tB\t=\t1000 # \xce\xb3 \xe2\x89\xa4 1, \xe5\xa5\x96\xe5\x8a\xb1, caf\xe9\n"
    "entry f(x: f32[B, 2]) {\n"
    "\ty =\xc2\xa0sum(reshape(x, [2, -1]) * 0.5, dim=none, keepdim=true)\n\treturn y\n}",

    "const B = 1000\nentry f(x: f32[B, 2,],) {\n"
    "  y = sum(reshape(x, [2, -1,],) * 0.5, dim=none, keepdim=true,)\n  return y,\n}\n",

    "const B = 1_000\nentry f(x: f32[B, 2]) {\n"
    "  y = sum(reshape(x, (2, -1)) * .5, axis=None, keepdims=True)\n  return (y,)\n}\n",

    "const B = 1e3; entry f(x: f32[B, 2])\n"
    "{ y = (x.view(2, -1) * 5e-1).sum(keepdim=true)\n  return y }\n",
};

/* A printed program without the places that it came from. */
static const char *without_comments(const char *printed) {
    Text text = {scratch};
    for (const char *at = printed; *at; at++) {
        at += *at == '#' ? strcspn(at, "\n") : 0;
        text_append(&text, at, 1);
    }
    return text_string(&text);
}

START_TEST(spellings_give_the_same_graph) {
    Outcome plain = elaborate_text(PLAIN), other = elaborate_text(SPELLINGS[_i]);
    ck_assert_msg(plain.succeeded && other.succeeded, "%s", other.text);
    ck_assert_str_eq(without_comments(other.text), without_comments(plain.text));
}
END_TEST

START_TEST(other_encodings_are_named) {
    expect_error(elaborate_text("\xff\xfe"
                                "c"),
                 "model.ir:1:1:", "UTF-16");
    FrontendOptions options = {0};
    Source *archive = source_of("model.pt", "PK\3\4\0\0");
    archive->size = 6;
    PUSH(scratch, options.sources, archive);
    expect_error(elaborate_file("model.pt", options), "model.pt:1:1:", "binary file");
}
END_TEST

START_TEST(unreadable_files_are_named) {
    FrontendOptions options = {0};
    expect_error(elaborate_file(POLC_SOURCE_DIR "/absent.ir", options), "polc:", "No such file");
    expect_error(elaborate_file(POLC_SOURCE_DIR, options), "polc:", "Is a directory");
}
END_TEST

START_TEST(imports_are_relative_and_happen_once) {
    FrontendOptions options = {0};
    PUSH(scratch, options.sources,
         source_of("my models/main.ir", "import \"parts/net.ir\"\nimport \"sizes.ir\"\n"
                                        "entry f(x: f32[W]) {\n y = net(x)\n return y\n}"));
    PUSH(scratch, options.sources,
         source_of("my models/parts/net.ir", "import \"../sizes.ir\"\nmodule net = linear(W, 7)"));
    PUSH(scratch, options.sources, source_of("my models/parts/../sizes.ir", "const W = 5"));
    Outcome outcome = elaborate_file("my models/main.ir", options);
    ck_assert_msg(outcome.succeeded && strstr(outcome.text, "f32[7, 5]"), "%s", outcome.text);
}
END_TEST

static Outcome with_define(const char *name, const char *value) {
    FrontendOptions options = {&(Define){name, value}, 1};
    PUSH(scratch, options.sources,
         source_of("model.ir", "const BASE = 2\nconst WIDTHS = [3]\n"
                               "entry f(x: f32[WIDTHS]) { return x }"));
    return elaborate_file("model.ir", options);
}

START_TEST(a_define_is_an_expression) {
    ck_assert_ptr_nonnull(strstr(with_define("WIDTHS", "[BASE * 4, 9]").text, "f32[8, 9]"));
    expect_error(with_define("WIDTH", "1"), "polc:", "did you mean 'WIDTHS'?");
    expect_error(with_define("BASE", "1 +"), "-D BASE:1:4:", "expected an expression");
}
END_TEST

void add_file_tests(Suite *suite) {
    TCase *tests = new_case(suite, "files");
    tcase_add_loop_test(tests, spellings_give_the_same_graph, 0, COUNT(SPELLINGS));
    tcase_add_test(tests, other_encodings_are_named);
    tcase_add_test(tests, unreadable_files_are_named);
    tcase_add_test(tests, imports_are_relative_and_happen_once);
    tcase_add_test(tests, a_define_is_an_expression);
}
