"""A schedule prints and parses, and planning with one has no other effect."""

import pytest

import harness

DQN = harness.MODELS / "dqn.ir"
CPU = "--target", "cpu", "--cpu", "x86-64-v3"


def artifact_bytes(folder, model, *flags):
    harness.polc(model, "-o", folder / "model.so", *flags)
    return (folder / "model.so").read_bytes()


def test_the_printed_schedule_gives_the_same_artifact(tmp_path, compiled_device):
    flags = "--target", compiled_device, "--arch", "sm_80"
    schedule = tmp_path / "dqn.schedule"
    schedule.write_text(harness.polc(DQN, "--emit", "schedule", *flags).stdout)
    chosen = artifact_bytes(tmp_path, DQN, *flags)
    assert artifact_bytes(tmp_path, DQN, "--schedule", schedule, *flags) == chosen


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_field_that_is_given_takes_effect(tmp_path, encoding, line_end):
    lines = ["# Small tiles.", " [ cpu  update ] ", "tile_rows=4  # rows", "\ttile_work = 1"]
    schedule = tmp_path / "small tiles"
    schedule.write_bytes(line_end.join(lines).encode(encoding))
    printed = harness.polc(DQN, "--emit", "schedule", "--schedule", schedule, *CPU).stdout
    assert "tile_rows = 4\n" in printed[printed.index("[cpu update]") :]
    avx2 = "--cpu", "x86-64-v3"  # Some others round a tile up to 8 rows.
    plan = harness.polc(DQN, "--emit", "plan", "--schedule", schedule, *CPU, *avx2).stdout
    assert "128 rows, tiles of 4," in plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no schedule"),
        ("tile_rows = 4", ":1:1: error: a field belongs under"),
        ("[gpu update]", "expected [cpu ENTRY] or [cuda ENTRY]"),
        ("[cpu train]", "for another model: there is no entry 'train'"),
        ("[cpu act]\n[cpu act]", ":2:1: error: this entry already has"),
        ("[cpu act]\ntile_rows 4", "expected `field = value`"),
        ("[cpu act]\nrival_tasks = 2", "no field 'rival_tasks'; it has name, tile_weights"),
        ("[cpu act]\ntile_rows = 0", "tile_rows is a whole number from 1 to 1024, not '0'"),
        ("[cpu act]\ntile_rows = unlimited", "from 1 to 1024"),
        ("[cpu act]\ntile_weights = 1e3", "from 0 to unlimited"),
        ("[cpu act]\ngradients_alone = 1", "true or false"),
        ("[cpu act]\nname = two words", "one word"),
    ],
)
def test_a_bad_file_is_refused_at_its_line(tmp_path, text, message):
    (tmp_path / "schedule").write_text(text)
    assert message in harness.refusal(DQN, "--emit", "plan", "--schedule", tmp_path / "schedule")


def test_a_file_for_other_shapes_is_refused(tmp_path):
    schedule = tmp_path / "schedule"
    schedule.write_text(harness.polc(DQN, "--emit", "schedule", *CPU).stdout)
    assert "another model" in harness.refusal(
        DQN, "-DB=7", "--emit", "plan", "--schedule", schedule
    )


def test_an_unknown_name_lists_the_names():
    assert "rows, serial, mixed" in harness.refusal(DQN, "--emit", "plan", "--schedule", "row")


def test_a_table_is_stored_once_for_all_candidates_entries_and_devices(tmp_path):
    harness.require("cuda")
    sizes = []
    for count in (10, 100_000):
        model = tmp_path / "table.ir"
        model.write_text(
            f"const TABLE = tensor([i / 7 for i in range({count})])\n"
            "entry f(i: i64[8]) {\n y = TABLE[i]\n return y\n}\n"
            "entry g(i: i64[4]) {\n y = TABLE[i]\n return y\n}\n"
        )
        sizes.append(len(artifact_bytes(tmp_path, model, "--arch", "sm_80")))
    assert 390_000 < sizes[1] - sizes[0] < 410_000
