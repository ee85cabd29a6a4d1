"""Check ops on cases drawn from their schemas, with no test written."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from pathlib import Path

from oarlock import registry
from oarlock._check import reports
from oarlock._check.results import Request, load
from oarlock._cli import selection
from oarlock.errors import InvalidValueError


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ops", nargs="*", metavar="OP", help="names or wildcards (default: all)")
    selection.add_place(parser)
    selection.add_load(parser)
    count, default = selection.at_least(1), " (default: %(default)s)"
    parser.add_argument(
        "--seed", type=selection.at_least(0), default=Request.seed, help="of the cases" + default
    )
    parser.add_argument(
        "--cases",
        type=count,
        default=Request.cases,
        help="for each of float32 and float64; other dtypes get a sixth as many" + default,
    )
    parser.add_argument(
        "--timeout", type=count, default=Request.timeout, help="seconds for one case" + default
    )
    parser.add_argument("--jobs", type=count, help="processes (default: one for each CPU, up to 8)")
    parser.add_argument("--junit", type=Path, metavar="PATH", help="write JUnit XML there")
    parser.add_argument("--html", type=Path, metavar="PATH", help="write an HTML page there")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    # Imported here, since it brings the whole harness.
    from oarlock._check.workers import check_ops

    for file in options.load:
        load(file)
    op_types, asked = selection.op_types(options.ops), selection.places(options.place)
    request = Request(tuple(options.load), asked, options.seed, options.cases, options.timeout)
    for path in filter(None, (options.junit, options.html)):
        # A path that cannot be written should not cost a whole run.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()

    places, width = asked or registry.places(), max(map(len, op_types))
    jobs = options.jobs or min(len(os.sched_getaffinity(0)), 8)
    print(reports.table_head(width, places), flush=True)
    results = []
    with contextlib.closing(check_ops(op_types, request, min(jobs, len(op_types)))) as checked:
        for result in checked:
            results.append(result)
            print(reports.table_row(width, places, result), flush=True)
    failed = [result for result in results if result.failures]
    for result in failed:
        print(f"\n== {result.op_type}\n{reports.details(result, request, result.failures)}")
    print(f"\n{reports.summary(results)}", flush=True)

    if options.junit:
        options.junit.write_text(reports.junit(results, request), encoding="utf-8")
    if options.html:
        options.html.write_text(reports.page(results, request, places), encoding="utf-8")
    if failed:
        sys.exit(1)
    if not any(result.cells for result in results):
        raise InvalidValueError("nothing was checked, since every op was skipped")
