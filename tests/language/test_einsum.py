"""einsum and its relatives against PyTorch's, in value and gradient."""

import pytest
import torch
from comparing import arrays, assert_all_close, signature

from harness import refusal

# Each call, with the shapes of its operands a, b, c and d.
CALLS = {
    "einsum('ij,jk->ik', a, b)": [[2, 3], [3, 4]],
    "einsum(' i j , j k ', [a, b])": [[2, 3], [3, 4]],
    "einsum('ba', a)": [[2, 3]],
    "einsum('aB,Bc,cA', a, b, c)": [[2, 3], [3, 4], [4, 5]],
    "einsum('bhqd,bhkd->bhqk', a, b)": [[2, 3, 4, 5], [2, 3, 6, 5]],
    "einsum('bqhd,hdo->obq', a, b)": [[2, 3, 4, 5], [4, 5, 6]],
    "einsum('bi,bi->b', a, b)": [[3, 4], [3, 4]],
    "einsum('i,j->ji', a, b)": [[3], [3]],
    "einsum('ij,kl->l', a, b)": [[2, 3], [4, 5]],
    "einsum('ij->', a)": [[2, 3]],
    "einsum(',i->i', a, b)": [[], [3]],
    "einsum('', a)": [[]],
    "einsum('ii', a)": [[3, 3]],
    "einsum('iji->ji', a)": [[3, 2, 3]],
    "einsum('iiij,jj->i', a, b)": [[2, 2, 2, 3], [3, 3]],
    "einsum('...ii->...i', a)": [[2, 3, 3]],
    "einsum('...ij,...jk', a, b)": [[2, 1, 3, 4], [5, 4, 2]],
    "einsum('i...j,j...->...i', a, b)": [[2, 3, 4], [4]],
    "einsum('...i,...i->i', a, b)": [[2, 3, 4], [3, 4]],
    "einsum('ij,jk->ik', a, b) + 0": [[2, 1], [3, 4]],
    "einsum('bij,bjk->bik', a, b)": [[1, 1, 3], [2, 3, 1]],
    "einsum('bn,anm,bm->ba', a, b, c)": [[2, 3], [4, 3, 5], [2, 5]],
    "einsum('i,i,i,ij->j', a, b, c, d)": [[3], [3], [3], [3, 2]],
    "einsum('ij,jk', (4 * a).long(), (4 * b).long())": [[2, 3], [3, 4]],
    "tensordot(a, b)": [[2, 3, 4], [3, 4, 5]],
    "tensordot(a, b, 0)": [[2], [3, 1]],
    "tensordot(a, b, [[0, -1], [1, 0]])": [[2, 3, 4], [4, 2, 5]],
    "diagonal(a, 1, 2, 0)": [[4, 2, 3]],
    "diagonal(a, -2)": [[4, 3]],
    "trace(a)": [[2, 3]],
    "cdist(a, b, 1)": [[2, 3, 4], [5, 4]],
    "cdist(a, b)": [[2, 3, 9], [26, 9]],
    "cdist(a, b, compute_mode='use_mm_for_euclid_dist')": [[3, 9], [2, 4, 9]],
    "cdist(a + 99, a + 99, 2, 'donot_use_mm_for_euclid_dist')": [[26, 4]],
}


def test_calls_match_pytorch(build, host_device):
    inputs, expected, lines = {}, {}, []
    for n, (call, shapes) in enumerate(CALLS.items()):
        operands = {"abcd"[k]: torch.randn(s, requires_grad=True) for k, s in enumerate(shapes)}
        inputs |= {f"{name}{n}": x for name, x in operands.items()}
        y = expected[f"y{n}"] = eval(call, vars(torch) | operands)
        lines += [f"{name} = {name}{n}" for name in operands] + [f"y{n} = {call}"]
        for name in operands if y.requires_grad else []:
            (gradient,) = torch.autograd.grad(y.sin().sum(), operands[name], retain_graph=True)
            expected[f"d{name}{n}"] = gradient
            lines.append(f"d{name}{n} = grad(sum(sin(y{n})), {name})")
    lines = [f"entry f({signature(inputs)}) {{", *lines, f"return {', '.join(expected)} }}"]
    outputs = build("\n".join(lines)).run("f", arrays(inputs), device=host_device).outputs
    assert_all_close(outputs, expected, 5e-5)


