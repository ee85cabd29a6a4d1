"""Functions that draw the cases of an op for `oarlock check`."""

import fnmatch
from collections.abc import Callable, Mapping
from typing import Any

from oarlock.errors import InvalidTypeError
from oarlock.testing._draw import Draw

Recipe = Callable[[Draw], Mapping[str, Any]]


class RecipeBook:
    """Recipes by op type or wildcard. The latest for an op holds."""

    def __init__(self) -> None:
        self._entries: list[tuple[str, Recipe]] = []

    def adding(self, *op_types: str) -> Callable[[Recipe], Recipe]:
        def add(function: Recipe) -> Recipe:
            self._entries.extend((op_type, function) for op_type in op_types)
            return function

        return add

    def find(self, op_type: str) -> Recipe | None:
        for pattern, function in reversed(self._entries):
            if fnmatch.fnmatchcase(op_type, pattern):
                return function
        return None


USER_RECIPES = RecipeBook()


def recipe(*op_types: str) -> Callable[[Recipe], Recipe]:
    """Has `oarlock check` draw cases of these ops, or wildcards, with the decorated function.

    It takes a Draw and returns inputs and attributes by name. None leaves one out; one that it
    does not name is drawn from the schema. The latest recipe for an op holds.
    """
    if not op_types or not all(isinstance(op_type, str) for op_type in op_types):
        raise InvalidTypeError(f"recipe takes op types such as 'my_op', but got {op_types!r}")
    return USER_RECIPES.adding(*op_types)
