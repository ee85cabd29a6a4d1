"""Recipes for the ops among ranks, of which `oarlock check` is a world of one."""

from oarlock._check.recipes import Arguments, recipe
from oarlock.testing._draw import Draw

_KINDS = ("sum", "max", "min", "broadcast", "gather", "scatter_sum", "exchange")


@recipe("c_allgather", "c_scatter")
def _one_rank(draw: Draw) -> Arguments:
    return {"nranks": 1}


@recipe("prim.collective")
def _kind(draw: Draw) -> Arguments:
    return {"kind": draw.choice(_KINDS)}
