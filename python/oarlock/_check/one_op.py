"""Checks one op: draws its cases, judges each on each place, and shrinks what fails."""

import fnmatch
from collections.abc import Iterator

from oarlock import registry
from oarlock._check.cases import Drawer, dtypes_of
from oarlock._check.judge import Verdict, has_true_gradient, judge
from oarlock._check.printing import as_test_file
from oarlock._check.results import Cell, Failure, OpResult, Request
from oarlock._check.shrink import shrink
from oarlock._check.validity import Refused, accepted
from oarlock.testing._case import Case

# A schema does not tell what kind of variable a slot holds.
_NOT_ON_TENSORS = {
    "it works on an array of tensors": (
        "read_from_array*",
        "write_to_array*",
        "lod_array_length",
        "prim.sum_arrays",
        "beam_search_decode",
        "tensor_array_to_tensor*",
        "lod_tensor_to_array*",
        "array_to_lod_tensor*",
    ),
    "it serves the branches and loops of a Program": (
        "select_input*",
        "reorder_lod_tensor_by_rank*",
        "shrink_rnn_memory*",
    ),
    "it takes three parties": ("mpc_*", "prim.mpc_*"),
    "it calls a function of a Program": ("py_func*",),
    "it reports on the gradient of a Program": ("print_grad",),
    "it takes or gives SelectedRows": (
        "prim.gather_rows",
        "prim.merge_rows",
        "prim.row_mask",
        "prim.select_rows",
        "prim.to_dense",
        "*selected_rows*",
    ),
}
_MAIN_DTYPES = ("float32", "float64")
_SHRINKING_TRIES = 1500
_TRIES_FOR_ELEMENTS = 4
_TRIES_FOR_A_GRADIENT = 40


def why_not_alone(schema: registry.Schema) -> str:
    """Empty for an op that can run on tensors, outside a Program."""
    if any(attr.type == "block" for attr in schema.attrs):
        return "it runs a block of a Program"
    for reason, patterns in _NOT_ON_TENSORS.items():
        if any(fnmatch.fnmatchcase(schema.type, pattern) for pattern in patterns):
            return reason
    return ""


def check_op(op_type: str, request: Request) -> OpResult:
    return _OpCheck(op_type, request).run()


def verdict_on(case: Case, place: str) -> tuple[Case, Verdict] | None:
    """None if the op refuses the case."""
    try:
        case = accepted(case)
    except Refused:
        return None
    return case, judge(case, place)


