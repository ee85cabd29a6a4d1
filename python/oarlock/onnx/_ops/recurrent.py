"""RNN, GRU and LSTM."""

from __future__ import annotations

from oarlock._graph import moves, recurrent
from oarlock._graph.tensor import INT64, Tensor
from oarlock.errors import InvalidValueError
from oarlock.onnx._node import Node, converts


def _cell(n: Node, side: int, activations: list[recurrent.Activation]) -> recurrent.Cell:
    def ordered(x: Tensor) -> Tensor:
        return recurrent.in_gate_order(x, "iofc") if n.op_type == "LSTM" else x

    biases = moves.split(moves.take(n[3], side), 0, 2) if n.optional(3) else []
    return recurrent.Cell(
        n.op_type,
        ordered(moves.take(n[1], side)),
        ordered(moves.take(n[2], side)),
        [ordered(each) for each in biases],
        activations,
        clip=n.attrs.get("clip", 0),
        resets_last=bool(n.attrs.get("linear_before_reset")),
        peepholes=moves.split(moves.take(n[7], side), 0, 3) if n.optional(7) else [],
        forgets_as_it_admits=bool(n.attrs.get("input_forget")),
    )


@converts("RNN", "GRU", "LSTM", widens=True)
def _recurrent(n: Node) -> tuple[Tensor, ...]:
    is_batch_first, usual = bool(n.attrs.get("layout")), recurrent.USUAL[n.op_type]

    def swapped(x: Tensor) -> Tensor:
        return moves.move_axis(x, 0, 1) if is_batch_first else x

    # The first GRU misspells its default.
    direction = n.choice("direction", "forward", "foward", "reverse", "bidirectional")
    sides = 2 if direction == "bidirectional" else 1
    names = [name.lower() for name in n.attrs.get("activations") or usual * sides]
    if len(names) < sides * len(usual) or n[1].dims[0] not in (sides, -1):
        raise InvalidValueError(f"expected {sides} directions, but got {n[1]} and {names}")
    numbers = (n.attrs.get(name, ()) for name in ("activation_alpha", "activation_beta"))
    activations = recurrent.activations(names, *numbers)
    lengths = moves.cast(n[4], INT64) if n.optional(4) else None
    initial = [swapped(n[i]) if n.optional(i) else None for i in (5, 6)]
    results = [
        _cell(n, side, activations[side * len(usual) : (side + 1) * len(usual)]).run(
            swapped(n[0]),
            [each and moves.take(each, side) for each in initial],
            lengths,
            is_reversed=direction == "reverse" or side == 1,
        )
        for side in range(sides)
    ]
    hiddens, *lasts = zip(*results)
    y = moves.stack(hiddens, 1)
    return moves.move_axis(y, 2, 0) if is_batch_first else y, *(
        swapped(moves.stack(each, 0)) for each in lasts
    )
