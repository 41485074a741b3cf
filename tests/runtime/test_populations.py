"""--population through the command: each member is the single model with its own seed."""

import numpy as np
import pytest

from harness import assert_same_bits, polc, refusal

SOURCE = """
module net = mlp(3, [16], 2, activation=tanh)
optimizer opt = adam(net, lr=0.01)
buffer steps: i64[] = 0

entry update(x: f32[8, 3], y: f32[8, 2]) {
  loss = mean((net(x + 0.1 * randn([8, 3])) - y) ** 2)
  if mean(x) > 0 {
    minimize(loss, opt, max_grad_norm=0.5)
    assign(steps, steps + 1)
  }
  return loss
}

entry act(x: f32[B <= 7, 3], wanted: bool[B]) {
  action = where(wanted[:, none], net(x), 0.0)
  return action
}
"""
POPULATION = ("--population", "3")


def batches(members):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(members, 8, 3)).astype("f4") * 0.1
    x += np.float32([1, -1, 2] * members)[:members, None, None]
    return {"x": x, "y": generator.normal(size=(members, 8, 2)).astype("f4")}


def member_of(tensors, member):
    return {name: np.asarray(value[member]) for name, value in tensors.items()}


def assert_alike(actual, expected, device):
    if device != "cuda":
        assert_same_bits(actual, expected)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, rtol=1e-4, atol=1e-6, err_msg=name)


def test_a_member_is_its_solo_run_with_its_own_rate_and_branches(build, device):
    inputs, rates = batches(3), np.float32([0.01, 0.02, 0.2])
    options = {"device": device, "repeat": 3}
    whole = build(SOURCE, flags=POPULATION).run(
        "update", inputs, seed=5, state={"opt.lr": rates}, **options
    )
    assert whole.state["steps"].tolist() == [3, 0, 3]
    for member in range(3):
        state = {"opt.lr": rates[member]}
        solo = build(SOURCE).run(
            "update", member_of(inputs, member), seed=5 + member, state=state, **options
        )
        assert_alike(member_of(whole.state, member), solo.state, device)
        assert_alike(member_of(whole.outputs, member), solo.outputs, device)


def test_a_bounded_dimension_follows_the_members(build, device):
    inputs = {"x": batches(3)["x"][:, :5], "wanted": np.arange(15).reshape(3, 5) % 4 > 0}
    whole = build(SOURCE, flags=POPULATION).run("act", inputs, device=device)
    assert whole.outputs["action"].shape == (3, 5, 2)
    for member in range(3):
        solo = build(SOURCE).run("act", member_of(inputs, member), device=device, seed=member)
        assert_alike(member_of(whole.outputs, member), solo.outputs, device)


WIDE = """
module net = mlp(64, [128, 128], 8)
optimizer opt = adam(net)
entry update() {
  loss = mean(net(randn([256, 64])) ** 2)
  minimize(loss, opt)
  return loss
}
entry act(x: f32[4, 64]) {
  y = net(x)
  return y
}
"""


@pytest.mark.parametrize("members", [1, 2, 9])
def test_the_bits_do_not_depend_on_the_threads(build, members):
    model = build(WIDE, flags=("--population", str(members)))
    solo = build(WIDE).run("update", seed=members - 1, repeat=2)
    runs = [model.run("update", repeat=2, flags=("--threads", threads)) for threads in (1, 3, 8)]
    assert_same_bits(member_of(runs[0].state, -1), solo.state)
    assert_same_bits(runs[1].state, runs[0].state)
    assert_same_bits(runs[2].state, runs[0].state)


def test_check_compares_members_with_the_reference(build, compiled_device):
    model = build(SOURCE, flags=(*POPULATION, "--guard"))
    report = model.check(compiled_device).stdout
    assert "member 0 of" in report
    assert "member 2 of" in report
    assert "ok: everything" in report


def test_cublas_strides_over_the_members(build):
    source = WIDE.replace("128", "12").replace("256", "16").replace("64", "6")
    model = build(source, flags=(*POPULATION, "--schedule", "cublas"))
    assert "cublas" in str(model.explain("cuda")["entries"]["update"]["cuda"]["launches"])
    model.check("cuda")


def test_launches_do_not_grow_with_the_members(build):
    def launches(*flags):
        entries = build(SOURCE, flags=flags).explain("cuda")["entries"]
        return [entry["cuda_launches"] for entry in entries.values()]

    assert launches() == launches(*POPULATION) == launches("--population", "1024")


def test_an_error_names_its_member(build, device):
    source = 'entry f(x: f32[]) {\n assert(x < 5, "too large")\n y = 2 * x\n return y\n}'
    model = build(source, flags=POPULATION)
    for values, words in (([1, 9, 1], "member 1: "), ([1, 9, 9], "member 1, one of 2 that failed")):
        with pytest.raises(pytest.fail.Exception, match=f"{words}.*too large"):
            model.run("f", {"x": np.float32(values)}, device=device)


def test_the_header_has_the_members_dimension(build):
    header = build(SOURCE, flags=POPULATION).artifact().with_suffix(".h").read_text()
    assert "f32[3, 8, 3]" in header
    assert "#define MODEL_UPDATE_IN_X_DIM0 3\n" in header


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--population", "0"], "a whole number from 1"),
        (["--population", "70000"], "at most 65535"),
        (["--population", "2", "--data-parallel"], "not both"),
    ],
)
def test_bad_usage(build, tmp_path, flags, words):
    done = polc(build(SOURCE).path, "-o", tmp_path / "m.so", *flags, check=False)
    assert done.returncode == 2
    assert words in done.stderr


def test_a_tensor_of_the_highest_rank_is_refused(tmp_path):
    (tmp_path / "m.ir").write_text("buffer deep: f32[1, 1, 1, 1, 1, 1, 1, 1] = 0\nentry f() {\n}")
    words = refusal(tmp_path / "m.ir", "-o", tmp_path / "m.so", *POPULATION)
    assert "'deep' has 8 dimensions" in words
