"""Each cases/NAME.ir stands beside NAME.plan, which its `# flags:` line must print.

After a deliberate change, `POLC_UPDATE_PLANS=1 pytest tests/plans` rewrites them for review.
"""

import os
import re
from pathlib import Path

import pytest

import harness

CASES = sorted((Path(__file__).parent / "cases").glob("*.ir"))


def flags_of(case):
    flags = re.search(r"^# flags: (.*)", case.read_text(), re.MULTILINE)[1].split()
    return ["--target", "cpu", "--cpu", "x86-64-v3", *flags]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_the_plan_is_as_expected(case):
    flags = flags_of(case)
    harness.require("cuda" if "cuda" in flags else "cpu")
    printed = harness.polc(case, *flags).stdout
    plan, expected = printed[printed.index("entry f:") :], case.with_suffix(".plan")
    if os.environ.get("POLC_UPDATE_PLANS"):
        expected.write_text(plan)
    assert plan == expected.read_text()


def test_every_step_has_a_case():
    stages = harness.polc("--emit", "list").stdout.split()
    shown = {flags[flags.index("--emit") + 1] for flags in map(flags_of, CASES)}
    assert shown == {stage for stage in stages if stage.startswith("plan")}
