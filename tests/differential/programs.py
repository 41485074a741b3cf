"""A generated program as a tree of statements, which prints as source."""

from dataclasses import dataclass, field

BOUND = "N"


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple  # Of sizes, and at most one BOUND.
    dtype: str = "f32"

    def __str__(self):
        return self.name


@dataclass
class Statement:
    """Its parts are lines of source, and lists of statements that are indented between them."""

    parts: list
    defines: tuple = ()


@dataclass
class Program:
    name: str
    limit: int  # Of the bound.
    declarations: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    body: list = field(default_factory=list)
    outputs: list = field(default_factory=list)

    def source(self):
        ports = [f"{x}: {type_of(x, f'{BOUND} <= {self.limit}')}" for x in self.inputs]
        lines = [*self.declarations, f"entry {self.name}({', '.join(ports)}) {{"]
        lines += lines_of(self.body)
        if self.outputs:
            lines.append(f"  return {joined(self.outputs)}")
        return "\n".join([*lines, "}", ""])


def joined(items):
    return ", ".join(map(str, items))


def listed(items):
    return f"[{joined(items)}]"


def type_of(value, bound=BOUND):
    return value.dtype + listed(bound if size == BOUND else size for size in value.shape)


def lines_of(block):
    lines = []
    for statement in block:
        for part in statement.parts:
            lines += lines_of(part) if isinstance(part, list) else [part]
    return [f"  {line}" for line in lines]
