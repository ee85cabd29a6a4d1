"""Layers that make values secret, or known."""

from oarlock.fluid._variable import Variable
from oarlock.mpc._variables import SecureLayer, compare


def share(input: Variable, party_id: int = 0, name: str | None = None) -> Variable:
    """Shares of the plain floats that one party feeds. The others feed anything of that shape."""
    return SecureLayer("share", name).call("share", {"X": input}, {"party": party_id})


def reveal(input: Variable, name: str | None = None) -> Variable:
    """All three parties learn it."""
    return SecureLayer("reveal", name).call("reveal", {"X": input})


def less_than(x: Variable, y: Variable | float, cond: Variable | None = None) -> Variable:
    """Tells all parties where x < y, for a public y."""
    return compare("less_than", x, y, cond)


def less_equal(x: Variable, y: Variable | float, cond: Variable | None = None) -> Variable:
    """Tells all parties where x <= y, for a public y."""
    return compare("less_equal", x, y, cond)


def greater_than(x: Variable, y: Variable | float, cond: Variable | None = None) -> Variable:
    """Tells all parties where x > y, for a public y."""
    return compare("greater_than", x, y, cond)


def greater_equal(x: Variable, y: Variable | float, cond: Variable | None = None) -> Variable:
    """Tells all parties where x >= y, for a public y."""
    return compare("greater_equal", x, y, cond)


def equal(x: Variable, y: Variable | float, cond: Variable | None = None) -> Variable:
    """Tells all parties where x == y, for a public y."""
    return compare("equal", x, y, cond)


def not_equal(x: Variable, y: Variable | float, cond: Variable | None = None) -> Variable:
    """Tells all parties where x != y, for a public y."""
    return compare("not_equal", x, y, cond)
