"""nn.LSTM, nn.GRU and nn.RNN as scans of their cells."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from polc._jit import control
from polc._jit.recorder import Recorder

Cell = Callable[[Tensor, Tensor, list[Tensor]], list[Tensor]]


def _lstm(from_input: Tensor, from_state: Tensor, state: list[Tensor]) -> list[Tensor]:
    i, f, g, o = (from_input + from_state).chunk(4, -1)
    c = f.sigmoid() * state[1] + i.sigmoid() * g.tanh()
    return [o.sigmoid() * c.tanh(), c]


def _gru(from_input: Tensor, from_state: Tensor, state: list[Tensor]) -> list[Tensor]:
    (x_r, x_z, x_n), (h_r, h_z, h_n) = from_input.chunk(3, -1), from_state.chunk(3, -1)
    candidate = (x_n + (x_r + h_r).sigmoid() * h_n).tanh()
    return [candidate + (x_z + h_z).sigmoid() * (state[0] - candidate)]


CELLS: dict[Any, Cell] = {
    torch.lstm: _lstm,
    torch.gru: _gru,
    torch.rnn_tanh: lambda from_input, from_state, _: [(from_input + from_state).tanh()],
    torch.rnn_relu: lambda from_input, from_state, _: [(from_input + from_state).relu()],
}


# On a GPU these are kernels that have no decomposition.
SINGLE_STEPS: dict[Any, Cell] = {torch.lstm_cell: _lstm, torch.gru_cell: _gru}


def single_step(
    operation: Any, x: Tensor, hx: Any, w_ih: Tensor, w_hh: Tensor, b_ih: Any, b_hh: Any
) -> Any:
    state = list(hx) if isinstance(hx, list | tuple) else [hx]
    gates = functional.linear(x, w_ih, b_ih), functional.linear(state[0], w_hh, b_hh)
    state = SINGLE_STEPS[operation](*gates, state)
    return tuple(state) if len(state) > 1 else state[0]


def _step(
    cell: Cell, weights: Sequence[Any], state: list[Tensor], xs: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    weight, bias, *projection = weights
    state = cell(xs[0], functional.linear(state[0], weight, bias), state)
    if projection:
        state[0] = functional.linear(state[0], projection[0])
    return state, state[:1]


def layers(
    recorder: Recorder, operation: Any, x: Tensor, hx: Any, *rest: Any
) -> tuple[Tensor, ...]:
    if not isinstance(rest[1], bool):
        raise recorder.refuse("packed sequences have no fixed shape", "Pad them, and use a mask.")
    params, has_biases, count, dropout, train, bidirectional, batch_first = rest
    states = list(hx) if isinstance(hx, list | tuple) else [hx]
    directions = 1 + bidirectional
    width = len(params) // (count * directions)
    y, ends = x.transpose(0, 1) if batch_first else x, []
    for layer in range(count):
        source, outputs = functional.dropout(y, dropout, train) if layer and dropout else y, []
        for at in range(layer * directions, (layer + 1) * directions):
            w_ih, w_hh, *others = params[at * width : (at + 1) * width]
            b_ih, *others = others if has_biases else [None, None, *others]
            step = partial(_step, CELLS[operation], [w_hh, *others])
            starts, gates = [state[at] for state in states], functional.linear(source, w_ih, b_ih)
            *last, y = control.scan(recorder, step, starts, [gates], at % directions == 1)
            outputs.append(y)
            ends.append(last)
        y = torch.cat(outputs, -1) if bidirectional else y
    return y.transpose(0, 1) if batch_first else y, *map(torch.stack, zip(*ends, strict=True))
