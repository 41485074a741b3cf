"""The generated header and polc.h, in real programs."""

import re

import pytest

from harness import MODELS, ROOT, execute, polc

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

AWKWARD_NAMES = """
entry create(int: f32[new <= 4], int_: f32[new], linux: bool[], NULL: u8[]) {
  class = int - int_
  errno = where(linux, f32(NULL), 0.0)
  return class, errno
}
entry f() {
  stdout = ones([1])
  return stdout
}
entry f_in() {
  _Bool = 2.0 * ones([1])
  return _Bool
}
"""

# The same text is C and C++.
AWKWARD_USER = """
#include "polc.h"
#include "static.h"
#include "second.h"

int main(void) {
    polc_model *model;
    float a[] = {5, 7}, b[] = {1, 2}, difference[2], chosen, two;
    bool yes = true;
    uint8_t byte = 9;
    static_create_in in;
    in.int_ = a, in.int__ = b, in.linux_ = &yes, in.NULL_ = &byte, in.new_ = 2;
    static_create_out out;
    out.class_ = difference, out.errno_ = &chosen;
    static_f_in_out other = {&two};
    int failed = static_create(NULL, &model).code || static_create_(model, &in, &out).code ||
                 static_f_in(model, NULL, &other).code;
    static_destroy(model);
    failed = failed || second_create(NULL, &model).code || second_f(model, NULL, NULL).code;
    second_destroy(model);
    printf("%g %g %g %g\\n", difference[0], difference[1], chosen, two);
    return failed;
}
"""


def compile_program(folder, source, *arguments, language=("cc", "-xc", "-std=c11")):
    include = ["-I", ROOT / "runtime", "-I", folder]
    command = [*language, *include, "-", "-xnone", *arguments, "-o", "program"]
    execute(*command, input=source, cwd=folder)
    return folder / "program"


@pytest.mark.parametrize("language", ["cc -xc -std=c11", "cc -xc -std=gnu2x", "c++ -xc++"])
def test_names_that_mean_something_to_c(tmp_path, language):
    (tmp_path / "m.ir").write_text(AWKWARD_NAMES)
    artifacts = [tmp_path / "static.so", tmp_path / "second.so"]
    for artifact in artifacts:
        polc(tmp_path / "m.ir", "-o", artifact, "--target", "cpu")
    program = compile_program(
        tmp_path, AWKWARD_USER, *STRICT, *artifacts, language=language.split()
    )
    assert execute(program).stdout == "4 5 9 2\n"


def test_the_programs_in_the_manual_run_and_refuse_another_artifact(tmp_path):
    def compile_sac(*defines):
        polc(MODELS / "sac.ir", "-o", tmp_path / "sac.so", "--target=cpu", "-DB=4", *defines)

    manual = (ROOT / "docs" / "c-api.md").read_text()
    linking, loading = re.findall(r"```c\n(.*?)```", manual, re.DOTALL)
    compile_sac("-DH=8")
    execute(compile_program(tmp_path, loading, *STRICT), cwd=tmp_path)
    program = compile_program(tmp_path, linking, *STRICT, "./sac.so")
    execute(program, cwd=tmp_path)

    compile_sac("-DH=4")
    execute(program, cwd=tmp_path)
    compile_sac("-DH=4", "-DOBS=18")
    done = execute(program, cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert "generated for other signatures" in done.stderr
