"""Scatters, flips, transposes and sums down columns, at sizes that have code of their own."""

import numpy as np
import torch
from comparing import signature

# Small integers make every sum exact, in any order.
MOVES = {
    "scatter_add(table, 0, places, terms)": None,
    "scatter_add(wide[:9, :3], 0, places[:1100, None].expand(-1, 3) % 9, tall[:, :3])": None,
    "scatter(table, 0, places, terms)": "last_wins(table, places, terms)",
    "scatter_add(wide, 1, picks, wide)": None,
    "flip(wide, [0, 1]) + roll(wide, 7, 1)": None,
    "flip(image, [1]) + image * 3": None,
    "grad(sum(flip(terms, [0]) * terms), terms)": "2 * flip(terms, [0])",
    "t(wide) + 1": None,
    "t(tall[:37]) * t(tall[1:38])": None,
    "sum(tall, 0) + amax(tall, 0)": None,
    "sum(tall[:1003], 0) + amax(tall[:1003], 0)": None,
}


def last_wins(table, places, terms):
    result = table.numpy().copy()
    for place, term in zip(places.tolist(), terms.tolist(), strict=True):
        result[place] = term
    return torch.from_numpy(result)


def test_large_moves_match_pytorchs(build, compiled_device):
    torch.manual_seed(0)
    shapes = {"table": [50], "terms": [2051], "wide": [45, 101], "tall": [1100, 300]}
    inputs = {name: torch.randint(-9, 9, shape).float() for name, shape in shapes.items()}
    inputs["places"], inputs["picks"] = torch.randint(50, [2051]), torch.randint(5, [45, 101])
    inputs["image"] = torch.randint(256, [3, 700], dtype=torch.uint8)
    texts = list(MOVES)[: 2 if compiled_device == "cuda" else None]  # The rest are the CPU's ways.
    lines = [f"o{n} = {text.replace('None', 'none')}" for n, text in enumerate(texts)]
    lines.append(f"return {', '.join(f'o{n}' for n in range(len(texts)))} }}")
    model = build("\n".join([f"entry f({signature(inputs)}) {{", *lines]))
    outputs = model.run(
        "f", {n: x.numpy() for n, x in inputs.items()}, device=compiled_device
    ).outputs
    for n, text in enumerate(texts):
        expected = eval(MOVES[text] or text, vars(torch) | inputs | {"last_wins": last_wins})
        np.testing.assert_array_equal(outputs[f"o{n}"], expected, text)


def test_a_large_orthogonal_matrix_is_the_qr_of_its_draws(build):
    ours, draws = (
        build(f"entry f() {{ x = {name}([600, 600]); return x }}").run("f", {}).outputs["x"]
        for name in ("orthogonal", "randn")
    )
    q, r = np.linalg.qr(np.float64(draws).T)
    np.testing.assert_allclose(np.float64(ours) @ ours.T, np.eye(600), atol=5e-6)
    np.testing.assert_allclose(ours, (q * np.sign(np.diag(r))).T, atol=1e-3)
