"""Conversions that code written for nGraph imports."""

from oarlock.ngraph.utils import types

__all__ = ["types"]
