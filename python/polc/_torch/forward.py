"""One function of the layer, from the variants of its export."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from polc._errors import UnsupportedOperation
from polc._torch.expression import Expr, call, cast, lib, literal, typed
from polc._torch.graph import translate
from polc._torch.members import Members, dtype_of, values_of
from polc._torch.size_text import Sizes
from polc._torch.sizes import Variant
from polc._torch.statements import Namespace, Printer, in_order
from polc._torch.subject import Shapes


@dataclass
class Line:
    text: str
    place: str = ""  # The Python that it comes from.

    def indented(self) -> "Line":
        return Line(self.text and f"  {self.text}", self.place)


@dataclass
class Exported:
    """A function, ready to be translated."""

    name: str
    shapes: Shapes  # The example's.
    variants: Sequence[Variant]
    is_shape_blind: bool
    # For each variant, the member behind each of export's names for a tensor.
    members: list[dict[str, str]] = field(default_factory=list)


def _output_names(program: ExportedProgram) -> list[str]:
    """From the keys of dicts and the fields of named tuples; otherwise by position."""
    structure = program.call_spec.out_spec
    leaves, _ = pytree.tree_flatten_with_path(structure.unflatten([0] * structure.num_leaves))
    names = [re.sub(r"\W+", "_", pytree.keystr(path)).strip("_") for path, _ in leaves]
    return [name if name[:1].isalpha() else f"output_{name}".rstrip("_") for name in names]


def placeholders(program: ExportedProgram) -> list[tuple[Node, Any]]:
    nodes = program.graph.find_nodes(op="placeholder")
    return list(zip(nodes, program.graph_signature.input_specs, strict=True))


def _inputs_of(program: ExportedProgram) -> list[Node]:
    return [
        node
        for node, spec in placeholders(program)
        if spec.kind == InputKind.USER_INPUT and isinstance(node.meta.get("val"), Tensor)
    ]


def _as_tensor(result: Any) -> Any:
    if result is None or isinstance(result, Expr):
        return result
    kinds = {"float": "f32", "int": "i64", "bool": "bool"}
    if (kind := type(result).__name__.removeprefix("Sym").lower()) not in kinds:
        raise UnsupportedOperation(f"from_torch cannot return a {type(result).__name__}")
    return call(kinds[kind], result)


class Forward:
    def __init__(self, exported: Exported, members: Members, time_first: bool) -> None:
        self.name = exported.name
        self.functions: set[str] = set()  # The library's and the helpers' that it calls.
        self.aliases: dict[str, str] = {}
        self.outputs: list[str] = []
        self._members = members
        self._names = Namespace(set(members.names.taken))
        first, last = exported.variants[0], exported.variants[-1]
        self.inputs = {
            self._names.claim(node.name): f"{dtype_of(node.meta['val'])}{list(shape)}"
            for node, shape in zip(_inputs_of(first.trace.program), exported.shapes, strict=True)
        }
        self._sizes = Sizes(list(self.inputs), self._names, time_first)

        # Rules may fix a size, so sizes are spelled and tested only once all have run.
        bodies = [
            self._translate(*pair) for pair in zip(exported.variants, exported.members, strict=True)
        ]
        for variant, (results, _) in zip(exported.variants, bodies, strict=True):
            for each in list(in_order(results)):
                if each.size is not None:
                    each.become(self._sizes.value(each.size.node.expr, variant))
        tests = [self._sizes.tests(variant) for variant in exported.variants[:-1]]
        checks = [] if exported.is_shape_blind else self._sizes.checks(last)

        self.lines = [
            Line(f"{name} = {self._text(x)}") for name, x in self._sizes.definitions.items()
        ]
        for conditions, body in zip(tests, bodies, strict=False):
            self.lines.append(Line(f"if {' and '.join(map(self._text, conditions))} {{"))
            self.lines += [*(line.indented() for line in self._statements(*body)), Line("}")]
        self.lines += [
            *(Line(self._text(check)) for check in checks),
            *self._statements(*bodies[-1]),
        ]

    def _bind_inputs(self, program: ExportedProgram, names: Mapping[str, str]) -> dict[Node, Any]:
        own = dict(zip(_inputs_of(program), self.inputs, strict=True))
        values: dict[Node, Any] = {}
        for node, spec in placeholders(program):
            example = node.meta.get("val")
            if not isinstance(example, Tensor):
                values[node] = example
            elif spec.target in names:
                values[node] = self._members.values[names[spec.target]]
            else:
                dtype = dtype_of(example)
                value = Expr(own.get(node, ""))
                if node not in own and node.users and example.numel():
                    value = call(dtype, values_of(program.constants[spec.target]))
                values[node] = typed(value, example.shape, dtype)
        return values

    def _translate(
        self, variant: Variant, names: Mapping[str, str]
    ) -> tuple[list[Expr], list[str]]:
        """The outputs and then the new values of state; and the paths of that state."""
        program = variant.trace.program
        results = translate(program.graph, self._bind_inputs(program, names), self._members)
        returned, written = [], {}
        for result, spec in zip(results, program.graph_signature.output_specs, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                returned.append(_as_tensor(result))
            elif spec.target in names:
                state = self._members.values[names[spec.target]]
                written[state.template] = cast(result, state.dtype)
            elif spec.kind != OutputKind.TOKEN:
                raise UnsupportedOperation(f"from_torch cannot translate a write to {spec.target}")
        named = zip(_output_names(program), returned, strict=True)
        outputs = {name: value for name, value in named if value is not None}
        if not outputs:
            raise UnsupportedOperation(f"the module's {self.name} returns no tensor")
        self.outputs = list(outputs)
        return [literal(value) for value in (*outputs.values(), *written.values())], list(written)

    def _printer(self, roots: Sequence[Expr], names_values: bool = True) -> Printer:
        printer = Printer(roots, self._names.taken, names_values)
        self.functions |= printer.functions
        self.aliases |= {alias: function for function, alias in printer.aliases.items()}
        return printer

    def _text(self, value: Expr) -> str:
        return self._printer([value], names_values=False).text(value)

    def _statements(self, results: list[Expr], written: list[str]) -> list[Line]:
        # Everything is computed before any state is written, since a read sees earlier writes.
        results = [
            lib.identity(each) if written and not each.operands and not each.whole else each
            for each in results
        ]
        printer = self._printer(results)
        texts = [printer.name(each) if written else printer.text(each) for each in results]
        count = len(self.outputs)
        return [
            *map(Line, printer.lines, printer.places),
            *(Line(f"assign({path}, {x})") for path, x in zip(written, texts[count:], strict=True)),
            Line(f"return {', '.join(texts[:count])}", results[0].place),
        ]
