"""How the benchmarks print what they measured."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median


def print_time(label: str, seconds: Sequence[float], decimals: int = 1) -> None:
    least, middle, most = (f"{pick(seconds) * 1e3:.{decimals}f}" for pick in (min, median, max))
    spread = f"  ({least} to {most})" if len(seconds) > 1 else ""
    print(f"  {label:50}{middle:>9} ms{spread}", flush=True)


def print_goal(label: str, value: float, most: float | None = None, least: float = 0) -> None:
    goal = f"at least {least:g}" if most is None else f"at most {most:g}"
    verdict = "met" if value >= least and (most is None or value <= most) else "MISSED"
    print(f"  {label:50}{value:9.2f}     goal: {goal}, {verdict}", flush=True)


def spread(seconds: Sequence[float]) -> str:
    """Half the range, as a share of the median."""
    return f"±{(max(seconds) - min(seconds)) / 2 / median(seconds):.0%}"
