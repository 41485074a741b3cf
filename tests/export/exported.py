"""Exports an entry, and calls what comes out."""

import ctypes
import json
from functools import cached_property

import numpy as np
import onnx
import onnxruntime

import harness
from polc._onnx import translate
from polc._onnx.graph import DTYPES

WARNINGS = (
    "-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Wdouble-promotion", "-Werror"
)  # fmt: skip


def onnx_session(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_onnx(session, inputs):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


class Exported:
    """One entry of a harness.Model. Its inputs and outputs are dicts of arrays."""

    def __init__(self, model, entry, *options, optimisation="-O2"):
        self.model, self.entry, self.optimisation = model, entry, optimisation
        self.arguments = ["export", model.path, entry, *model.flags, *options]

    @cached_property
    def json(self):
        return harness.polc(*self.arguments, "--json").stdout

    @cached_property
    def facts(self):
        return json.loads(self.json)

    @cached_property
    def source(self):
        path = self.model.folder / f"{self.entry}.c"
        harness.polc(*self.arguments, "-o", path, "--name", "policy")
        return path

    @cached_property
    def library(self):
        path = self.source.with_suffix(".so")
        flags = "-std=c99", self.optimisation, *WARNINGS, "-shared", "-fPIC"
        harness.execute("gcc", *flags, self.source, "-lm", "-o", path)
        return ctypes.CDLL(path)

    @cached_property
    def onnx(self):
        return onnx.load_from_string(translate(self.json))

    @cached_property
    def session(self):
        return onnx_session(self.onnx)

    def shape(self, port, bounds):
        limits = [bound["limit"] for bound in self.facts["bounds"]]
        return [n // limits[b - 1] * bounds[b - 1] if b else n for n, b in port["dims"]]

    def bounds(self, inputs):
        found = {}
        for port in self.facts["inputs"]:
            for size, bound in port["dims"][:1]:
                limit = self.facts["bounds"][bound - 1]["limit"] if bound else 1
                found[bound] = len(inputs[port["name"]]) * limit // size
        return [found[1 + i] for i in range(len(self.facts["bounds"]))]

    def random_inputs(self, seed=0):
        """Integers are 0, 1 or 2."""
        random = np.random.default_rng(seed)
        bounds = [random.integers(bound["limit"]) + 1 for bound in self.facts["bounds"]]
        draws = {
            "f32": random.standard_normal,
            "i64": lambda shape: random.integers(3, size=shape),
            "bool": lambda shape: random.integers(2, size=shape),
            "u8": lambda shape: random.integers(256, size=shape),
        }
        return {
            port["name"]: np.array(draws[kind](self.shape(port, bounds)), DTYPES[kind])
            for port in self.facts["inputs"]
            for kind in [port["dtype"]]
        }

    def empty_outputs(self, inputs):
        return {
            port["name"]: np.ones(self.shape(port, self.bounds(inputs)), DTYPES[port["dtype"]])
            for port in self.facts["outputs"]
        }

    def call_c(self, inputs, outputs):
        """Gives the fault, or None. An output may be None."""
        function = getattr(self.library, f"policy_{self.entry}_checked")
        function.restype = ctypes.c_char_p
        arrays = [inputs[port["name"]] for port in self.facts["inputs"]]
        pointers = [[x if x is None else x.ctypes for x in each] for each in (arrays, outputs)]
        fault = function(*pointers[0], *map(int, self.bounds(inputs)), *pointers[1])
        return fault and fault.decode()

    def run(self, way, inputs):
        if way == "onnx":
            return run_onnx(self.session, inputs)
        outputs = self.empty_outputs(inputs)
        assert self.call_c(inputs, outputs.values()) is None
        return outputs


def assert_close(actual, expected, tolerance=1e-5):
    """An output that shares its name with an input leaves with another."""
    assert len(actual) == len(expected)
    for name, wanted in expected.items():
        found = actual[name] if name in actual else actual[f"{name}_out"]
        assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), name
        if wanted.dtype == np.float32:
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=name)
