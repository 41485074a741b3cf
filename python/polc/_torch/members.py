"""Declares a module's state in the language, as a tree with the module's own names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from polc._torch.expression import Expr, call, lib, literal, typed
from polc._torch.rule import Unsupported
from polc._torch.statements import Namespace, Printer

LONGEST_LITERAL = 512  # A larger constant is state that must be loaded.


def dtype_of(tensor: Tensor) -> str:
    if tensor.is_complex():
        raise Unsupported("with complex numbers")
    if tensor.is_floating_point():
        return "f32"
    return {torch.bool: "bool", torch.uint8: "u8"}.get(tensor.dtype, "i64")


def type_of(tensor: Tensor) -> str:
    return f"{dtype_of(tensor)}{list(tensor.shape)}"


@dataclass
class LibraryLayer:
    kind: str
    declaration: Expr
    settings: Any = None  # What an operation must agree on to be a call of it.


def for_all_axes(values: Sequence[int]) -> int | list[int]:
    """One number, if the axes agree."""
    return values[0] if len(set(values)) == 1 else list(values)


def non_defaults(**settings: tuple[Any, Any]) -> dict[str, Any]:
    """Those whose value is not their default."""
    return {name: value for name, (value, default) in settings.items() if value != default}


def _as_convolution(module: nn.modules.conv._ConvNd) -> LibraryLayer | None:
    """Padding other than zeros is an operation of its own, before the layer's."""
    if isinstance(module.padding, str):
        return None
    settings = non_defaults(
        stride=(for_all_axes(module.stride), 1),
        padding=(for_all_axes(module.padding) if module.padding_mode == "zeros" else 0, 0),
        output_padding=(for_all_axes(module.output_padding), 0),
        dilation=(for_all_axes(module.dilation), 1),
        groups=(module.groups, 1),
    )
    first, second, *kernel = module.weight.shape
    channels = [first, second * module.groups][:: 1 if module.transposed else -1]
    kind = f"conv{'_transpose' if module.transposed else ''}{len(kernel)}d"
    options = settings | non_defaults(bias=(module.bias is not None, True))
    return LibraryLayer(kind, call(kind, *channels, for_all_axes(kernel), **options), settings)


def _as_recurrent(module: nn.RNNBase) -> LibraryLayer:
    kind = module.mode.lower()
    name, _, nonlinearity = kind.partition("_")
    options = non_defaults(
        num_layers=(module.num_layers, 1),
        nonlinearity=(nonlinearity or "tanh", "tanh"),
        bias=(module.bias, True),
        bidirectional=(module.bidirectional, False),
        proj_size=(module.proj_size, 0),
    )
    declaration = call(name, module.input_size, module.hidden_size, **options)
    return LibraryLayer(kind, declaration, (module.num_layers, module.bidirectional))


def _as_library_layer(module: nn.Module) -> LibraryLayer | None:
    names = list(module.state_dict())
    is_affine = names in (["weight"], ["weight", "bias"])
    if isinstance(module, nn.Linear) and is_affine:
        options = non_defaults(bias=("bias" in names, True))
        return LibraryLayer("linear", lib.linear(*module.weight.shape[::-1], **options))
    if isinstance(module, nn.modules.conv._ConvNd) and is_affine:
        return _as_convolution(module)
    if isinstance(module, nn.LayerNorm) and names == ["weight", "bias"] and module.weight.ndim == 1:
        options = non_defaults(eps=(module.eps, 1e-5))
        return LibraryLayer("layer_norm", lib.layer_norm(len(module.weight), **options), module.eps)
    if isinstance(module, nn.RNNBase) and names == module._flat_weights_names:
        return _as_recurrent(module)
    return None


def values_of(tensor: Tensor) -> Expr:
    """With the fewest digits that give the same float32."""
    if tensor.is_floating_point():
        return literal(
            tensor.numpy(force=True).astype("float32").astype(str).astype(float).tolist()
        )
    return literal(tensor.tolist())


def _initial_value(tensor: Tensor, is_loaded: bool) -> Expr:
    """The real values of a constant. For other state, only something of the right scale."""
    tensor = tensor.detach().float() if tensor.is_floating_point() else tensor
    if not is_loaded and tensor.numel() <= LONGEST_LITERAL:
        return values_of(tensor)
    first = tensor.flatten()[0]
    if not tensor.is_floating_point() or tensor.numel() == 1 or (tensor == first).all():
        return values_of(first)
    mean, deviation = (float(f"{each:.1g}") for each in (tensor.mean(), tensor.std()))
    if not abs(mean) >= deviation / 2:
        return deviation * lib.randn(list(tensor.shape))
    return literal(mean)


def _is_index(key: str) -> bool:
    return re.fullmatch(r"0|[1-9][0-9]{0,2}", key) is not None


@dataclass
class _Tree:
    module: nn.Module | None
    tensors: dict[str, tuple[str, Tensor]] = field(default_factory=dict)  # With their full names.
    children: dict[str, _Tree] = field(default_factory=dict)

    def add(self, name: str, tensor: Tensor) -> None:
        *path, last = name.split(".")
        tree = self
        for step in path:
            inner = tree.module._modules.get(step) if tree.module is not None else None
            tree = tree.children.setdefault(step, _Tree(inner))
        tree.tensors[last] = name, tensor

    @property
    def is_list(self) -> bool:
        return not self.tensors and all(map(_is_index, self.children))


