"""The cache of artifacts keeps within its limit."""

import pytest

import polc


def compiled(factor):
    return polc.compile(source=f"entry f(x: f32[]) {{\n y = {factor} * x\n return y\n}}")


def test_the_models_used_longest_ago_go_first(tmp_path, monkeypatch):
    monkeypatch.setenv("POLC_CACHE", str(tmp_path))
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/mine").write_bytes(bytes(10**6))
    first, second = compiled(2), compiled(3)
    size = sum(path.stat().st_size for path in first.path.parent.iterdir())
    monkeypatch.setenv("POLC_CACHE_LIMIT_MB", f"{2.5 * size / 1e6:f}")
    compiled(2)
    third = compiled(4)
    assert [each.path.exists() for each in (first, second, third)] == [True, False, True]
    assert second.f(1).y == compiled(3).f(1).y == 3

    monkeypatch.setenv("POLC_CACHE_LIMIT_MB", "0")
    assert [compiled(5).path] == list(tmp_path.rglob("*.so"))
    assert (tmp_path / "notes/mine").exists()
    monkeypatch.setenv("POLC_CACHE_LIMIT_MB", "1G")
    with pytest.raises(polc.InvalidArgument, match="number of megabytes"):
        compiled(6)
