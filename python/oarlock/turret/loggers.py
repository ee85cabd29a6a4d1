"""Where a builder's and a runtime's messages go."""

from __future__ import annotations

import abc
import enum
import functools
import sys

from oarlock.turret._checks import Numbered, instance

__all__ = ["ConsoleLogger", "Logger", "Severity"]


@functools.total_ordering
class Severity(Numbered):
    INTERNAL_ERROR = enum.auto()
    ERROR = enum.auto()
    WARNING = enum.auto()
    INFO = enum.auto()

    def __lt__(self, other: object) -> bool:
        return int(self) < int(other) if isinstance(other, Severity) else NotImplemented


class Logger(abc.ABC):
    @abc.abstractmethod
    def log(self, severity: Severity, message: str) -> None: ...


class ConsoleLogger(Logger):
    def __init__(self, threshold: Severity = Severity.INFO) -> None:
        self.threshold = instance("ConsoleLogger: threshold", threshold, Severity)

    def log(self, severity: Severity, message: str) -> None:
        if severity <= self.threshold:
            sys.stderr.write(f"[{severity}] {message}\n")
