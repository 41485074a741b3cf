"""Each file in cases/ says, in comments, what its last entry's optimised graph must hold:

    # expect 2: matmul               lines of the entry that match the pattern
    # expect 1 nested: matmul        the same, within its branches and scans
    # flags: --guard

Together the cases must also agree with the reference.
"""

import re
from pathlib import Path

import pytest

import harness

CASES = sorted((Path(__file__).parent / "cases").glob("*.ir"))


def flags_of(case):
    return " ".join(re.findall(r"^# flags: (.*)", case.read_text(), re.MULTILINE)).split()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_graph_is_lean(case):
    printed = harness.polc(case, "--emit", "rollback", *flags_of(case)).stdout
    lines = printed.split("\nentry ")[-1].splitlines()
    wishes = re.findall(r"^# expect (\d+)( nested)?: (.*)", case.read_text(), re.MULTILINE)
    assert wishes
    for count, nested, pattern in wishes:
        scope = [line for line in lines if line.startswith("    ") or not nested]
        found = [line for line in scope if re.search(pattern, line)]
        assert len(found) == int(count), f"{pattern}{nested} in\n" + "\n".join(lines)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_optimised_graph_agrees_with_reference(build, case):
    build(case, flags=flags_of(case)).check("cpu")
