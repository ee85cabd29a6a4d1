"""Parts of a program that run only if a condition holds."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from oarlock.errors import InvalidTypeError, InvalidValueError, StateError
from oarlock.fluid._variable import Variable
from oarlock.fluid.layers import _blocks
from oarlock.fluid.layers._helper import Layer
from oarlock.fluid.layers._nested import map_nested
from oarlock.fluid.layers.arithmetic import logical_not, logical_or
from oarlock.fluid.layers.indexing import argsort, gather, where
from oarlock.fluid.layers.manipulation import concat, reshape
from oarlock.fluid.layers.tensor import assign

_Branch: TypeAlias = Callable[[], Any]


@contextlib.contextmanager
def _only_if(layer: str, pred: Variable) -> Iterator[None]:
    _blocks.check_condition(layer, pred)
    with pred.block.program._child_block() as body:
        yield
    _blocks.append_owner("conditional_block", body, pred, {"is_scalar_condition": True})


def cond(
    pred: Variable,
    true_fn: _Branch | None = None,
    false_fn: _Branch | None = None,
    name: str | None = None,
) -> Any:
    """What true_fn builds if `pred` holds, and else what false_fn builds. Only that one runs."""
    _blocks.check_condition("cond", pred)
    layer = Layer("cond", name)
    # The first branch may write `pred`.
    otherwise = logical_not(pred)

    def keep(value: Any) -> Variable | None:
        return None if value is None else assign(value, layer.temporary())

    def replace(result: Variable | None, value: Any) -> None:
        if (result is None) != (value is None):
            raise InvalidValueError(
                f"cond: both branches must give a value, but got {result!r} and {value!r}"
            )
        if result is not None:
            _blocks.overwrite(
                "cond", result, value if isinstance(value, Variable) else assign(value)
            )

    with _only_if("cond", pred):
        results = map_nested(keep, true_fn and true_fn())
    with _only_if("cond", otherwise):
        map_nested(replace, results, false_fn and false_fn())
    return results


def case(
    pred_fn_pairs: Sequence[tuple[Variable, _Branch]],
    default: _Branch | None = None,
    name: str | None = None,
) -> Any:
    """The first branch whose condition holds, or else `default`, which is by default the last."""
    if not pred_fn_pairs or not all(len(pair) == 2 and callable(pair[1]) for pair in pred_fn_pairs):
        raise InvalidTypeError(
            f"case: expected pairs of a condition and a function, but got {pred_fn_pairs!r}"
        )
    pairs = list(pred_fn_pairs)
    rest = default or pairs.pop()[1]
    for pred, branch in reversed(pairs):
        rest = functools.partial(cond, pred, branch, rest)
    return rest()


def switch_case(
    branch_index: Variable,
    branch_fns: Mapping[int, _Branch] | Sequence[_Branch] | Sequence[tuple[int, _Branch]],
    default: _Branch | None = None,
    name: str | None = None,
) -> Any:
    """The branch of that index, or else `default`, which is by default that of the largest."""
    given = branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns
    pairs = [item if isinstance(item, tuple) else (i, item) for i, item in enumerate(given)]
    if len(dict(pairs)) != len(pairs):
        raise InvalidValueError(
            f"switch_case: the indices must differ, but got {[i for i, _ in pairs]}"
        )
    return case([(branch_index == i, branch) for i, branch in sorted(pairs)], default)


class Switch:
    """Runs the first `with switch.case(condition):` that holds, or `with switch.default():`."""

    def __init__(self, name: str | None = None) -> None:
        self._is_settled: Variable | None = None

    def __enter__(self) -> "Switch":
        return self

    def __exit__(self, *_exception: object) -> None:
        self._is_settled = None

    def case(self, condition: Variable) -> contextlib.AbstractContextManager[None]:
        _blocks.check_condition("Switch", condition)
        before = self._is_settled
        if before is None:
            self._is_settled = assign(condition)
            return _only_if("Switch", condition)
        self._is_settled = logical_or(before, condition)
        return _only_if("Switch", logical_not(logical_or(before, logical_not(condition))))

    def default(self) -> contextlib.AbstractContextManager[None]:
        if self._is_settled is None:
            raise StateError("Switch: default() must follow a case()")
        return _only_if("Switch", logical_not(self._is_settled))


class IfElse:
    """Sends the rows for which `cond`, of shape [N, 1], holds one way and the others another."""

    def __init__(self, cond: Variable, name: str | None = None) -> None:
        flags = reshape(cond, [-1])
        self._rows = [reshape(where(side), [-1]) for side in (flags, logical_not(flags))]
        self._outputs: list[list[Variable]] = [[], []]
        self._side: int | None = None

    @contextlib.contextmanager
    def _block(self, side: int) -> Iterator[None]:
        self._side = side
        try:
            yield
        finally:
            self._side = None

    def true_block(self) -> contextlib.AbstractContextManager[None]:
        return self._block(0)

    def false_block(self) -> contextlib.AbstractContextManager[None]:
        return self._block(1)

    def _current_side(self) -> int:
        if self._side is None:
            raise StateError("IfElse: input() and output() belong in true_block() or false_block()")
        return self._side

    def input(self, x: Variable) -> Variable:
        """The rows of x that take this way."""
        return gather(x, self._rows[self._current_side()])

    def output(self, *outs: Variable) -> None:
        self._outputs[self._current_side()] += outs

    def __call__(self) -> list[Variable]:
        """Each output of both ways, with its rows in their first order."""
        taken, others = self._outputs
        if not taken or not others:
            return taken or others
        if len(taken) != len(others):
            raise InvalidValueError(
                f"IfElse: both ways need as many outputs, but got {len(taken)} and {len(others)}"
            )
        _, order = argsort(concat(self._rows))
        return [gather(concat(pair), order) for pair in zip(taken, others)]
