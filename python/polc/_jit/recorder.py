"""Runs each operation that reaches PyTorch's kernels, and writes it down as polc's expressions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from polc._errors import Error
from polc._jit import lowering, views
from polc._jit.graph import Compute, External, Graph, Loop, Statement, Store, Value, values_in
from polc._jit.numbers import Formula, Node, node_of, symbolic
from polc._jit.origin import Author, author_of, origin_of, refusal
from polc._jit.rules import LONGEST_LITERAL, literal_of, translate
from polc._jit.storages import Storages, require_dense
from polc._jit.views import Layout
from polc._torch.expression import Expr, cast, typed
from polc._torch.members import dtype_of
from polc._torch.rule import Unsupported

aten = torch.ops.aten

READS_A_VALUE = "Python needs the value of a tensor here, and would keep that of the first call"
CHOOSE_IN_TENSORS = (
    "To choose by a value, use torch.where or torch.cond. To report one, return the tensor or its "
    ".item(), and use it outside the function."
)
LARGEST_SETTING = 256
_UNMARKED_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Over the items of an operation's arguments."""
    if isinstance(value, list | tuple):
        return [mapped(function, item) for item in value]
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Any] = []
    mapped(found.append, value)
    return [each for each in found if isinstance(each, Tensor)]


def _concrete(value: Any) -> Any:
    return node.value if (node := node_of(value)) else value


