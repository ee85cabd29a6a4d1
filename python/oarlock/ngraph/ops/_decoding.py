"""The last steps of decoders."""

from __future__ import annotations

from oarlock._graph import moves
from oarlock._graph.arithmetic import where
from oarlock._graph.indexing import chosen_first
from oarlock._graph.tensor import Tensor
from oarlock.ngraph.impl._node import Data, Name, Node, make
from oarlock.ngraph.ops._arguments import check_dims, indices


def _none_so_far(flags: Tensor, exclusive: bool) -> Tensor:
    return indices(flags).map("cumsum", axis=0, exclusive=exclusive).equals(0)


def ctc_greedy_decoder(
    data: Data, sequence_mask: Data, merge_repeated: bool = True, name: Name = None
) -> Node:
    def lower(x: Tensor, mask: Tensor, merges: bool) -> Tensor:
        check_dims("the data", x, -1, -1, -1)
        check_dims("sequence_mask", mask, *x.dims[:2])
        best = x.map("arg_max", axis=2)
        is_kept = _none_so_far(mask.equals(0), exclusive=False) & (best < moves.size_of(x, 2) - 1)
        if merges:
            is_kept &= ~best.equals(moves.pad_axis(best, 0, 1, -1, value=-1))
        labels = moves.take_along(where(is_kept, best, -1), chosen_first(is_kept, 0), 0)
        return moves.cast(moves.regroup(moves.transpose(labels, [1, 0]), [1, 1, 0, 0]), x.dtype)

    return make("CTCGreedyDecoder", name, lower, data, sequence_mask, merges=merge_repeated)


def gather_tree(
    step_ids: Data, parent_idx: Data, max_seq_len: Data, end_token: Data, name: Name = None
) -> Node:
    def lower(ids: Tensor, parents: Tensor, lengths: Tensor, end: Tensor) -> Tensor:
        check_dims("step_ids", ids, -1, -1, -1)
        check_dims("parent_idx", parents, *ids.dims)
        check_dims("max_seq_len", lengths, ids.dims[1])
        is_live = moves.positions(ids, 0) < moves.along(indices(lengths), 1, 3)
        # Behind its end, each beam is its own parent.
        origins = where(is_live, indices(parents), moves.positions(ids, 2))
        paths, end = (
            ids.builder.call("gather_tree", indices(ids), origins),
            moves.scalar(indices(end)),
        )
        return moves.cast(
            where(is_live & _none_so_far(paths.equals(end), exclusive=True), paths, end), ids.dtype
        )

    return make("GatherTree", name, lower, step_ids, parent_idx, max_seq_len, end_token)
