"""Every primitive, both ways, against the reference."""

import itertools
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from exported import WARNINGS, Exported, assert_close

import harness
from polc._onnx.primitives import RULES
from polc._onnx.regions import CONTROL, DROPPED

SOURCE = Path(__file__).with_name("primitives.ir")
ENTRIES = re.findall(r"^entry (\w+)", SOURCE.read_text(), re.MULTILINE)
PRIMITIVES = set(re.findall(r'OP\(\w+, +"(\w+)"', (harness.ROOT / "ir" / "ops.def").read_text()))
# Freezing refuses or replaces these, and the rest it leaves to the rules.
NEVER_FROZEN = {"write", "write_at", "rank_sum", "print", "gradient", "table", "argument"}
NEVER_FROZEN |= {"philox", "shuffle"}  # Only draws have these.

FLOATS = [0, 1e-6, -3e-5, 0.25, -0.5, 1, -1, 2, 7.5, -7.5, 300.7, -60, 1e19, -1e19]
FLOATS += [np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, -2, 7, -7, 63, 64, 300, 2**31, -(2**40) - 1, 2**63 - 1, -(2**63)]
EDGES = {"floats": ("xy", FLOATS, np.float32), "integers": ("ij", INTEGERS, np.int64)}


@pytest.fixture(scope="module")
def export(build):
    return cache(lambda entry: Exported(build(SOURCE), entry))


def cases_of(exported):
    if exported.entry not in EDGES:
        return [exported.random_inputs(seed) for seed in range(4)]
    names, values, dtype = EDGES[exported.entry]
    return [
        dict(
            zip(names, np.array([*itertools.product(values, values)], dtype).T.copy(), strict=True)
        )
    ]


@pytest.mark.parametrize("way", ["c", "onnx"])
@pytest.mark.parametrize("entry", ENTRIES)
def test_an_export_agrees_with_the_reference(export, entry, way):
    exported = export(entry)
    for inputs in cases_of(exported):
        with np.errstate(over="ignore"):
            expected = exported.model.run(entry, inputs, device="reference").outputs
        assert_close(exported.run(way, inputs), expected)


def test_every_primitive_has_a_rule_and_a_case(export):
    assert RULES.keys() | CONTROL.keys() | DROPPED == PRIMITIVES - NEVER_FROZEN
    used = {op for entry in ENTRIES for op in re.findall(r'"op": "(\w+)"', export(entry).json)}
    assert PRIMITIVES - NEVER_FROZEN - used == {"shr"}, "only a draw can shift in zeros"


@pytest.mark.parametrize("command", ["clang-19 -std=c99", "clang-19 -x c++", "g++ -x c++"])
def test_none_draws_a_warning(export, command, tmp_path):
    sources = [export(entry).source for entry in ENTRIES]
    harness.execute(*command.split(), *WARNINGS, "-fsyntax-only", *sources)


def test_ports_keep_their_names(export):
    inputs = [port.name for port in export("names").onnx.graph.input]
    outputs = [port.name for port in export("names").onnx.graph.output]
    assert inputs[:2] + inputs[6:9] == ["int", "double", "env.obs", "env.done", "env_obs"]
    assert outputs == ["class", "fault", "t0", "v1.signgam", "v1.relu_f32"]
    header = export("names").source.with_suffix(".h").read_text()
    declared = re.findall(
        r"(\w+)[,)]", re.search(r"void policy_names\(.*?\)", header, re.DOTALL)[0]
    )
    assert declared[:2] + declared[5:9] == [
        "int_",
        "double_",
        "row",
        "env_obs",
        "env_done",
        "env_obs_",
    ]
    assert [port.name for port in export("state").onnx.graph.output][-2:] == ["same", "x_out"]


FAULTY = """
entry f(x: f32[N <= 4, 3], i: i64[N, 1]) {
  assert(x < 100, 'x is "huge"??!')
  picked = gather(x, 1, i)
  put = scatter(x, 1, i, picked + 1)
  return picked, put
}
"""


@pytest.mark.parametrize("index", [3, -1, 2**40])
def test_a_bad_index_reads_zero_and_is_reported(build, index):
    exported = Exported(build(FAULTY), "f")
    inputs = {"x": np.float32([[1, 2, 3], [4, 5, 6]]), "i": np.int64([[index], [1]])}
    outputs = exported.empty_outputs(inputs)
    assert exported.call_c(inputs, outputs.values()) == "model.ir:4: an index is out of range"
    assert outputs["picked"].tolist() == [[0], [5]]
    assert outputs["put"].tolist() == [[1, 2, 3], [4, 6, 6]]
    with pytest.raises(Exception, match=r"(?i)out of|invalid|bounds"):
        exported.run("onnx", inputs)


def test_c_reports_an_assertion_and_a_bad_bound(build):
    exported = Exported(build(FAULTY), "f")
    inputs = {"x": np.float32([[1, 200, 3]]), "i": np.int64([[1]])}
    outputs = exported.empty_outputs(inputs)
    assert exported.call_c(inputs, outputs.values()) == 'model.ir:3: x is "huge"??!'
    assert outputs["picked"] == exported.run("onnx", inputs)["picked"] == 200
    inputs = {"x": np.zeros((5, 3), np.float32), "i": np.zeros((5, 1), np.int64)}
    outputs = exported.empty_outputs(inputs)
    assert exported.call_c(inputs, outputs.values()) == "N must be from 1 to 4"
    assert (outputs["put"] == 1).all()