class _OpCheck:
    def __init__(self, op_type: str, request: Request) -> None:
        self._schema = registry.schema(op_type)
        self._request = request
        self._result = OpResult(op_type)
        self._drawer = Drawer(op_type, request.seed)
        self._kernels = {(kernel.place, kernel.dtype) for kernel in registry.kernels(op_type)}
        self._drawn: set[str] = set()
        # No kernel runs for empty outputs, so such cases alone show nothing.
        self._computed: set[str] = set()
        self._shrunk: set[tuple[str, str | None]] = set()

    def run(self) -> OpResult:
        result, dtypes = self._result, dtypes_of(self._schema)
        if reason := why_not_alone(self._schema):
            result.skipped = f"not checkable alone: {reason}"
        elif not any(self._places(dtype) for dtype in dtypes):
            result.skipped = f"no kernel on {' or '.join(self._request.places)}"
        else:
            # Every dtype is drawn for every place, so that --place changes no case.
            for dtype in dtypes:
                for case in self._cases(dtype, is_main=dtype in _MAIN_DTYPES or len(dtypes) == 1):
                    self._judge(case, dtype)
            self._insist_on_elements(dtypes)
            self._insist_on_a_gradient()
            self._note_gaps(dtypes)
        return result

    def _places(self, dtype: str) -> list[str]:
        asked = self._request.places or registry.places()
        return [place for place in asked if place == "cpu" or (place, dtype) in self._kernels]

    def _cases(self, dtype: str, is_main: bool) -> Iterator[Case]:
        for index in range(self._request.cases if is_main else -(-self._request.cases // 6)):
            if case := self._drawer.draw(dtype, index):
                self._drawn.add(dtype)
                yield case
            elif dtype not in self._drawn and (index > 0 or not is_main):
                return

    def _judge(self, case: Case, dtype: str) -> None:
        for place in self._places(dtype):
            cell = self._result.cells.setdefault((place, dtype), Cell())
            if cell.failure:
                continue
            verdict = judge(case, place)
            cell.cases += 1
            cell.gradients += verdict.judged_gradients
            cell.on_the_place += any(kernel.place == place for kernel in verdict.kernels)
            cell.kernels |= {kernel.name for kernel in verdict.kernels if kernel.place == place}
            if verdict.failed or any(value.data.size for value in verdict.expected.values()):
                self._computed.add(dtype)
            if verdict.failed:
                cell.failure = self._failure(case, place, verdict)

    def _failure(self, case: Case, place: str, verdict: Verdict) -> Failure:
        """One fault mostly shows in many dtypes, and one small case of it is enough."""
        if (kind := (place, verdict.failed)) in self._shrunk:
            return Failure(verdict.message)
        self._shrunk.add(kind)
        verdicts = [verdict]

        def still_fails(candidate: Case) -> Case | None:
            found = verdict_on(candidate, place)
            if found is None or found[1].failed != verdict.failed:
                return None
            verdicts.append(found[1])
            return found[0]

        case = shrink(case, still_fails, _SHRINKING_TRIES)
        test = as_test_file(case, place, verdicts[-1], self._request.set_up(place))
        return Failure(verdicts[-1].message, test)

    def _insist_on_elements(self, dtypes: tuple[str, ...]) -> None:
        for dtype in dtypes:
            for index in range(_TRIES_FOR_ELEMENTS):
                is_wanted = dtype in self._drawn - self._computed and self._places(dtype)
                if is_wanted and (case := self._drawer.draw_smooth(dtype, index)):
                    self._judge(case, dtype)

    def _lacks_a_gradient(self, dtype: str) -> bool:
        cells = (self._result.cells.get((place, dtype), Cell()) for place in self._places(dtype))
        return any(not cell.gradients and not cell.failure for cell in cells)

    def _insist_on_a_gradient(self) -> None:
        first = next((slot for slot in self._schema.inputs if not slot.optional), None)
        if not has_true_gradient(self._schema) or first is None or first.no_grad:
            return
        dtypes = [dtype for dtype in _MAIN_DTYPES if dtype in self._computed]
        for dtype in dtypes:
            for index in range(_TRIES_FOR_A_GRADIENT):
                if self._lacks_a_gradient(dtype) and (
                    case := self._drawer.draw_smooth(dtype, index)
                ):
                    self._judge(case, dtype)
        if dtypes and all(map(self._lacks_a_gradient, dtypes)) and not self._result.failures:
            self._result.failure = Failure(
                f"{self._schema.type} has a gradient, but it was never checked: that needs a case "
                "with finite outputs that also runs in float64 on the CPU"
            )

    def _note_gaps(self, dtypes: tuple[str, ...]) -> None:
        result = self._result
        result.cells = {key: cell for key, cell in result.cells.items() if key[1] in self._computed}
        if not result.cells:
            refusals = "".join(f"\n  {text}" for text, _ in self._drawer.refusals.most_common(3))
            result.failure = Failure(
                f"no valid case of {result.op_type} was found, so nothing was checked. Give it a "
                f"recipe with oarlock.testing.recipe. It mostly said:{refusals}"
            )
            return
        result.unexercised = self._drawer.unexercised()
        result.unexercised += [d for d in dtypes if d not in self._computed and self._places(d)]
        # Views need no kernel anywhere.
        if any(cell.kernels for cell in result.cells.values()) and not result.failures:
            for place in dict.fromkeys(place for place, _ in result.cells):
                if not any(cell.on_the_place for cell in result.on(place).values()):
                    result.unexercised.append(f"the kernels of {place}")
