"""The workings of `oarlock check` and `oarlock bench`. docs/check.md is their manual."""

from oarlock._check import box_recipes as box_recipes
from oarlock._check import collective_recipes as collective_recipes
from oarlock._check import detection_recipes as detection_recipes
from oarlock._check import free_size_recipes as free_size_recipes
from oarlock._check import indexing_recipes as indexing_recipes
from oarlock._check import matrix_recipes as matrix_recipes
from oarlock._check import numeric_recipes as numeric_recipes
from oarlock._check import region_recipes as region_recipes
from oarlock._check import sequence_recipes as sequence_recipes
from oarlock._check import window_recipes as window_recipes
