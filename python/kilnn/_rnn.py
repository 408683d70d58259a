"""Recurrent networks."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from kilnn import _core
from kilnn._dtypes import FLOAT32, indices
from kilnn._shapes import shape_of
from kilnn._types import Array, Indices, Tensor, Weights

# One direction of one layer: (w_ih, w_hh, b_ih, b_hh, projection, peephole), of which the last
# four may be None or left out. That is the order of torch.nn.LSTM.all_weights with biases.
Layer: TypeAlias = Sequence[Weights | None]
_FIELDS = 6


class RnnResult(NamedTuple):
    """cell is None but for an LSTM, and workspace but in training."""

    output: Array
    state: Array
    cell: Array | None
    workspace: Array | None


class RnnGradients(NamedTuple):
    """weights has the form of the weights; state and cell are for the initial ones."""

    x: Array
    weights: list[list[Array | None]]
    state: Array
    cell: Array | None


def _padded(layer: Layer) -> list[Weights | None]:
    if not 2 <= len(layer) <= _FIELDS:
        raise ValueError(f"rnn: a layer has {len(layer)} tensors, but must have 2 to {_FIELDS}")
    return [*layer, *[None] * (_FIELDS - len(layer))]


def _flat(weights: Sequence[Layer]) -> list[Weights | None]:
    """In the library's order, which has the peephole before the projection."""
    return [padded[i] for padded in map(_padded, weights) for i in (0, 1, 2, 3, 5, 4)]


def _layers(weights: Sequence[Layer], direction: str) -> int:
    layers, spare = divmod(len(weights), 1 if direction in ("forward", "reverse") else 2)
    if spare and direction in ("both", "both_sum"):
        raise ValueError(f"rnn: {len(weights)} sets of weights do not make two for each layer")
    return layers


def rnn(
    x: Tensor,
    weights: Sequence[Layer],
    state: Tensor | None = None,
    cell_state: Tensor | None = None,
    *,
    cell: str = "lstm",
    direction: str = "forward",
    gate_order: str = "pytorch",
    lengths: Indices | None = None,
    training: bool = False,
    out: Tensor | None = None,
) -> RnnResult:
    """A stack of recurrent layers on x (steps, batch, inputs), as torch.nn.LSTM, GRU and RNN.

    weights has a tuple (w_ih, w_hh, b_ih, b_hh, projection, peephole) for each layer and direction;
    those after w_hh are optional. cell is "lstm", "gru", "gru_reset_first", "tanh", "relu" or
    "sigmoid"; direction is "forward", "reverse", "both" or "both_sum"; gate_order is "pytorch",
    "onnx" or "onednn". Past a sequence's length the output is 0 and the states stand still.
    """
    return RnnResult._make(
        _core.rnn(
            src=x,
            cell=cell,
            direction=direction,
            gate_order=gate_order,
            layers=_layers(weights, direction),
            weights=_flat(weights),
            lengths=None if lengths is None else indices(lengths),
            initial_state=state,
            initial_cell=cell_state,
            dst=out,
            final_state=True,
            final_cell=cell == "lstm",
            workspace=FLOAT32 if training else None,
        )
    )


def rnn_backward(
    grad: Tensor | None,
    x: Tensor,
    weights: Sequence[Layer],
    result: RnnResult,
    state_grad: Tensor | None = None,
    cell_grad: Tensor | None = None,
    *,
    cell: str = "lstm",
    direction: str = "forward",
    gate_order: str = "pytorch",
    lengths: Indices | None = None,
) -> RnnGradients:
    """The gradients, from those of the result of rnn with training=True and the same options."""
    grads = [
        [None if w is None else _core.empty(shape_of(w), w, None) for w in layer]
        for layer in weights
    ]
    state, cell_state = (None if a is None else _core.empty(a.shape, a, None) for a in result[1:3])
    x_grad, _, first_state, first_cell = _core.rnn_backward(
        src=x,
        cell=cell,
        direction=direction,
        gate_order=gate_order,
        layers=_layers(weights, direction),
        weights=_flat(weights),
        lengths=None if lengths is None else indices(lengths),
        workspace=result.workspace,
        dst_grad=grad,
        final_state_grad=state_grad,
        final_cell_grad=cell_grad,
        weights_grad=_flat(grads),
        src_grad=True,
        initial_state_grad=state,
        initial_cell_grad=cell_state,
    )
    return RnnGradients(x_grad, grads, first_state, first_cell)


def pack_rnn(weights: Sequence[Layer], *, cell: str = "lstm") -> list[Layer]:
    """The weights of rnn, with their matrices packed."""
    layers: list[Layer] = []
    for layer in map(_padded, weights):
        src, state, projection = layer[0], layer[1], layer[4]
        for index, place in enumerate((0, 1, 4)):
            if layer[place] is not None:
                layer[place] = _core.rnn_matrix_packed(
                    weights=layer[place],
                    index=index,
                    cell=cell,
                    src=src,
                    state=state,
                    projection=projection,
                )
        layers.append(layer)
    return layers
