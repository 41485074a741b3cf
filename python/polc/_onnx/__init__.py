"""From the graph that `polc export --json` prints to an ONNX model."""

import onnx
from onnx import helper

from polc._errors import UnsupportedOperation
from polc._native import version
from polc._onnx.graph import read_entry
from polc._onnx.regions import write_entry

OPSET = 20  # The first with Gelu.


def translate(text: str) -> bytes:
    entry = read_entry(text)
    if sum(state.values.nbytes for state in entry.states) > onnx.checker.MAXIMUM_PROTOBUF:
        raise UnsupportedOperation(f"'{entry.name}' has more than the 2 GB that an ONNX file holds")
    model = helper.make_model_gen_version(
        write_entry(entry),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="polc",
        producer_version=version,
    )
    return bytes(model.SerializeToString())
