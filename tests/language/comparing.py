"""What the language's tests share."""

import numpy as np
import torch

DTYPES = {"float32": "f32", "float64": "f32", "int64": "i64", "bool": "bool", "uint8": "u8"}


def as_array(value):
    array = value.detach().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def arrays(tensors):
    return {name: as_array(value).copy() for name, value in tensors.items()}


def signature(inputs):
    """The inputs of an entry that takes these tensors."""
    return ", ".join(
        f"{name}: {DTYPES[str(x.dtype)]}{list(x.shape)}" for name, x in arrays(inputs).items()
    )


def assert_close(actual, expected, name="", tolerance=1e-5):
    """The same type and shape, NaN in the same places, and values equal up to float32 rounding."""
    expected = as_array(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype == np.float32:
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_all_close(actual, expected, tolerance=1e-5):
    """For each name of `expected`."""
    for name, value in expected.items():
        assert_close(actual[name], value, name, tolerance)


def prefixed(prefix, tensors):
    return arrays({f"{prefix}.{name}": value for name, value in tensors.items()})
