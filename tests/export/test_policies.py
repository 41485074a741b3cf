"""Five kinds of policy, on each machine that they are meant for."""

import re
from pathlib import Path

import numpy as np
import pytest
import wasmtime
from exported import WARNINGS, Exported, assert_close

import harness

HERE = Path(__file__).parent
KINDS = ("by_mlp", "by_lstm", "by_gru", "by_convolution", "by_attention")
CORTEX_M4 = ("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")


class Policy(Exported):
    def __init__(self, model, entry, state):
        super().__init__(model, entry, "--load", harness.save_tensors(model.folder / "s", state))
        self.inputs = self.random_inputs(seed=1)
        self.expected = model.run(entry, self.inputs, state=state).outputs

    def claim(self, what):
        return int(re.search(rf"_{what}_BYTES (\d+)", self.source.with_suffix(".h").read_text())[1])

    def caller(self):
        """C that has the inputs, calls the policy, and prints the bytes of its outputs."""
        lines, arguments = [f'#include "{self.entry}.h"'], []
        outputs = self.empty_outputs(self.inputs)
        for name, array in (self.inputs | outputs).items():
            values = ", ".join(map(str, array.tobytes()))
            lines.append(f"_Alignas(8) unsigned char {self.entry}_{name}[] = {{{values}}};")
            arguments.append(f"(void *){self.entry}_{name}")
        arguments[len(self.inputs) : len(self.inputs)] = map(str, self.bounds(self.inputs))
        lines.append(
            f"void call_{self.entry}(void) {{ policy_{self.entry}({', '.join(arguments)}); }}"
        )
        shown = "".join(f"SHOW({self.entry}_{name});" for name in outputs)
        lines.append(f"void show_{self.entry}(void) {{ {shown} }}")
        return "\n".join(lines)

    def check_printed(self, text):
        printed = dict(line.split() for line in text.splitlines())
        outputs = {
            name: np.frombuffer(bytes.fromhex(printed[f"{self.entry}_{name}"]), like.dtype)
            for name, like in self.expected.items()
        }
        assert_close(outputs, {name: like.ravel() for name, like in self.expected.items()})


@pytest.fixture(scope="module")
def policies(build):
    model = build(HERE / "policies.ir")
    state = model.run("observe").state
    assert abs(state["norm.running_mean"]).min() > 0.01
    return {kind: Policy(model, kind, state) for kind in KINDS}


def program_of(policies, folder, how_to_call, includes=""):
    """The sources of a program that calls them all."""
    main = folder / "main.c"
    main.write_text(
        f"#include <stdio.h>\n{includes}\n"
        '#define SHOW(x) printf(#x " "); '
        'for (unsigned i = 0; i < sizeof x; i++) printf("%02x", x[i]); puts("")\n'
        + "\n".join(policy.caller() for policy in policies.values())
        + "\nint main(void) {\n"
        + "".join(f"{how_to_call.format(kind)}; show_{kind}();\n" for kind in policies)
        + "}\n"
    )
    sources = [policy.source for policy in policies.values()]
    return [main, *sources, "-I", sources[0].parent]


@pytest.mark.parametrize("way", ["c", "onnx"])
@pytest.mark.parametrize("kind", KINDS)
def test_natively(policies, kind, way):
    policy = policies[kind]
    assert_close(policy.run(way, policy.inputs), policy.expected)


@pytest.mark.parametrize("optimisation", ["-Os", "-O2"])
def test_on_a_cortex_m4_within_the_stack_that_it_claims(policies, optimisation, tmp_path):
    measured = 'printf("{0} %ld\\n", stack_used_by(call_{0}))'
    sources = program_of(policies, tmp_path, measured, '#include "board.h"')
    link = "--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm"
    program = tmp_path / "program"
    harness.execute(*CORTEX_M4, optimisation, *sources, "-I", HERE, *link, "-o", program)
    board = "-machine", "mps2-an386", "-nographic", "-semihosting", "-nic", "none"
    printed = harness.execute("qemu-system-arm", *board, "-kernel", program, input="").stdout
    for kind, policy in policies.items():
        policy.check_printed(printed)
        used = int(re.search(rf"^{kind} (\d+)", printed, re.MULTILINE)[1])
        assert used <= policy.claim("STACK") <= used + 2048


