"""Help, versions, exit codes and colour."""

import os
import pty
import re
import subprocess

import pytest

from harness import BUILD, LEARNER, POLC, ROOT, execute, polc

COMMANDS = [[], ["run"], ["check"], ["bench"], ["tune"], ["explain"], ["export"]]


@pytest.mark.parametrize("command", COMMANDS, ids=str)
def test_help_goes_to_stdout_and_the_manual_has_every_option(command):
    done = polc(*command, "--help")
    assert done.stdout.startswith(" ".join(["Usage: polc", *command]))
    assert done.stderr == ""
    assert polc(*command, "-h").stdout == done.stdout
    assert max(map(len, done.stdout.splitlines())) <= 100
    options = set(re.findall(r"^  (-[-\w]+)", done.stdout, re.MULTILINE))
    manual = (ROOT / "docs" / "cli.md").read_text()
    assert [option for option in options if option not in manual] == []


def test_version():
    assert re.fullmatch(r"polc \d+\.\d+\.\d+\nback ends: cpu(, cuda)?\n", polc("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "no model is given"),
        ("m.ir", "no output is given"),
        ("m.ir -o", "-o needs a value"),
        ("m.ir -o m.h", "the header goes beside it"),
        ("m.ir -o m.so --fast", "unknown option '--fast'"),
        ("m.ir -o m.so -D B", "-D takes NAME=VALUE"),
        ("m.ir -o m.so --target tpu", "--target takes cpu|cuda|cpu,cuda, not 'tpu'"),
        ("m.ir -o m.so --guard=1", "--guard takes no value"),
        ("m.ir -o m.so --seed 1", "--seed is not an option of 'polc'"),
        ("m.ir --emit nothing", "unknown stage 'nothing'; the stages are graph,"),
        ("train m.so", "unknown command 'train'"),
        ("tune m.ir", "add -o FILE"),
        ("tune m.so -o s", "needs MODEL.ir"),
        ("export m.ir f", "add -o NAME.c or -o NAME.onnx"),
        ("export m.ir -o p.c", "no entry is given"),
        ("export m.ir f -o p.h", "-o names a file such as policy.c or policy.onnx"),
        ("run m.so", "no entry is given"),
        ("run m.so f g", "unexpected argument 'g'"),
        ("run m.so f --repeat 0", "--repeat takes a whole number from 1"),
        ("run m.so f --threads 2x", "--threads takes a whole number"),
        ("run m.so f --seed -1", "--seed takes a whole number"),
        ("run m.so f --partial", "--partial needs --load"),
        ("run m.so f -DB=1", "m.so is already compiled"),
        ("run m.ir f --device cuda", "compile the model to run on CUDA"),
    ],
)
def test_bad_usage_exits_with_2(arguments, message, tmp_path):
    done = polc(*arguments.split(), check=False, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "--help" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_full_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run([POLC, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1
    assert "No space left on device" in done.stderr


def error_on_a_terminal(**variables):
    ours, theirs = pty.openpty()
    subprocess.run([POLC], stderr=theirs, env={**os.environ, "NO_COLOR": "", **variables})
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(1000)


def test_colour_only_on_a_terminal():
    assert b"\033[" in error_on_a_terminal(TERM="xterm")
    assert b"\033[" not in error_on_a_terminal(TERM="xterm", NO_COLOR="1")
    assert b"\033[" not in error_on_a_terminal(TERM="dumb")
    assert "\033[" not in polc(check=False).stderr


def test_the_command_also_answers_to_polc_check(build):
    assert "ok: " in execute(BUILD / "polc-check", "check", build(LEARNER).artifact()).stdout
