"""The ways that a map computes and loads, each beside the reference on every instruction set."""

import numpy as np

# Each is computed in fewer bits than 64, or comes close to one that can be.
ON_BYTES = """
u + v; u - v; u * v; -u; u // v; u % v; u // 4; maximum(u, v); minimum(u, 200); sign(u); u <= v
u < 200; u & v | 3; ~u ^ v; clamp(u, 3, 200); where(u < v, u - v, u * 3); (u - v) // 3; u * v > 99
u8(i64(u) * v // 256); u8(i64(u) - v >> 1); u8(abs(i64(u) - v)); i64(u) - v < -128; i64(u) * v * v
bool(i64(u) * v); u8((i64(u) - 128) // (i64(v) - 128)); (i64(u) - 9) * v * v // (i64(v) - 7)
u8(maximum(i64(u) - v, -3)); u8(minimum(i64(u) + v, 255)); f32(i64(u) - v) * 0.5
maximum(u > 9, v > 9)
u8(arange(len(u)) % 300 + u); (arange(len(u)) - 40000) * u * v; u8(-i64(u) >> 60); v[u8(u + v)]
"""


def entry_of(expressions, inputs):
    """Each takes its own length of the inputs, so that no two share a kernel."""
    lines = []
    for n, expression in enumerate(expressions):
        cuts = ", ".join(f"{name}[{n}:]" for name in inputs)
        lines.append(f"y{n} = (lambda {', '.join(inputs)}: {expression})({cuts})")
    names = ", ".join(f"y{n}" for n in range(len(expressions)))
    types = {"uint8": "u8", "float32": "f32", "int64": "i64"}
    given = ", ".join(f"{name}: {types[x.dtype.name]}{list(x.shape)}" for name, x in inputs.items())
    return "\n".join([f"entry f({given}) {{", *lines, f"return {names}", "}"])


def assert_as_reference(run, expressions, inputs):
    outputs, expected = run(entry_of(expressions, inputs), "f", inputs)
    for n, expression in enumerate(expressions):
        np.testing.assert_array_equal(outputs[f"y{n}"], expected[f"y{n}"], err_msg=expression)


def test_every_pair_of_bytes(run_on_each_cpu):
    pairs = np.arange(-64, 1 << 16)
    expressions = [part.strip() for part in ON_BYTES.strip().replace("\n", ";").split(";")]
    assert_as_reference(
        run_on_each_cpu, expressions, {"u": np.uint8(pairs), "v": np.uint8(pairs >> 8)}
    )


def test_short_strides_to_the_end_of_an_input(run_on_each_cpu):
    random = np.random.default_rng(0)
    whole = random.integers(0, 256, 1500)
    expressions = [
        f"{name}[-{(count - 1) * stride + 1}::{stride}]{more}"
        for name in "xui"
        for stride in (2, 3, 4)
        for count, more in [(3, ""), (64, ""), (301, " * 3 % 7 + 1 > 2")]
    ]
    inputs = {"x": np.float32(whole), "u": np.uint8(whole), "i": whole}
    assert_as_reference(run_on_each_cpu, expressions, inputs)


def test_vectors_of_several_registers_leave_any_remainder(run_on_each_cpu):
    """The lengths of these bodies give four, three and two registers."""
    x = np.float32(np.random.default_rng(0).integers(-9, 9, 20_011))
    chains = ["x * x - abs(x)"]
    for steps in (12, 17, 24):
        chains.append("maximum(" * steps + "x" + "".join(f" - {k}, -x)" for k in range(steps)))
    assert_as_reference(run_on_each_cpu, chains, {"x": x})


def test_rows_that_a_mask_leaves_out_of_a_sum(run_on_each_cpu):
    x = np.float32(np.random.default_rng(0).integers(-9, 9, (70, 45)))
    x[::3, 5], x[20:60, 0] = np.nan, -1
    sums = [
        "sum(where(x[:, :1] > 0, x, 0.0), 1)",
        "sum(where(x[:, :1] > 0, x, 1.0), 1)",
        "sum(where(x[1:2] > 0, x, 0.0), 0)",
        "sum(where(x[:, :1] > 0, x, 0.0))",
        "amax(where(x[:, :1] > 0, x, 0.0), 1)",
    ]
    assert_as_reference(run_on_each_cpu, sums, {"x": x})


def test_sums_along_and_down_a_matrix_that_no_cache_holds(run_on_each_cpu):
    x = np.float32(np.random.default_rng(0).integers(-3, 4, (263, 2100)))
    sums = ["x @ x[0]", "x[:, 0] @ x", "sum(x, 0)", "amax(x, 0)", "sum(x)"]
    assert_as_reference(run_on_each_cpu, sums, {"x": x})


def test_a_product_and_a_sum_are_each_rounded(run_on_each_cpu):
    x = np.float32([-0.0, *np.random.default_rng(0).normal(size=999)])
    source = """entry f(x: f32[1000]) {
      y, angle = (x * 0.3 + 0.7) * x + 0.1, atan(x)
      return y, angle
    }"""
    outputs, _ = run_on_each_cpu(source, "f", {"x": x})
    np.testing.assert_array_equal(outputs["y"], (x * 0.3 + 0.7) * x + 0.1)
    assert np.signbit(outputs["angle"][0])
