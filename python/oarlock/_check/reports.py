"""The results of a check for a terminal, as JUnit XML, and as an HTML page."""

import html
import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from oarlock._check.results import Cell, Failure, OpResult, Request

_COLUMN = 12
_FLOATS = ("float64", "float32", "float16", "bfloat16")
_STYLE = """
body { font: 14px system-ui, sans-serif; margin: 2em; color: #1d2329; background: #fff }
table { border-collapse: collapse }
th, td { border: 1px solid #dde1e6; padding: 2px 7px; text-align: center }
thead { position: sticky; top: 0; background: #fff }
th.dtype { writing-mode: vertical-rl; font-weight: normal; padding: 7px 2px }
tbody th, td.note { text-align: left; font-weight: normal; white-space: nowrap }
td.note { color: #59636e }
.passed { background: #d5f0dc }
.borrowed { background: #fdf0c8 }
.failed, .failed a { background: #c62828; color: #fff }
pre { background: #f4f5f7; padding: 1em; overflow-x: auto }
"""


def summary(results: Sequence[OpResult]) -> str:
    cells = [cell for result in results for cell in result.cells.values()]
    failed = sum(bool(result.failures) for result in results)
    skipped = sum(bool(result.skipped) for result in results)
    return (
        f"Ops: {len(results) - failed - skipped} passed, {failed} failed, {skipped} skipped. "
        f"Runs: {sum(cell.cases for cell in cells)}, "
        f"{sum(cell.gradients for cell in cells)} of them with gradients."
    )


def details(result: OpResult, request: Request, failures: Sequence[Failure]) -> str:
    parts = [f"{f.message}\n\n{f.test}" if f.test else f.message for f in failures]
    return "\n".join([*parts, f"To repeat: {request.command(result.op_type)}"])


def _note(result: OpResult) -> str:
    if result.failure:
        return "FAILED: " + re.split(r"[,:\n]", result.failure.message)[0]
    missed = f"never exercised: {', '.join(result.unexercised)}" if result.unexercised else ""
    return result.skipped or missed


def table_head(width: int, places: Sequence[str]) -> str:
    columns = "".join(f"{place:{_COLUMN - 1}} " for place in places)
    return (
        f"Each place shows its cases, and those with gradients.\n{'op':{width}}  {columns}".rstrip()
    )


def table_row(width: int, places: Sequence[str], result: OpResult) -> str:
    def entry(cells: Sequence[Cell]) -> str:
        if any(cell.failure for cell in cells):
            return "FAILED"
        cases, gradients = sum(c.cases for c in cells), sum(c.gradients for c in cells)
        return f"ok {cases}/{gradients}" if cells else "-"

    columns = "".join(
        f"{entry(list(result.on(place).values())):{max(_COLUMN - 1, len(place))}} "
        for place in places
    )
    return f"{result.op_type:{width}}  {columns}{_note(result)}".rstrip()


def _legal_in_xml(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]", "?", text)


def junit(results: Sequence[OpResult], request: Request) -> str:
    """A suite for each op, with a test for each place and dtype."""
    root = ElementTree.Element("testsuites", name="oarlock check")
    for result in results:
        suite = ElementTree.SubElement(root, "testsuite", name=result.op_type)
        suite.set("time", f"{result.seconds:.3f}")
        tests = {f"{place}.{dtype}": cell.failure for (place, dtype), cell in result.cells.items()}
        if result.skipped or result.failure:
            tests["all"] = result.failure
        for name, failure in tests.items():
            test = ElementTree.SubElement(suite, "testcase", classname=result.op_type, name=name)
            if failure:
                told = ElementTree.SubElement(test, "failure")
                told.set("message", failure.message)
                told.text = details(result, request, [failure])
            elif result.skipped:
                ElementTree.SubElement(test, "skipped", message=result.skipped)
        if result.unexercised:
            ElementTree.SubElement(suite, "system-out").text = _note(result)
    for element in (root, *root):
        for count, tag in (("tests", "testcase"), ("failures", "failure"), ("skipped", "skipped")):
            element.set(count, str(len(list(element.iter(tag)))))
    ElementTree.indent(root)
    return _legal_in_xml(ElementTree.tostring(root, "unicode", xml_declaration=True)) + "\n"


def _html_cell(op_type: str, cell: Cell | None) -> str:
    if cell is None:
        return "<td></td>"
    if cell.failure:
        return f'<td class="failed"><a href="#{html.escape(op_type)}">fail</a></td>'
    tip = f"{cell.cases} cases, {cell.gradients} with gradients\n" + "\n".join(sorted(cell.kernels))
    kind = "passed" if cell.on_the_place else "borrowed"
    return f'<td class="{kind}" title="{html.escape(tip)}">{cell.cases}</td>'


def _html_table(results: Sequence[OpResult], places: Sequence[str]) -> Iterator[str]:
    def order(dtype: str) -> tuple[int, str, int]:
        rank = _FLOATS.index(dtype) if dtype in _FLOATS else len(_FLOATS)
        return rank, dtype.rstrip("0123456789"), int(re.sub(r"\D", "", dtype) or 0)

    dtypes = {p: sorted({d for r in results for d in r.on(p)}, key=order) for p in places}
    columns = [(place, dtype) for place in places for dtype in dtypes[place]]
    yield '<table><thead><tr><th rowspan="2">op</th>'
    yield from (f'<th colspan="{len(d)}">{html.escape(p)}</th>' for p, d in dtypes.items() if d)
    yield '<th rowspan="2">notes</th></tr><tr>'
    yield from (f'<th class="dtype">{dtype}</th>' for _, dtype in columns)
    yield "</tr></thead><tbody>"
    for result in results:
        name = html.escape(result.op_type)
        head = (
            f'<th class="failed"><a href="#{name}">{name}</a>' if result.failures else f"<th>{name}"
        )
        cells = "".join(_html_cell(result.op_type, result.cells.get(key)) for key in columns)
        yield f'<tr>{head}</th>{cells}<td class="note">{html.escape(_note(result))}</td></tr>'
    yield "</tbody></table>"


def page(results: Sequence[OpResult], request: Request, places: Sequence[str]) -> str:
    lines = [
        '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
        f"<title>oarlock check</title><style>{_STYLE}</style></head><body>",
        f"<h1>oarlock check</h1><p>{summary(results)} Seed: {request.seed}.</p>",
        '<p>A cell counts cases: <span class="passed">passed</span>, <span class="borrowed">passed '
        'without a kernel of that place</span> or <span class="failed">failed</span>. '
        "Point at it for its kernels.</p>",
        *_html_table(results, places),
    ]
    for result in results:
        if result.failures:
            name, text = html.escape(result.op_type), details(result, request, result.failures)
            lines.append(f'<h2 id="{name}">{name}</h2><pre>{html.escape(text)}</pre>')
    return "\n".join([*lines, "</body></html>\n"])
