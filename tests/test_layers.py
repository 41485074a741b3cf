"""The folders include only what the table in docs/architecture.md allows."""

import re

import pytest

import harness

ROWS = re.findall(
    r"^\| `(\w+)/` \|.*\|(.*)\|$", (harness.ROOT / "docs" / "architecture.md").read_text(), re.M
)
ALLOWED = {folder: {folder, *re.findall(r"\w+", others)} for folder, others in ROWS}


def test_the_table_has_every_folder_of_the_product():
    with_c = {path.parent.name for path in harness.ROOT.glob("*/CMakeLists.txt")}
    assert with_c - {"bench", "examples", "tests"} == ALLOWED.keys()


@pytest.mark.parametrize("folder", ALLOWED)
def test_includes_follow_the_table(folder):
    paths = list((harness.ROOT / folder).rglob("*.[ch]"))
    assert paths
    for path in paths:
        included = set(re.findall(r'^#include "(\w+)/', path.read_text(), re.M))
        assert included <= ALLOWED[folder], path


@pytest.mark.parametrize("back_end", ["llvm", "cuda"])
def test_deciding_knows_nothing_of_printing(back_end):
    paths = list((harness.ROOT / "codegen" / back_end / "schedule").glob("*.[ch]"))
    assert paths
    assert [path for path in paths if "/emit/" in path.read_text()] == []
