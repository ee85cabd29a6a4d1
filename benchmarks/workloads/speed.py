"""The table of the five workloads, and its goals."""

from __future__ import annotations

import argparse
from statistics import geometric_mean

from benchmarks import instructions
from benchmarks.figures import print_goal, spread
from benchmarks.workloads import chart
from benchmarks.workloads.race import BFLOAT16, EAGER, OURS, Result, race
from benchmarks.workloads.shared import WORKLOADS, operations

_Results = dict[str, Result]


def _print_rows(name: str, results: _Results, peak: float) -> None:
    for label, result in results.items():
        share = operations(WORKLOADS[name]) / result.seconds / peak
        print(
            f"  {name:9}{label:21}{result.side.variant:14}{result.seconds * 1e3:9.2f}"
            f"{spread(result.rounds):>7}{result.seconds / results[OURS.label].seconds:11.2f}"
            f"{share:9.0%}{result.peak_bytes / 2**20:6.0f}",
            flush=True,
        )


def _over_fastest_peer(results: _Results) -> float:
    peers = (r.seconds for r in results.values() if r.side.framework != OURS.framework)
    return min(peers) / results[OURS.label].seconds


def _print_goals(table: dict[str, _Results]) -> None:
    over_eager = geometric_mean(r[EAGER].seconds / r[OURS.label].seconds for r in table.values())
    label = f"Times as fast as eager, geometric mean of {len(table)}"
    print_goal(label, over_eager, least=1.5 if instructions.our_target() else 2)
    over_fastest = [_over_fastest_peer(results) for results in table.values()]
    print_goal("… as each one's fastest peer", geometric_mean(over_fastest), least=1.3)
    print_goal("… at the least", min(over_fastest), least=1.1)
    for name in sorted(table.keys() & {"resnet", "encoder"}):
        ours, narrow = table[name][OURS.label], table[name].get(BFLOAT16.label)
        share = ours.peak_bytes / table[name][EAGER].peak_bytes
        print_goal(f"{name}: peak memory / eager's", share, most=0.7)
        if narrow:
            print_goal(f"{name}: bfloat16, times as fast", ours.seconds / narrow.seconds, least=1.4)


def report(options: argparse.Namespace) -> None:
    peak = instructions.peak_rate(options.threads)
    print(f"A training step; median of {options.rounds} rounds. Peak: {peak / 1e9:.0f} GFLOP/s")
    print(f"  {'':44}{'ms':>9}{'spread':>7}{'/ oarlock':>11}{'of peak':>9}{'MiB':>6}")
    table = {}
    for name in options.workloads or WORKLOADS:
        table[name] = race(WORKLOADS[name], options.threads, options.rounds)
        _print_rows(name, table[name], peak)
    _print_goals(table)
    speeds = {
        name: {
            k: results[EAGER].seconds / r.seconds for k, r in results.items() if r.side != BFLOAT16
        }
        for name, results in table.items()
    }
    options.chart.write_text(chart.draw(speeds))
    print(f"  The chart is in {options.chart}")
