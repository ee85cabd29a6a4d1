"""What Paddle keeps beside fluid's core."""

from oarlock.fluid.contrib import mixed_precision

__all__ = ["mixed_precision"]