def _spelling(key: str, parent: str, names: Namespace) -> tuple[str, str]:
    """How a member is declared, and how it is reached. The layer's own have no `parent`."""
    if _is_index(key):
        return f'"{key}"', f"{parent or 'self'}[{key}]"
    name = names.claim(key)
    return name, f"{parent}.{name}".lstrip(".")


class Members:
    """`module`'s state, and `constants`, which are the other tensors that its forward reads."""

    def __init__(
        self,
        module: nn.Module,
        constants: dict[str, Tensor],
        taken: set[str],
        methods: Sequence[str],
    ) -> None:
        self.layers: list[str] = []  # The definitions of containers, innermost first.
        self.functions: set[str] = set()  # The library's names that the declarations use.
        self.aliases: dict[str, str] = {}  # For those of them that a member hides.
        self.state_names: dict[str, str] = {}  # polc's name for each of PyTorch's.
        self.values: dict[str, Expr] = {}  # How forward reads each tensor.
        self.unwritten: list[str] = []  # Constants that are too large to be in the source.
        self.globals = Namespace(taken)
        self._constants = constants
        self._trains = any(param.requires_grad for param in module.parameters())
        self._calls: dict[Expr, tuple[str, LibraryLayer, list[Expr]]] = {}
        self._bodies: dict[str, str] = {}

        self.tensors = {
            name: tensor
            for name, tensor in (module.state_dict(keep_vars=True) | constants).items()
            if isinstance(tensor, Tensor) and tensor.numel()
        }
        first_names = {id(tensor): name for name, tensor in reversed(self.tensors.items())}
        root = _Tree(module)
        for name, tensor in self.tensors.items():
            if first_names[id(tensor)] == name:
                root.add(name, tensor)
        self.names = Namespace({"forward", "self"})
        self.lines = self._declare_body(root, "", "", self.names)
        # The layer's name for each function. Its state comes first, since checkpoints name that.
        self.methods = {x: x if x == "forward" else self.names.claim(x) for x in methods}
        for name, tensor in self.tensors.items():
            self.state_names[name] = self.state_names[first_names[id(tensor)]]
            self.values[name] = self.values[first_names[id(tensor)]]

    def library_layer(
        self, kind: str, weights: Sequence[Expr | None], settings: Any = None
    ) -> str | None:
        """The path of the module that an operation on these weights is a call of, if any."""
        given = [weight for weight in weights if weight]
        if not given or given[0] not in self._calls:
            return None
        path, layer, own = self._calls[given[0]]
        return path if (layer.kind, layer.settings, own) == (kind, settings, given) else None

    def _is_param(self, tensor: Tensor) -> bool:
        """A frozen param beside trainable ones must stay out of an optimizer's reach."""
        is_param = isinstance(tensor, nn.Parameter) and tensor.is_floating_point()
        return is_param and (tensor.requires_grad or not self._trains)

    def _note(self, name: str, tensor: Tensor, path: str, state_name: str) -> Expr:
        self.state_names[name] = state_name
        self.values[name] = typed(Expr(path), tensor.shape, dtype_of(tensor))
        return self.values[name]

    def _text(self, value: Expr, names: Namespace) -> str:
        printer = Printer([value], names.taken, names_values=False)
        self.functions |= printer.functions
        self.aliases |= printer.aliases
        return printer.text(value)

    def _declare_body(self, tree: _Tree, path: str, state: str, names: Namespace) -> list[str]:
        """`path` is how forward reaches the tree, and `state` starts the names of its state."""
        own = {key: _spelling(key, path, names) for key in [*tree.tensors, *tree.children]}
        lines = []
        for key, (name, tensor) in tree.tensors.items():
            declared, reached = own[key]
            self._note(name, tensor, reached, state + declared.strip('"'))
            is_loaded = name not in self._constants
            if not is_loaded and tensor.numel() > LONGEST_LITERAL:
                self.unwritten.append(name)
            keyword = "param" if self._is_param(tensor) else "buffer"
            value = self._text(_initial_value(tensor, is_loaded), names)
            lines.append(f"{keyword} {declared}: {type_of(tensor)} = {value}")
        for key, child in tree.children.items():
            declared, reached = own[key]
            made = self._declare(child, reached, state + declared.strip('"') + ".")
            lines.append(f"module {declared} = {self._text(made, names)}")
        return lines

    def _declare(self, tree: _Tree, path: str, state: str) -> Expr:
        if tree.is_list:
            items = {
                int(key): self._declare(child, f"{path}[{key}]", f"{state}{key}.")
                for key, child in tree.children.items()
            }
            return literal([items.get(index) for index in range(max(items) + 1)])
        if layer := self._library_layer_of(tree):
            weights = [
                self._note(name, tensor, f"{path}.{key}", state + key)
                for key, (name, tensor) in tree.tensors.items()
            ]
            self._calls[weights[0]] = path, layer, weights
            return layer.declaration
        lines = self._declare_body(tree, path, state, Namespace({"forward", "self"}))
        body = "".join(f"  {line}\n" for line in lines)
        if body not in self._bodies:
            self._bodies[body] = self.globals.claim(type(tree.module).__name__)
            self.layers.append(f"layer {self._bodies[body]}() {{\n{body}}}")
        return call(self._bodies[body])

    def _library_layer_of(self, tree: _Tree) -> LibraryLayer | None:
        if tree.module is None or tree.children or [*tree.tensors] != [*tree.module.state_dict()]:
            return None
        is_trainable = all(self._is_param(tensor) for _, tensor in tree.tensors.values())
        return _as_library_layer(tree.module) if is_trainable else None
