"""A short campaign, and the smallest case of each fault that longer ones have found."""

from pathlib import Path

import campaign
import pytest
from generate import generate, generate_smooth
from programs import lines_of
from shrink import shrink

import harness

SEEDS = {
    "cpu": range(160),
    "cpu-avx2": range(160, 220),
    "cpu-guard": range(220, 260),
    "cpu-baseline": range(260, 280),
    "cuda-auto": range(281, 296),
    "cuda-rows": range(301, 316),
    "cuda-layers": range(321, 336),
    "cuda-cublas": range(341, 349),
    "cpu-stepwise": range(381, 400),
    "cpu-members": range(401, 420),
    "cpu-random": range(420, 480),
    "cuda-mixed": range(481, 486),
    "cuda-stepwise": range(486, 496),
    "cuda-members": range(501, 511),
    "cuda-random": range(521, 536),
    "cuda-overlapped": range(541, 549),
    "cuda-large-tiles": range(561, 569),
    "cuda-tf32": range(581, 586),
    "cuda-bf16": range(586, 591),
    "cuda-guard": range(361, 366),
}
FOUND = Path(__file__).with_name("found.ir")


@pytest.mark.parametrize("mode", campaign.MODES)
def test_generated_programs_agree_with_the_reference(mode):
    harness.require(mode.split("-")[0])
    report = next(campaign.run(SEEDS[mode], mode), None)
    assert report is None, report


@pytest.mark.parametrize("mode", ["cpu", "cuda-rows", "cuda-layers"])
def test_faults_once_found_stay_fixed(mode):
    harness.require(mode.split("-")[0])
    failure = campaign.check_source(FOUND.read_text(), mode)
    assert failure is None, failure.output


def test_generated_gradients_agree_with_finite_differences(tmp_path):
    model = tmp_path / "smooth.ir"
    model.write_text("\n".join(generate_smooth(seed).source() for seed in range(50)))
    done = harness.execute(harness.BUILD / "tests" / "passes" / "check_gradients", model)
    assert done.stdout == "50 entries agree\n"


def test_shrinking_keeps_only_what_fails():
    def has_scan(program):
        return "scan(" in program.source()

    program = next(filter(has_scan, map(generate, range(100))))
    smallest = shrink(program, has_scan)
    assert has_scan(smallest)
    assert len(smallest.body) == 1
    assert len(lines_of(smallest.body)) < len(lines_of(program.body))
