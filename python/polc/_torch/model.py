"""PyTorch modules and functions as a compiled model."""

import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch

from polc._compiler import Options, build, instantiate, source_file
from polc._errors import CompileError, InvalidArgument, UnsupportedOperation
from polc._model import IncompatibleKeys, Model, StrPath
from polc._torch.capture import HOLDER, Exporter
from polc._torch.forward import Exported
from polc._torch.places import first_line, refusal
from polc._torch.sizes import Variant, general_variants
from polc._torch.source import Translation
from polc._torch.statements import Namespace
from polc._torch.subject import Subject


class ImportedModel(Model):
    """Its state_dict is the module's own: the same keys, and PyTorch tensors."""

    _state_names: dict[str, str]  # polc's name for each key.
    _empty: dict[str, Any]  # What the module's state_dict has that holds no numbers.

    def _state_indices(self, module: str) -> dict[str, int]:
        indices = super()._state_indices(module)
        return (
            indices if module else {key: indices[name] for key, name in self._state_names.items()}
        )

    def state_dict(self, module: str = "") -> dict[str, Any]:
        state = {key: torch.from_numpy(value) for key, value in super().state_dict(module).items()}
        return state if module else state | self._empty

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, *, module: str = ""
    ) -> IncompatibleKeys:
        kept = {key: value for key, value in state_dict.items() if key not in self._empty}
        return super().load_state_dict(kept, strict, module=module)

    def load(self, path: StrPath, *, partial: bool = False) -> None:
        try:
            super().load(path, partial=partial)
        except InvalidArgument:
            # The artifact does not know which keys are respelled, and has state without a key.
            from safetensors.torch import load_file

            state = load_file(path)
            if not state.keys() <= self._state_names.keys() | self._empty.keys():
                raise
            self.load_state_dict(state, strict=not partial)

    def _adopt(self, translation: Translation, prefix: str) -> None:
        """Takes the module's values, and its keys after `prefix`."""
        members = translation.members
        names = {key: f"{translation.name}.{own}" for key, own in members.state_names.items()}
        self._state_names, self._empty = names, {}
        stacked = [self.population] if self.population else []
        self.load_state_dict(
            {
                key: each.cpu().expand([*stacked, *each.shape])
                for key, each in members.tensors.items()
            }
        )
        own = translation.module.state_dict()
        self._state_names = {prefix + key: names[key] for key in own if key in names}
        self._empty = {prefix + key: value for key, value in own.items() if key not in names}


def _exported(exporter: Exporter, variants: list[Variant]) -> Exported:
    function, is_shape_blind = exporter.function, exporter.example.tracer.is_shape_blind
    variants = variants or [Variant(exporter.example, function.shapes)]
    return Exported(function.name, function.shapes, variants, is_shape_blind)


def _compiled(
    subject: Subject, functions: list[Exported], name: str, options: Options
) -> tuple[Translation, Path]:
    translation = Translation(subject, functions, name)
    path = source_file(translation.source)
    try:
        return translation, build(path, options)
    except CompileError as error:
        numbers = re.findall(rf"{re.escape(str(path))}:(\d+)", str(error))
        if not numbers:
            raise
        reason = first_line(error).partition("error: ")[2]
        message = f"from_torch cannot translate this within the language's limits: {reason}"
        raise refusal(message, translation.place_of(map(int, numbers))) from error


def _pass_on(caught: Iterable[warnings.WarningMessage]) -> None:
    """But for those about PyTorch's own code, such as the list of weights that an LSTM keeps."""
    for each in caught:
        is_own = issubclass(each.category, FutureWarning | DeprecationWarning)
        text = re.sub(r"self\.\S*_flat_weights\[\d+\],? ", "", str(each.message))
        if not is_own and not re.match(r"The tensor attributes? (was|were) assigned", text):
            warnings.warn(text.replace(HOLDER, ""), each.category, stacklevel=4)


def import_model(given: Any, example_inputs: Any, name: str, options: Options) -> ImportedModel:
    if Namespace({"forward"}).claim(name) != name:
        raise InvalidArgument(f"'{name}' cannot be the name of the module")
    subject = Subject(given, example_inputs)
    exporters = [Exporter(subject, function) for function in subject.functions]
    for exporter in exporters:
        _pass_on(exporter.example.caught)
    general = [general_variants(exporter) for exporter in exporters]
    functions = list(map(_exported, exporters, general))
    try:
        translation, artifact = _compiled(subject, functions, name, options)
    except UnsupportedOperation:
        if not any(general):
            raise
        # What cannot be said for any size may still be said for the example's.
        for at, variants in enumerate(general):
            functions[at] = _exported(exporters[at], []) if variants else functions[at]
        translation, artifact = _compiled(subject, functions, name, options)
    model = instantiate(ImportedModel, artifact, options)
    model._adopt(translation, "_orig_mod." if hasattr(given, "_orig_mod") else "")
    return model