class Recorder(TorchDispatchMode):
    def __init__(self, python_state: Callable[[], object]) -> None:
        """`python_state` gives something else once the step has changed Python's objects."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._python_state = python_state
        self.graph = Graph()
        self.storages = Storages(self.graph)
        self.pins: list[tuple[Formula, Any]] = []  # What the graph holds for.
        self.settings: dict[External, Error] = {}  # Each with the error if the step writes it.
        self.first_refusal: Error | None = None  # The step may catch it, or wrap it in its own.
        self.loop: Loop | None = None
        self.branches: list[tuple[int, Tensor, bool]] = []  # Each one's number, predicate and side.
        self.branch_count = 0
        self.predicates: set[Value] = set()
        self.generator_states: list[tuple[torch.Generator, Tensor]] = []  # Before each draw.
        self._is_rewound = False
        self._lowering: list[OpOverload] = []
        self._is_recording = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def refuse(self, problem: str, fix: str) -> Error:
        error = refusal(problem, fix)
        self.first_refusal = self.first_refusal or error
        return error

    @contextmanager
    def paused(self) -> Iterator[None]:
        with _disable_current_modes(), torch._C.DisableTorchFunction():
            yield

    @contextmanager
    def unrecorded(self) -> Iterator[None]:
        """For the step's own code, whose numbers may be symbolic."""
        observer = sys.getprofile()
        sys.setprofile(None)
        self._is_recording = False
        try:
            yield
        finally:
            self._is_recording = True
            sys.setprofile(observer)

    @contextmanager
    def without_python_effects(self) -> Iterator[None]:
        before = self._python_state()
        yield
        if self._python_state() != before:
            raise self.refuse(
                "a branch of torch.cond or a scan's body changes Python's objects",
                "Return the values from it.",
            )

    @property
    def is_at_top_level(self) -> bool:
        return self._is_recording and not self.loop and not self.branches

    # Values.

    def read(self, tensor: Tensor) -> Expr:
        storage = self.storages.of(tensor)
        if not tensor.numel() or tensor.dtype != storage.dtype:
            problem = "a view as another type" if tensor.numel() else "a tensor without elements"
            error = refusal(f"{problem} is not supported", "Do this outside the function.")
            return Value(shape=tuple(tensor.shape), dtype=dtype_of(tensor), refusal=error)
        value = storage.value
        if value.loop and value.loop is not self.loop:  # A backward loop needs a forward one's.
            if not self.loop:
                raise self.refuse("a tensor is used outside its scan", "Return it from the scan.")
            value = self.loop.slice_of(value.loop.stack_of(value))
        return views.read(value, storage.layout, Layout.of(tensor))

    def is_constant(self, *tensors: Tensor) -> bool:
        return not self._is_recording or all(self.storages.of(x).value.is_constant for x in tensors)

    def bind(self, tensor: Tensor, value: Expr) -> None:
        """Says what a new tensor holds."""
        self.storages.add(tensor, self._named(value), self.loop, self.branch_count)

    def bind_together(self, pairs: Sequence[tuple[Tensor, Expr]], is_draw: bool = False) -> None:
        """For the results of one operation."""
        values = self._compute([expression for _, expression in pairs], is_draw)
        for (tensor, _), value in zip(pairs, values, strict=True):
            self.bind(tensor, value)

    def _named(self, expression: Expr) -> Value:
        return expression if isinstance(expression, Value) else self._compute([expression])[0]

    def _compute(self, expressions: Sequence[Expr], is_draw: bool = False) -> list[Value]:
        """What is the same at every step of a loop is computed before it."""
        operands = values_in(expressions)
        loop = self.loop if is_draw or any(each.loop for each in operands) else None
        is_constant = not is_draw and all(each.is_constant for each in operands)
        results = {
            Value(shape=each.shape, dtype=each.dtype, loop=loop, is_constant=is_constant): each
            for each in expressions
        }
        for value, expression in results.items():
            value.definition = None if is_draw else expression
        self._statements(loop).append(Compute(results, origin_of()))
        return list(results)

    def _statements(self, loop: Loop | None) -> list[Statement]:
        return loop.body if loop else self.graph.statements

    def write(self, target: Tensor, source: Tensor) -> None:
        """`source` has the target's shape and type. Within a lowering, so what it runs is seen."""
        storage = self.storages.of(target)
        if storage.copy_of:
            raise self.refuse(f"this writes to {storage.copy_of}", "Write to the tensor itself.")
        if storage.loop is not self.loop:
            raise self.refuse("a scan's body writes to a tensor from outside", "Make it a carry.")
        for number, predicate, side in self.branches:
            if number > storage.branches:
                source = torch.where(predicate, *((source, target) if side else (target, source)))
        with self.paused():
            if storage.external and storage.external.saved is None:
                storage.external.saved = storage.external.whole.clone()
            value = self.read(source)
            target.copy_(source)
        contents = views.write(storage.value, storage.layout, Layout.of(target), value)
        if storage.external:
            storage.value = Value(shape=contents.shape, dtype=contents.dtype)
            self.graph.statements.append(Store(storage.external, contents, storage.value))
        else:
            storage.value = self._named(contents)

    # Numbers.

    def item(self, tensor: Tensor) -> Any:
        with self.paused():
            value = tensor.item()
        if not self._is_recording or self.is_constant(tensor):
            return value
        return symbolic(Node(self, value, views.reshaped(self.read(tensor), ())))

    def pin(self, node: Node) -> None:
        if node.formula is None:
            self.allow_reading([node.expression])
        else:
            self.pins.append((node.formula, node.value))

    def allow_reading(self, expressions: Sequence[Expr]) -> None:
        """Python may read constants. A library may also read its settings, such as the bounds of
        an action: small tensors that no step writes. The program then holds for their values."""
        settings = {
            x.initial: x for x in self.graph.externals if x.whole.numel() <= LARGEST_SETTING
        }
        origin, values = origin_of(), values_in(expressions)
        is_library = bool(origin) and author_of(origin[-1].path) is Author.PACKAGE
        seen = set(values)
        for value in values:
            if value.is_constant:
                continue
            if is_library and value in settings:
                self.settings[settings[value]] = refusal(READS_A_VALUE, CHOOSE_IN_TENSORS, origin)
            elif is_library and value.definition:
                values += (new := set(values_in([value.definition])) - seen)
                seen |= new
            else:
                raise self.refuse(READS_A_VALUE, CHOOSE_IN_TENSORS)

    def allow_reading_tensors(self, *tensors: Tensor) -> None:
        if self._is_recording:
            self.allow_reading([self.storages.of(tensor).value for tensor in tensors])

    # Draws.

    def note_rewind(self) -> None:
        self._is_rewound = True

    def _note_draw(self, generator: torch.Generator | None) -> None:
        if self._is_rewound:
            raise self.refuse(
                "the step draws after setting a generator's state, as checkpoint and fork_rng do",
                "Draw once and use the tensor again, and call the function without checkpoint.",
            )
        if generator is not None:
            self.generator_states.append((generator, generator.get_state()))

    # Operations.

    def __torch_dispatch__(
        self, func: OpOverload, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if any(kind.__torch_dispatch__ is not Tensor.__torch_dispatch__ for kind in types):
            return NotImplemented
        observer = sys.getprofile()
        sys.setprofile(None)
        try:
            args, kwargs = lowering.with_pinned_sizes(func, args, kwargs or {})
            with torch._C.DisableTorchFunction():
                return self._dispatch(func, args, kwargs)
        except Error as error:
            self.first_refusal = self.first_refusal or error
            raise
        finally:
            sys.setprofile(observer)

    def _dispatch(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        name = func.overloadpacket.__name__
        if not self._is_recording or func.namespace == "profiler" or name.startswith("_assert"):
            return self._run(func, args, kwargs)
        if name == "lift_fresh":
            return self._lift(args[0])
        tensors = tensors_in([args, kwargs])
        for tensor in tensors:
            self.storages.of(tensor)
        if name == "_local_scalar_dense":
            return self.item(args[0])
        if name == "_is_all_true":  # Distributions check their arguments with this.
            return self._lift(func(*args))
        if not lowering.is_composite(func) and (
            func.is_view or torch.Tag.inplace_view in func.tags or name in _UNMARKED_VIEWS
        ):
            result = func(*args, **kwargs)
            self.graph.outline.append((func, mapped(Layout.of, tensors_in(result))))
            return result
        if func not in self._lowering and (lowered := lowering.required(self, func)):
            return self._lower(func, lowered, args, kwargs)
        if torch.Tag.data_dependent_output in func.tags:
            self.allow_reading_tensors(*tensors)
        if lowering.has_dynamic_shape(func, args) and not self.is_constant(*tensors):
            raise self.refuse(
                f"the shape that {func} gives depends on a tensor's values",
                "Keep the shape: in place of x[mask].mean(), write "
                "torch.where(mask, x, 0).sum() / mask.sum().",
            )
        return self._record(func, args, kwargs)

    def _run(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        concrete = mapped(_concrete, args)
        is_number_first = bool(args) and node_of(args[0]) is not None
        if is_number_first and str(func._schema.arguments[0].type) == "Tensor":
            return func.overloadpacket(torch.tensor(concrete[0]), *concrete[1:], **kwargs)
        return func(*concrete, **mapped(_concrete, kwargs))

    def _lower(self, func: OpOverload, lowered: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._lowering.append(func)
        try:
            with self:
                return lowered(*args, **kwargs)
        finally:
            self._lowering.pop()

    def _lift(self, tensor: Tensor) -> Tensor:
        """A tensor that Python has just filled. A large one stays data, like any external."""
        is_own_memory = tensor.untyped_storage().resizable()
        self.graph.outline.append(tensor.to("cpu", torch.float64, copy=True).numpy().tobytes())
        if tensor in self.storages:
            return tensor
        result = tensor.clone(memory_format=torch.contiguous_format)
        if 0 < tensor.numel() <= LONGEST_LITERAL:
            self.bind(result, literal_of(tensor))
        else:
            value = self.storages.of(result.clone()).value
            value.is_constant = True
            self.bind(result, value)
        if not is_own_memory:
            self.storages.of(result).copy_of = "a NumPy array through a tensor"
        return result

    def _operand(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return self.read(value)
        return node.expression if (node := node_of(value)) else value

    def _record(self, func: OpOverload, args: Any, kwargs: Any) -> Any:
        is_draw = torch.Tag.nondeterministic_seeded in func.tags
        if is_draw:
            self._note_draw(kwargs.get("generator"))
        result = self._run(func, args, kwargs)
        results = list(result) if isinstance(result, list | tuple) else [result]
        if not tensors_in(results):
            if func.namespace != "aten" or not func._schema.returns:
                raise self.refuse(f"{func} has effects outside PyTorch", "Call it outside.")
            return result
        for tensor in tensors_in(results):
            require_dense(tensor)
        named = {key: value for key, value in kwargs.items() if key != "generator"}
        try:
            arguments, keywords = mapped(self._operand, [args, named])
            expressions = translate(func, arguments, keywords, result)
        except Unsupported as problem:
            can_lower = func not in self._lowering and _has_a_known_type(tensors_in(results)[0])
            if can_lower and (lowered := lowering.optional(func)):
                return self._lower(func, lowered, args, kwargs)
            error = refusal(
                f"cannot translate {func} {problem}".strip(),
                "Compute it outside the function, or from simpler operations.",
            )
            if not is_draw and self._is_foldable(args, kwargs):
                return self._folded(result)
            expressions = [Value(refusal=error) for _ in results]
        self.graph.outline.append((func, repr(mapped(_outlined, [args, named]))))
        if is_draw:
            self.graph.generators.append(kwargs.get("generator"))
        self._bind_results(func, results, expressions, is_draw)
        if func is aten.where.self:
            self._note_choice(args, result)
        return result

    def _is_foldable(self, args: Any, kwargs: Any) -> bool:
        operands: list[Any] = []
        mapped(operands.append, [args, kwargs])
        return not any(map(node_of, operands)) and self.is_constant(*tensors_in(operands))

    def _folded(self, result: Any) -> Any:
        if isinstance(result, Tensor):
            return self._lift(result)
        return type(result)(map(self._lift, result))

    def _bind_results(
        self, func: OpOverload, results: list[Any], expressions: Sequence[Any], is_draw: bool
    ) -> None:
        pending: list[tuple[Tensor, Expr]] = []
        for at, tensor in enumerate(results):
            if tensor is None or (tensor.numel() and tensor in self.storages):
                continue
            expression = expressions[at] if at < len(expressions) else None
            if not (isinstance(expression, Expr) and tensor.numel() and _has_a_known_type(tensor)):
                expression = Value(refusal=_not_computable(func, tensor))
            if expression.dtype and not isinstance(expression, Value):
                expression = cast(expression, dtype_of(tensor))
            expression = typed(expression, tensor.shape, dtype_of(tensor))
            if isinstance(expression, Value):
                self.bind(tensor, expression)
            else:
                pending.append((tensor, expression))
        if pending:
            self.bind_together(pending, is_draw)

    def _note_choice(self, args: Any, result: Tensor) -> None:
        """So that what only one side needs is computed only when that side is taken."""
        predicate = self.storages.of(args[0]).value
        statement = self.graph.statements[-1]
        is_last = isinstance(statement, Compute) and self.read(result) in statement.results
        if predicate in self.predicates and is_last and isinstance(statement, Compute):
            statement.choice = predicate, self._operand(args[1]), self._operand(args[2])


def _outlined(value: Any) -> Any:
    if isinstance(value, Tensor):
        return tuple(value.shape)
    return None if node_of(value) else value


def _has_a_known_type(tensor: Tensor) -> bool:
    """A float64 scalar is taken for a number."""
    is_number = tensor.dtype == torch.float64 and tensor.numel() == 1
    return not tensor.is_floating_point() or tensor.dtype == torch.float32 or is_number


def _not_computable(func: OpOverload, tensor: Tensor) -> Error:
    if tensor.is_floating_point() and tensor.dtype != torch.float32:
        return refusal(
            f"{func} gives {tensor.dtype}, and polc computes in float32",
            "Convert its operands with .float(), and turn autocast off.",
        )
    return refusal(f"cannot translate this result of {func}", "Compute it outside the function.")
