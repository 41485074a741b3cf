"""Assembles the source of an exported module."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from polc._errors import UnsupportedOperation
from polc._torch.expression import Expr, call, cast, lib, literal, typed
from polc._torch.graph import translate
from polc._torch.members import Members, dtype_of, type_of, values_of
from polc._torch.rule import Unsupported
from polc._torch.statements import Namespace, Printer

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
    first, *pieces = re.split(r"(?<=,) ", line)
    lines, indent = [first], " " * (len(line) - len(line.lstrip()) + 4)
    depth = 0
    for before, piece in pairwise([first, *pieces]):
        depth += len(re.findall(r"[(\[]", before)) - len(re.findall(r"[)\]]", before))
        if depth and len(lines[-1]) + len(piece) >= WIDTH:
            lines.append(indent + piece)
        else:
            lines[-1] += f" {piece}"
    return "\n".join(lines)


def _constants(program: ExportedProgram) -> dict[str, Tensor]:
    """The tensors that forward reads, but that a state_dict lacks."""
    return {
        name: tensor
        for name, tensor in program.constants.items()
        if isinstance(tensor, Tensor) and not _is_inline(name, tensor)
    }


def _is_inline(name: str, tensor: Tensor) -> bool:
    return "lifted_tensor" in name and tensor.numel() <= LONGEST_INLINE_CONSTANT


def _output_names(program: ExportedProgram) -> list[str]:
    """From the keys of dicts and the fields of named tuples; otherwise by position."""
    structure = program.call_spec.out_spec
    leaves, _ = pytree.tree_flatten_with_path(structure.unflatten([0] * structure.num_leaves))
    names = [re.sub(r"\W+", "_", pytree.keystr(path)).strip("_") for path, _ in leaves]
    return [name if name[:1].isalpha() else f"output_{name}".rstrip("_") for name in names]


@dataclass
class Forward:
    """The layer's function."""

    inputs: dict[str, Tensor]
    outputs: list[str]
    lines: list[str]
    printer: Printer


class Translation:
    def __init__(self, module: nn.Module, program: ExportedProgram, name: str) -> None:
        self.name = name
        self._class_name = type(module).__name__
        try:
            self.members = Members(module, _constants(program), {name, "forward", *_helpers()})
            self.forward = self._translate(program)
        except Unsupported as problem:
            raise UnsupportedOperation(f"from_torch cannot take tensors {problem}") from None

    def _bind_inputs(
        self, program: ExportedProgram, names: Namespace
    ) -> tuple[dict[Node, Any], dict[str, Tensor]]:
        values: dict[Node, Any] = {}
        inputs: dict[str, Tensor] = {}
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
            example = node.meta.get("val")
            if not isinstance(example, Tensor):
                values[node] = example
            elif spec.kind == InputKind.USER_INPUT:
                name = names.claim(node.name)
                inputs[name] = example
                values[node] = typed(Expr(name), example.shape, dtype_of(example))
            elif spec.target in self.members.values:
                values[node] = self.members.values[spec.target]
            elif not example.numel():
                values[node] = typed(lib.zeros(list(example.shape)), example.shape, "f32")
            else:
                constant: Any = program.constants[spec.target or ""]
                value = call(dtype_of(example), values_of(constant))
                values[node] = typed(value, example.shape, dtype_of(example))
        return values, inputs

    def _translate(self, program: ExportedProgram) -> Forward:
        names = Namespace(set(self.members.names.taken))
        values, inputs = self._bind_inputs(program, names)
        results = translate(program.graph, values, self.members)
        returned, written = [], []
        for result, spec in zip(results, program.graph_signature.output_specs, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                is_number = isinstance(result, int | float)
                dtype = {float: "f32", int: "i64"}.get(type(result), "bool")
                returned.append(call(dtype, result) if is_number else result)
            elif spec.target in self.members.values:
                state = self.members.values[spec.target]
                written.append((state.template, cast(result, state.dtype)))
        outputs = {
            name: value
            for name, value in zip(_output_names(program), returned, strict=True)
            if value is not None
        }
        if not outputs:
            raise UnsupportedOperation("the module's forward returns no tensor")

        # Everything is computed before any state is written, since a read sees earlier writes.
        results = [literal(value) for value in (*outputs.values(), *dict(written).values())]
        results = [
            lib.identity(each) if written and not each.operands and not each.whole else each
            for each in results
        ]
        printer = Printer(results, names.taken)
        texts = [printer.name(each) if written else printer.text(each) for each in results]
        assignments = zip(dict(written), texts[len(outputs) :], strict=True)
        lines = [*printer.lines, *(f"assign({path}, {text})" for path, text in assignments)]
        lines.append(f"return {', '.join(texts[: len(outputs)])}")
        return Forward(inputs, list(outputs), lines, printer)

    def _layer(self, name: str, forward_lines: list[str]) -> str:
        lines = [
            f"layer {name}() {{",
            *(f"  {line}" for line in self.members.lines),
            *([""] if self.members.lines else []),
            f"  fn forward({', '.join(self.forward.inputs)}) {{",
            *(f"    {line}" for line in forward_lines),
            "  }",
            "}",
        ]
        return "\n".join(lines)

    def _entry(self) -> str:
        names = Namespace({self.name})
        inputs = {names.claim(name): example for name, example in self.forward.inputs.items()}
        names = Namespace({self.name})
        outputs = ", ".join(map(names.claim, self.forward.outputs))
        declared = ", ".join(f"{name}: {type_of(example)}" for name, example in inputs.items())
        call_line = f"{outputs} = {self.name}({', '.join(inputs)})"
        return f"entry forward({declared}) {{\n  {call_line}\n  return {outputs}\n}}"

    def source(self, forward_lines: list[str]) -> str:
        members, printer = self.members, self.forward.printer
        heading = (
            f"# {self._class_name}, translated from PyTorch. Its weights are not in this text."
        )
        if members.unwritten:
            heading += f"\n# Neither are these constants: {', '.join(members.unwritten)}."
        aliases = [
            f"const {alias} = {function}"
            for function, alias in sorted({*members.aliases.items(), *printer.aliases.items()})
        ]
        layer = Namespace(set(members.globals.taken)).claim(self._class_name)
        blocks = [
            heading,
            *_helpers_for(printer.functions | members.functions),
            "\n".join(aliases),
            *members.layers,
            self._layer(layer, forward_lines),
            f"module {self.name} = {layer}()",
            self._entry(),
        ]
        lines = "\n\n".join(filter(None, blocks)).split("\n")
        return "\n".join(line if "#" in line else _wrapped(line) for line in lines) + "\n"