def test_a_dimension_may_be_bounded(build, host_device):
    inputs = {"x": torch.randn(3, 2, 4), "w": torch.randn(4, 5)}
    model = build("""entry f(x: f32[N <= 8, 2, 4], w: f32[4, 5]) {
        rows, gram = einsum('nai,io->nao', x, w), einsum('ain,ajn->ij', x.T, x.T)
        return rows, gram }""")
    x, w = inputs.values()
    expected = {"rows": x @ w, "gram": torch.einsum("nia,nja->ij", x, x)}
    assert_all_close(model.run("f", arrays(inputs), device=host_device).outputs, expected)


def test_contractions_are_matmuls_in_a_cheap_order(build):
    model = build("""entry f(a: f32[64, 64], b: f32[64, 64], c: f32[64, 8]) {
        y = einsum('ij,jk,kl->il', a, b, c)
        return y }""")
    assert model.explain()["entries"]["f"]["matmul_flops"] == 2 * (2 * 64 * 64 * 8)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("einsum('ij,jk', x)", "needs 2 operands, found 1"),
        ("einsum('ij,jk', x, x)", "sizes 3 and 2 for 'j'"),
        ("einsum('...,...', x, x.T)", "of '...'"),
        ("einsum('ii', x)", "one size for 'i'"),
        ("einsum('ijk', x)", "which has 2 dimensions"),
        ("einsum('i', x)", "which has 2 dimensions"),
        ("einsum('ij->k', x)", "'k' once at most"),
        ("einsum('ij->ii', x)", "'i' once at most"),
        ("einsum('i..j', x)", "not an equation"),
        ("einsum('ij->i,j', x)", "not an equation"),
        ("einsum('iö', x)", "not an equation"),
        ("einsum(x, x)", "string"),
    ],
)
def test_a_wrong_call_is_explained(tmp_path, call, words):
    path = tmp_path / "model.ir"
    path.write_text(f"entry f(x: f32[2, 3]) {{ y = {call}; return y }}")
    assert words in refusal(path, "-o", tmp_path / "model.so")


def test_many_distances_take_little_memory(build):
    x, other = torch.randn(2, 203, 64), torch.randn(400, 64)
    inputs = {"x": x.requires_grad_(), "other": other.requires_grad_()}
    model = build(f"""entry f({signature(inputs)}) {{
        y = cdist(x, other, 3)
        by_x, by_other = grad(sum(y * y), x), grad(sum(y * y), other)
        return y, by_x, by_other }}""")
    y = torch.cdist(x, other, 3)
    by_x, by_other = torch.autograd.grad((y * y).sum(), [x, other])
    outputs = model.run("f", arrays(inputs), device="cpu").outputs
    assert_all_close(outputs, {"y": y, "by_x": by_x, "by_other": by_other}, 5e-5)
    more = build("""entry f(x: f32[4096, 64], other: f32[400, 64]) {
        by_other = grad(sum(cdist(x, other, 3) ** 2), other)
        return by_other }""")
    assert more.explain()["entries"]["f"]["scratch_bytes"] < 4096 * 400 * 64 * 4 / 8


def test_distances_near_zero(build):
    """A bounded size is not taken for many rows, and a block's spare rows are not zeros."""
    inputs = {"close": 10 + torch.randn(3, 8) / 1000, "x": torch.randn(130, 64)}
    inputs |= {"other": torch.randn(300, 64), "p": torch.tensor(3.0)}
    inputs["other"][0] = 0
    model = build("""entry f(close: f32[N <= 64, 8], x: f32[130, 64], other: f32[300, 64],
                             p: f32[]) {
        sums, by_other = sum(cdist(close, close), 1), grad(sum(cdist(x, other, p)), other)
        return sums, by_other }""")
    close, x, other, _ = inputs.values()
    (by_other,) = torch.autograd.grad(torch.cdist(x, other.requires_grad_(), 3).sum(), other)
    expected = {"sums": torch.cdist(close, close).sum(1), "by_other": by_other}
    assert_all_close(model.run("f", arrays(inputs), device="cpu").outputs, expected, 5e-5)
