"""Writes a graph as a model with the one entry `step`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from polc._jit.graph import Compute, External, Graph, Loop, Statement, Store, Value, values_in
from polc._jit.origin import Origin
from polc._torch.expression import Expr
from polc._torch.source import _helpers_for as helpers_for
from polc._torch.statements import Namespace, Printer, in_order

ENTRY = "step"

Condition = tuple[
    tuple[Value, bool], ...
]  # Predicates of torch.cond and their sides, from outside.


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def _type(value: Expr) -> str:
    return f"{value.dtype}{list(value.shape)}"


def _shared(first: Condition, second: Condition) -> Condition:
    count = 0
    while count < min(len(first), len(second)) and first[count] == second[count]:
        count += 1
    return first[:count]


class _Needs:
    """Which values are needed, and under what condition. Statements are met last to first."""

    def __init__(self, graph: Graph, outputs: Sequence[Expr]) -> None:
        self.conditions: dict[Value, Condition] = {}
        self.last_uses: dict[Value, int] = {}  # As positions among the graph's statements.
        self.expressions: list[Expr] = []
        self.final_stores: dict[External, Store] = {}
        self.statements: dict[Statement, Condition] = {}
        self._later: set[Value] = set()
        self._position = len(graph.statements)
        self._need(outputs, ())
        for self._position in reversed(range(len(graph.statements))):
            self._visit(graph.statements[self._position])
        for value in reversed(self.conditions):
            if value.refusal:
                raise value.refusal

    def _need(self, expressions: Sequence[Expr], condition: Condition) -> None:
        self.expressions += expressions
        for value in values_in(expressions):
            self.conditions[value] = _shared(self.conditions.get(value, condition), condition)
            self.last_uses.setdefault(value, self._position)

    def _visit(self, statement: Statement) -> None:
        if isinstance(statement, Loop):
            self._visit_loop(statement)
        elif isinstance(statement, Store):
            is_final = self.final_stores.setdefault(statement.state, statement) is statement
            if is_final or statement.result in self.conditions:
                self.statements[statement] = ()
                self._need([statement.value], ())
        else:
            self._visit_compute(statement)

    def _visit_compute(self, statement: Compute) -> None:
        self._later.update(statement.results)
        needed = [value for value in statement.results if value in self.conditions]
        if not needed:
            return
        condition = self.conditions[needed[0]]
        for value in needed:
            condition = _shared(condition, self.conditions[value])
        if needed[0].is_constant or needed[0].loop:
            condition = ()
        while any(predicate in self._later for predicate, _ in condition):
            condition = condition[:-1]
        self.statements[statement] = condition
        if not statement.choice:
            self._need([statement.results[value] for value in needed], condition)
            return
        predicate, *sides = statement.choice
        self._need([predicate], condition)
        for side, chosen in zip((True, False), sides, strict=True):
            is_decided = any(predicate is each for each, _ in condition)
            if isinstance(chosen, Expr):
                self._need([chosen], condition if is_decided else (*condition, (predicate, side)))
        self.expressions += statement.results.values()

    def _visit_loop(self, loop: Loop) -> None:
        stacks = [part for whole, part in loop.stacks.items() if whole in self.conditions]
        if not stacks and not any(carry.final in self.conditions for carry in loop.carries):
            return
        self.statements[loop] = ()
        self._need([*stacks, *(carry.after for carry in loop.carries)], ())
        for statement in reversed(loop.body):
            self._visit(statement)
        self._need([whole for part, whole in loop.slices.items() if part in self.conditions], ())
        self._need([carry.start for carry in loop.carries], ())


@dataclass
class Source:
    text: str
    arguments: list[Value]  # The entry's first inputs.
    constants: list[External]  # The rest.
    state: dict[str, External]


class _Writer:
    def __init__(self, needs: _Needs) -> None:
        self._needs = needs
        self.functions = {each.function for each in in_order(needs.expressions) if each.function}
        self.helpers = helpers_for(self.functions)
        reserved = {"assign", "scan", "zeros", "f32", "i64", "u8", "bool", "body", "carry", "xs"}
        # The printer names what an expression repeats h, h2 and so on.
        reserved |= {ENTRY, "polc", "out", "stream", "h", *(f"h{number}" for number in range(100))}
        self.names = Namespace(reserved | self.functions | _words(self.helpers))
        self._named: set[Value] = set()
        self._comment = ""

    def _name(self, value: Value) -> str:
        if value not in self._named:
            self._named.add(value)
            value.template = self.names.claim(f"t{len(self._named)}")
        return value.template

    def texts(self, expressions: Sequence[Expr], lines: list[str]) -> list[str]:
        printer = Printer(expressions, (), names_values=False)
        lines += printer.lines
        return [printer.text(each) for each in expressions]

    def block(self, statements: Sequence[Statement], depth: int = 0) -> list[str]:
        needed = [each for each in statements if each in self._needs.statements]
        lines: list[str] = []
        for part, group in groupby(needed, lambda each: self._needs.statements[each][depth:][:1]):
            run = list(group)
            if not part:
                for statement in run:
                    self._statement(statement, lines)
                continue
            ((predicate, side),) = part
            inner = self.block(run, depth + 1)
            for value in (
                value for each in run if isinstance(each, Compute) for value in each.results
            ):
                if value in self._needs.conditions:
                    zeros = f"zeros({list(value.shape)}, dtype={value.dtype})"
                    lines += [f"{value.template} = {zeros}"] if not depth else []
            lines += [f"if {'' if side else 'not '}{predicate.template} {{", *_indented(inner), "}"]
        return lines

    def _annotate(self, origin: Origin, lines: list[str]) -> None:
        comment = origin[0].text.encode("ascii", "ignore").decode() if origin else ""
        if comment and comment != self._comment:
            lines.append(f"# {comment.rstrip(chr(92))}")
        self._comment = comment

    def _statement(self, statement: Statement, lines: list[str]) -> None:
        if isinstance(statement, Store):
            (text,) = self.texts([statement.value], lines)
            if self._needs.final_stores[statement.state] is statement:
                statement.result.template = statement.state.name
                lines.append(f"assign({statement.state.name}, {text})")
            elif statement.value in self._named:
                statement.result.template = text
            else:
                lines.append(f"{self._name(statement.result)} = {text}")
            return
        self._annotate(statement.origin, lines)
        if isinstance(statement, Loop):
            self._loop(statement, lines)
            return
        results = {k: v for k, v in statement.results.items() if k in self._needs.conditions}
        for value, text in zip(results, self.texts(list(results.values()), lines), strict=True):
            lines.append(f"{self._name(value)} = {text}")

    def _loop(self, loop: Loop, lines: list[str]) -> None:
        slices = {k: v for k, v in loop.slices.items() if k in self._needs.conditions}
        stacks = {k: v for k, v in loop.stacks.items() if k in self._needs.conditions}
        befores = [carry.before for carry in loop.carries]
        body = [f"{self._name(value)} = carry[{at}]" for at, value in enumerate(befores)]
        body += [f"{self._name(value)} = xs[{at}]" for at, value in enumerate(slices)]
        body += self.block(loop.body)

        def lists(first: Sequence[Expr], second: Iterable[Expr], lines: list[str]) -> list[str]:
            texts = self.texts([*first, *second], lines)
            parts = texts[: len(first)], texts[len(first) :]
            return [f"[{', '.join(part)}]" if part else "none" for part in parts]

        returned = lists([carry.after for carry in loop.carries], stacks.values(), body)
        lines += ["fn body(carry, xs) {", *_indented([*body, f"return {', '.join(returned)}"]), "}"]
        given = lists([carry.start for carry in loop.carries], slices.values(), lines)
        given += ([] if slices else [f"length={loop.length}"]) + ["reverse=true"] * loop.reverse
        lines.append(f"carry, xs = scan(body, {', '.join(given)})")
        finals = [
            (at, x.final) for at, x in enumerate(loop.carries) if x.final in self._needs.conditions
        ]
        lines += [f"{self._name(value)} = carry[{at}]" for at, value in finals]
        lines += [f"{self._name(value)} = xs[{at}]" for at, value in enumerate(stacks)]


def _words(helpers: Sequence[str]) -> set[str]:
    """A name of the model's would hide a function of the library from the helpers."""
    return set(re.findall(r"(\w+)\(", "\n".join(helpers)))


