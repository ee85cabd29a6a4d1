"""Finds recipes, for ops whose shapes and attributes hang together too closely to be guessed."""

from typing import Any

from oarlock.testing._recipes import USER_RECIPES, Recipe, RecipeBook

Arguments = dict[str, Any]

_built_in = RecipeBook()
recipe = _built_in.adding


def recipe_for(op_type: str) -> Recipe | None:
    return USER_RECIPES.find(op_type) or _built_in.find(op_type)
