"""Maps move into a loop of maps only where each step needs its own part and no other."""

MODEL = """
buffer kept: f32[9, 40] = 1.0

fn running(terms) {
  return scan(lambda total, term: [0.5 * total + term, 0.5 * total + term],
              zeros_like(terms[0]), terms)[1]
}

entry tiled(reward: f32[33, 700], value: f32[33, 700], done: bool[33, 700]) {
  advantage, target = gae(reward, value, value * 2.0, done, done, 0.99, 0.95, dim=0)
  return advantage, target
}

entry shared(x: f32[9, 40], y: f32[9, 40]) {
  terms = x * y
  totals = running(terms)
  centred = totals - mean(totals)
  again = running(totals + terms) * totals[8]
  shifted = cat([again[1:], terms[:1]]) + totals
  return centred, shifted
}

entry stateful(x: f32[3, 9, 40]) {
  fn outer(_, part) {
    totals = running(part + kept)
    assign(kept, tanh(totals))
    return none, totals * kept - part
  }
  y = scan(outer, none, x)[1]
  return y
}
"""


def test_maps_beside_loops_match_the_reference(build):
    assert "ok" in build(MODEL).check("cpu", "--steps", 2).stdout
