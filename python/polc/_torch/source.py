"""Assembles the source of a module and its exported functions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from polc._errors import UnsupportedOperation
from polc._torch.capture import HOLDER
from polc._torch.forward import Exported, Forward, Line, placeholders
from polc._torch.members import Members
from polc._torch.rule import Unsupported
from polc._torch.statements import Namespace
from polc._torch.subject import Subject

LONGEST_INLINE_CONSTANT = 16
WIDTH = 100


@cache
def _helpers() -> dict[str, str]:
    """The definitions in helpers.ir, by name."""
    blocks = Path(__file__).with_name("helpers.ir").read_text().strip().split("\n\n")[1:]
    return {re.findall(r"^fn (\w+)", block, re.MULTILINE)[0]: block for block in blocks}


def _helpers_for(functions: Iterable[str]) -> list[str]:
    """A helper calls only those above it."""
    needed = set(functions)
    for name, text in reversed(_helpers().items()):
        if name in needed:
            needed.update(re.findall(r"(\w+)\(", text))
    return [text for name, text in _helpers().items() if name in needed]


def _wrapped(line: str) -> str:
    """Breaks a long line after commas within brackets, where a newline ends no statement."""
    first, *pieces = re.split(
        r'(?<=,) (?=(?:[^"]*"[^"]*")*[^"]*$)' if '"' in line else "(?<=,) ", line
    )
    lines, indent = [first], " " * (len(line) - len(line.lstrip()) + 4)
    depth = 0
    for before, piece in pairwise([first, *pieces]):
        depth += len(re.findall(r"[(\[]", before)) - len(re.findall(r"[)\]]", before))
        if depth and len(lines[-1]) + len(piece) >= WIDTH:
            lines.append(indent + piece)
        else:
            lines[-1] += f" {piece}"
    return "\n".join(lines)


def _is_unnamed(name: str) -> bool:
    """Export numbers the tensors that are no module's attribute, anew in each program."""
    return "lifted_tensor" in name or not name.startswith(HOLDER)


def _tensors_of(program: ExportedProgram) -> Iterator[tuple[str, Tensor, bool]]:
    """Export's name for each tensor that is not an input, and whether the function touches it.
    Small constants of the code are left out, and become literals."""
    held = program.state_dict | program.constants
    written = {spec.target for spec in program.graph_signature.output_specs}
    for node, spec in placeholders(program):
        tensor = held.get(spec.target)
        if (
            spec.kind == InputKind.USER_INPUT
            or not isinstance(tensor, Tensor)
            or not tensor.numel()
        ):
            continue
        is_state = spec.target in written or isinstance(tensor, nn.Parameter)
        if is_state or not _is_unnamed(spec.target) or tensor.numel() > LONGEST_INLINE_CONSTANT:
            yield spec.target, tensor, bool(node.users) or spec.target in written


class _State:
    """The module that holds all functions' state, and the tensors that its state_dict lacks."""

    def __init__(self, subject: Subject, functions: Sequence[Exported]) -> None:
        found = [[list(_tensors_of(x.trace.program)) for x in each.variants] for each in functions]
        used = [entry for each in found for entries in each for entry in entries if entry[2]]
        named = [name.removeprefix(HOLDER) for name, _, _ in used if not _is_unnamed(name)]
        self.module, prefix = subject.root(named)
        self.constants: dict[str, Tensor] = {}
        self._prefix = HOLDER + prefix
        self._names = {id(x): key for key, x in self.module.state_dict(keep_vars=True).items()}
        self._keys = {*self.module.state_dict()}
        for function, each in zip(functions, found, strict=True):
            function.members = [
                {
                    name: self._key(name, x)
                    for name, x, is_used in entries
                    if is_used or self._is_own(name)
                }
                for entries in each
            ]

    def _is_own(self, name: str) -> bool:
        return name.startswith(self._prefix) and self._prefix != HOLDER

    def _key(self, name: str, tensor: Tensor) -> str:
        key = name.removeprefix(self._prefix)
        if id(tensor) in self._names or key in self._keys:
            return self._names.get(id(tensor), key)
        if _is_unnamed(name) and (key in self.constants or not self._is_own(name)):
            key = Namespace({*self._keys, *self.constants}).claim(key.rpartition(".")[2])
        self._names[id(tensor)], self.constants[key] = key, tensor
        return key


class Translation:
    def __init__(self, subject: Subject, functions: Sequence[Exported], name: str) -> None:
        self.name = name
        try:
            state = _State(subject, functions)
            self.module = state.module
            entries = [each.name for each in functions]
            self.members = Members(
                self.module, state.constants, {name, "forward", *_helpers()}, entries
            )
            time_first = any(not getattr(x, "batch_first", True) for x in self.module.modules())
            self._forwards = [Forward(each, self.members, time_first) for each in functions]
        except Unsupported as problem:
            raise UnsupportedOperation(f"from_torch cannot take tensors {problem}") from None
        self._lines = [
            Line(text, line.place)
            for line in self._assemble()
            for text in (line.text if line.text.startswith("#") else _wrapped(line.text)).split(
                "\n"
            )
        ]

    @property
    def source(self) -> str:
        return "".join(f"{line.text}\n" for line in self._lines)

    def place_of(self, line_numbers: Iterable[int]) -> str:
        """The Python behind the first of these lines that has any."""
        return next(filter(None, (self._lines[number - 1].place for number in line_numbers)), "")

    def _layer(self, name: str) -> list[Line]:
        lines = [Line(line) for line in self.members.lines]
        for forward in self._forwards:
            lines += [Line("")] if lines else []
            lines.append(
                Line(f"fn {self.members.methods[forward.name]}({', '.join(forward.inputs)}) {{")
            )
            lines += [*(line.indented() for line in forward.lines), Line("}")]
        return [Line(f"layer {name}() {{"), *(line.indented() for line in lines), Line("}")]

    def _entry(self, forward: Forward) -> str:
        names = Namespace({self.name})
        inputs = {names.claim(name): kind for name, kind in forward.inputs.items()}
        outputs = ", ".join(map(Namespace({self.name}).claim, forward.outputs))
        declared = ", ".join(f"{name}: {kind}" for name, kind in inputs.items())
        method = "" if forward.name == "forward" else f".{self.members.methods[forward.name]}"
        call_line = f"{outputs} = {self.name}{method}({', '.join(inputs)})"
        return f"entry {forward.name}({declared}) {{\n  {call_line}\n  return {outputs}\n}}"

    def _assemble(self) -> list[Line]:
        members, class_name = self.members, type(self.module).__name__
        heading = f"# {class_name}, translated from PyTorch. Its weights are not in this text."
        if members.unwritten:
            heading += f"\n# Neither are these constants: {', '.join(members.unwritten)}."
        functions = members.functions.union(*(each.functions for each in self._forwards))
        aliases = {alias: function for function, alias in members.aliases.items()}
        for each in self._forwards:
            aliases |= each.aliases
        layer = Namespace(set(members.globals.taken)).claim(class_name)
        blocks = [
            heading,
            *_helpers_for(functions),
            "\n".join(f"const {alias} = {function}" for alias, function in sorted(aliases.items())),
            *members.layers,
            self._layer(layer),
            f"module {self.name} = {layer}()",
            *map(self._entry, self._forwards),
        ]
        lines = []
        for block in filter(None, blocks):
            lines += [
                *(map(Line, block.split("\n")) if isinstance(block, str) else block),
                Line(""),
            ]
        return lines[:-1]
