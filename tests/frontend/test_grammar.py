"""The editors' TextMate grammar, run by the engine of the babi editor."""

import json
import re

import pytest
from babi.highlight import Grammars, highlight_line

from harness import MODELS, ROOT

EDITORS = ROOT / "editors"
SYNTAX = ROOT / "frontend" / "syntax"
COMPILER = Grammars(str(EDITORS / "syntaxes")).compiler_for_file("model.ir", "")
SOURCES = sorted([*(ROOT / "frontend" / "std").glob("*.ir"), *MODELS.glob("*.ir")])


def tokens(text):
    """Each piece of text, with its innermost scope, or "" if it has none."""
    state, found = COMPILER.root_state, []
    for number, line in enumerate(text.splitlines(keepends=True)):
        state, regions = highlight_line(COMPILER, state, line, number == 0)
        for start, end, scopes in regions:
            if line[start:end].strip():
                scope = scopes[-1].removesuffix(".polc") if len(scopes) > 1 else ""
                found.append((line[start:end].strip(), scope))
    return found


def strings_in(file, table):
    body = re.search(rf"\b{table}\[\] = \{{(.*?)\}};", (SYNTAX / file).read_text(), re.DOTALL)
    return re.findall(r'"([^"]+)"', body[1])


def in_scope(found, *scopes):
    return [text for text, scope in found if scope in scopes]


def test_the_library_and_the_examples():
    assert len(SOURCES) > 40
    for path in SOURCES:
        text = path.read_text()
        found = tokens(text)
        assert in_scope(found, "") == [], path
        code = re.sub(r"\"[^\"\n]*\"|#.*", lambda m: '""' if m[0][0] == '"' else "", text)
        for words, scope in [("fn|entry", "function"), ("layer", "type")]:
            declared = re.findall(rf"^ *(?:{words}) (\w+)\(", code, re.MULTILINE)
            assert in_scope(found, f"entity.name.{scope}") == declared, path
        state = re.findall(r"(?:^|\{) *(const|param|buffer|module|optimizer) [\w\"]", code, re.M)
        assert [word for word in in_scope(found, "storage.type") if word in state] == state, path
        assert len(in_scope(found, "string.quoted.double")) == code.count('""'), path


def test_the_keywords_are_the_lexers():
    grammar = json.loads((EDITORS / "syntaxes" / "source.polc.json").read_text())
    patterns = grammar["repository"]["keywords"]["patterns"]
    words = [word for each in patterns for word in re.findall(r"[(|](\w+)", each["match"])]
    assert sorted(words) == sorted(strings_in("lexer.c", "reserved_words"))
    for word in words:
        assert tokens(word)[0][1].startswith(("keyword.", "constant.language")), word
    for symbol in strings_in("lexer.c", "symbols"):
        [(text, scope)] = tokens(symbol)
        assert text == symbol and scope
    for word in strings_in("statement.c", "declarations"):
        rest = {"fn": "f(", "layer": "f(", "entry": "f(", "import": '"a.ir"'}.get(word, "x = 1")
        assert tokens(f"{word} {rest}")[0][1] in ("storage.type", "keyword.control.import"), word
        assert tokens(f"{word} = 1")[0][1] == "variable.other", word


@pytest.mark.parametrize(
    ("line", "text", "scope"),
    [
        ("x = 1_000.5e-3", "1_000.5e-3", "constant.numeric"),
        ("x = .5 + 0xFF", ".5", "constant.numeric"),
        ("x = .5 + 0xFF", "0xFF", "constant.numeric"),
        ("conv2d = 1", "conv2d", "variable.other"),
        ('error("a # b") # c', '"a # b"', "string.quoted.double"),
        ("x # it's", "# it's", "comment.line.number-sign"),
        ("entry f(obs: f32[N <= 64, OBS])", "f32", "support.type"),
        ("entry f(obs: f32[N <= 64, OBS])", "OBS", "variable.other.constant"),
        ("y = x.sum(dim=1)", "sum", "entity.name.function.call"),
        ("init { reset(x) }", "init", "storage.type"),
        ("scan(f, init, xs)", "init", "variable.other"),
        ("f = lambda x: x", "lambda", "storage.type"),
        ("gae(lambda=0.95)", "lambda", "variable.other"),
        ("y = layer if (a) else b", "layer", "variable.other"),
        ('param "w" + str(k) = 0', "param", "storage.type"),
    ],
)
def test_scopes(line, text, scope):
    assert (text, scope) in tokens(line)


def test_the_manifest_names_the_grammar():
    contributions = json.loads((EDITORS / "package.json").read_text())["contributes"]
    [language], [grammar] = contributions["languages"], contributions["grammars"]
    assert (language["extensions"], language["id"]) == ([".ir"], grammar["language"])
    assert json.loads((EDITORS / grammar["path"]).read_text())["scopeName"] == grammar["scopeName"]
    assert json.loads((EDITORS / language["configuration"]).read_text())["comments"]
