"""Makes a failing program smaller for as long as it still fails in the same way."""

import re
from dataclasses import replace

from programs import Statement, Value, lines_of


def simpler_statements(statement):
    """Yields lists of statements to stand for this one, each with the inputs that it needs."""
    yield [], []
    inputs = [Value(f"in_{value}", value.shape, value.dtype) for value in statement.defines]
    loads = [f"{value} = in_{value}" for value in statement.defines]
    if loads and loads != statement.parts:
        yield [Statement(loads, statement.defines)], inputs
    for place, part in enumerate(statement.parts):
        for block, needed in simpler_blocks(part) if isinstance(part, list) else ():
            parts = [*statement.parts[:place], block, *statement.parts[place + 1 :]]
            yield [replace(statement, parts=parts)], needed


def simpler_blocks(block):
    for place in reversed(range(len(block))):
        for statements, needed in simpler_statements(block[place]):
            yield block[:place] + statements + block[place + 1 :], needed


def simpler_programs(program):
    for length, last in enumerate(program.body, start=1):
        for value in last.defines:
            if length < len(program.body) or len(program.outputs) > 1:
                yield replace(program, body=program.body[:length], outputs=[value])
    for body, needed in simpler_blocks(program.body):
        yield replace(program, body=body, inputs=program.inputs + needed)


def without_unused_names(program):
    words = set(re.findall(r"\w+", " ".join(lines_of(program.body))))
    declarations = []
    for line in reversed(program.declarations):
        names = re.findall(r"\w+", line)
        if names[1] in words:
            declarations.insert(0, line)
            words.update(names)
    inputs = [value for value in program.inputs if value.name in words]
    return replace(program, declarations=declarations, inputs=inputs)


def shrink(program, still_fails):
    """Goes round the candidates until a whole round has brought nothing."""
    place, misses = 0, 0
    while True:
        candidates = list(simpler_programs(program))
        if misses >= len(candidates):
            return program
        candidate = without_unused_names(candidates[place % len(candidates)])
        if still_fails(candidate):
            program, misses = candidate, 0
        else:
            place, misses = place % len(candidates) + 1, misses + 1
