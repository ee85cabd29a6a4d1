"""Builds Programs from arithmetic on tensors, for the front ends that are not fluid's layers.

Ranks and dtypes are fixed, and sizes are free. What depends on constants alone is computed at once.
"""