def write(
    graph: Graph,
    inputs: Mapping[Value, str],
    outputs: Sequence[tuple[str, Expr]],
    stands_alone: bool,
) -> Source:
    """What the step only reads is an input, which costs no copy; or state if it `stands_alone`."""
    needs = _Needs(graph, [value for _, value in outputs])
    writer = _Writer(needs)
    arguments = [value for value in inputs if value in needs.conditions]
    for value in arguments:
        value.template = writer.names.claim(inputs[value])
    used = [each for each in graph.externals if each.initial in needs.conditions]
    constants = [] if stands_alone else [each for each in used if each.saved is None]
    state = [
        each
        for each in graph.externals
        if each.saved is not None or (stands_alone and each in used)
    ]
    body: list[str] = []
    for external in (*constants, *state):
        external.initial.template = external.name = writer.names.claim(external.path)
    positions = {statement: at for at, statement in enumerate(graph.statements)}
    for external, store in needs.final_stores.items():
        if needs.last_uses.get(external.initial, -1) > positions[store]:
            external.initial.template = writer.names.claim(f"old_{external.name}")
            body.append(f"{external.initial.template} = {external.name}")
    body += writer.block(graph.statements)
    names = [writer.names.claim(name) for name, _ in outputs]
    texts = writer.texts([value for _, value in outputs], body)
    body += [f"{name} = {text}" for name, text in zip(names, texts, strict=True)]
    body += [f"return {', '.join(names)}"] if names else []

    ports = [*arguments, *(each.initial for each in constants)]
    declared = ",\n           ".join(f"{value.template}: {_type(value)}" for value in ports)
    declarations = [
        f"{'param' if each.is_param else 'buffer'} {each.name}: {_type(each.initial)} = "
        + ("false" if each.initial.dtype == "bool" else "0")
        for each in state
    ]
    entry = [f"entry {ENTRY}({declared}) {{", *_indented(body), "}"]
    heading = "# Recorded from PyTorch by polc.jit. The state's values are not in this text."
    blocks = [heading, *writer.helpers, "\n".join(declarations), "\n".join(entry)]
    text = "\n\n".join(filter(None, blocks)) + "\n"
    return Source(text, arguments, constants, {each.name: each for each in state})