def test_as_webassembly(policies, tmp_path):
    program, printed = tmp_path / "program.wasm", tmp_path / "printed"
    sources = program_of(policies, tmp_path, "call_{0}()")
    harness.execute("clang-19", "--target=wasm32-wasi", "-O2", *sources, "-o", program)
    store, system = wasmtime.Store(), wasmtime.WasiConfig()
    system.stdout_file = str(printed)
    store.set_wasi(system)
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    instance = linker.instantiate(store, wasmtime.Module.from_file(store.engine, program))
    instance.exports(store)["_start"](store)
    for policy in policies.values():
        policy.check_printed(printed.read_text())


@pytest.mark.parametrize("optimisation", ["-Os", "-O2"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_compilers_own_figures_are_within_the_claims(policies, kind, optimisation, tmp_path):
    policy, unit = policies[kind], tmp_path / "unit.o"
    flags = optimisation, "-std=c99", *WARNINGS, "-fstack-usage"
    harness.execute(*CORTEX_M4, *flags, "-c", policy.source, "-o", unit)
    flash, data, bss = map(int, harness.execute("arm-none-eabi-size", unit).stdout.split()[6:9])
    assert (data, bss) == (0, 0), "it must be reentrant"
    assert flash <= policy.claim("FLASH") <= flash + 20_000
    frames = re.findall(r"\t(\d+)\tstatic", unit.with_suffix(".su").read_text())
    assert 0 < sum(map(int, frames)) <= policy.claim("STACK")
    needed = harness.execute("arm-none-eabi-nm", "--undefined-only", unit).stdout.split()[1::2]
    # Any compiler may call these for a loop that copies or fills, and its own for arithmetic.
    allowed = r"[a-z0-9]+f|mem(set|cpy|move)|__aeabi_\w+"
    assert [name for name in needed if not re.fullmatch(allowed, name)] == []


@pytest.mark.parametrize("language", ["c -std=c99", "c++ -std=c++11", "c++ -std=c++20"])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_it_compiles_without_a_warning(policies, compiler, language, tmp_path):
    sources = [policy.source for policy in policies.values()]
    harness.execute(compiler, "-x", *language.split(), *WARNINGS, "-c", *sources, cwd=tmp_path)
    assert len(list(tmp_path.glob("*.o"))) == len(KINDS)


@pytest.mark.parametrize(
    ("kind", "wanted", "unwanted"),
    [
        ("by_mlp", "Gemm Elu Tanh", "MatMul Where Exp Expand Transpose"),
        ("by_lstm", "Scan Gemm Sigmoid Tanh", "MatMul"),
        ("by_gru", "Gemm Sigmoid Tanh Softmax", "Exp"),
        ("by_convolution", "Conv Relu MaxPool Gemm ArgMax", "Gather MatMul Concat"),
        (
            "by_attention",
            "Gather Gemm MatMul Softmax Gelu LayerNormalization",
            "Erf GatherElements",
        ),
    ],
)
def test_layers_are_onnxs_own_operators(policies, kind, wanted, unwanted):
    operators = set(re.findall(r'op_type: "(\w+)"', str(policies[kind].onnx.graph.node)))
    assert operators >= set(wanted.split())
    assert not operators & set(unwanted.split())


@pytest.mark.parametrize("way", ["c", "onnx"])
def test_a_bounded_dimension_takes_every_size(policies, way):
    policy = policies["by_mlp"]
    assert [port.shape for port in policy.session.get_outputs()] == [["N", 4]]
    obs = np.random.default_rng(0).standard_normal((8, 11), np.float32)
    whole = policy.run(way, {"obs": obs})["action"]
    for rows in range(1, 8):
        assert_close(policy.run(way, {"obs": obs[:rows]}), {"action": whole[:rows]})


def test_an_output_may_be_null_or_an_input(policies):
    policy = policies["by_lstm"]
    inputs = {name: array.copy() for name, array in policy.inputs.items()}
    assert policy.call_c(inputs, [None, inputs["h"], inputs["c"]]) is None
    expected = {"h": policy.expected["next_h"], "c": policy.expected["next_c"]}
    assert_close({name: inputs[name] for name in "hc"}, expected)
