"""How the benchmarks print what they measured."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median


def print_time(label: str, seconds: Sequence[float]) -> None:
    spread = f"  ({min(seconds) * 1e3:.1f} to {max(seconds) * 1e3:.1f})" if len(seconds) > 1 else ""
    print(f"  {label:44}{median(seconds) * 1e3:9.1f} ms{spread}", flush=True)


def print_goal(label: str, value: float, most: float) -> None:
    verdict = "met" if value <= most else "MISSED"
    print(f"  {label:44}{value:9.2f}     goal: at most {most:g}, {verdict}", flush=True)
