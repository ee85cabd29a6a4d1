"""Data-parallel training on MPI. docs/distributed.md is the manual."""

from oarlock.distributed._checkpoints import load_checkpoint, save_checkpoint
from oarlock.distributed._optimizer import DistributedOptimizer, distributed_optimizer
from oarlock.distributed._reader import ShardedReader, own_part
from oarlock.distributed._values import (
    all_gather,
    all_reduce,
    barrier,
    broadcast,
    mean,
    on_first_rank,
    reduced,
)
from oarlock.distributed._world import init, local_rank, rank, world_size

__all__ = [
    "DistributedOptimizer",
    "ShardedReader",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "distributed_optimizer",
    "init",
    "load_checkpoint",
    "local_rank",
    "mean",
    "on_first_rank",
    "own_part",
    "rank",
    "reduced",
    "save_checkpoint",
    "world_size",
]
