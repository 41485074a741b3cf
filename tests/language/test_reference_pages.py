"""docs/library.md has each name of the library, as it is declared, and the examples in
docs/language.md run."""

import re

import pytest

from harness import ROOT

DECLARATION = re.compile(r"^(?:fn|layer) ([a-z]\w*\(.*?\))(?: \{|$)", re.MULTILINE | re.DOTALL)


def test_every_name_is_listed_with_its_signature():
    library = "\n".join(path.read_text() for path in (ROOT / "frontend" / "std").glob("*.ir"))
    declared = {" ".join(signature.split()) for signature in DECLARATION.findall(library)}
    declared |= set(re.findall(r"^const ([a-zA-Z]\w*)", library, re.MULTILINE))
    assert {"exp(x)", "pi"} < declared
    listed = set(re.findall(r"`([^`]+)`", (ROOT / "docs" / "library.md").read_text()))
    assert declared - listed == set()


EXAMPLES = re.findall(r"```\n(.*?)```", (ROOT / "docs" / "language.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("number", range(len(EXAMPLES)))
def test_examples_pass_the_check(build, number):
    assert build(EXAMPLES[number]).check("cpu").returncode == 0
