// Ops that let a loop step through sequences of unequal lengths. A rank table has a row (index,
// length) for each sequence, the longest first, so those that reach a step come first in it.
#include <algorithm>

#include "operators/arrays.h"
#include "operators/sequences.h"

namespace oarlock {
namespace {

// An item of a tensor is a sequence at some depth of its LoD, or below the last level a row.
int64_t ItemCount(const Tensor& tensor, size_t depth) {
  const LoD& lod = tensor.lod();
  OARLOCK_CHECK(tensor.rank() > 0 && (lod.empty() || lod.back().back() == tensor.shape()[0]),
                "input X must have rows that its LoD adds up to, but got ", MetaOf(tensor));
  return depth < lod.size() ? std::ssize(lod[depth]) - 1 : tensor.shape()[0];
}

// The rows that make up one result, each as (source, row), and its LoD as lengths.
struct Selection {
  explicit Selection(size_t levels) : lengths(levels) {}

  void Add(const TensorArray& sources, size_t source, size_t depth, int64_t item) {
    const LoD& lod = sources[source].lod();
    int64_t end = item + 1;
    for (size_t level = depth; level < lod.size(); ++level) {
      for (int64_t i = item; i < end; ++i)
        lengths[lengths.size() - lod.size() + level].push_back(lod[level][i + 1] - lod[level][i]);
      item = lod[level][item];
      end = lod[level][end];
    }
    for (int64_t row = item; row < end; ++row) rows.emplace_back(source, row);
  }

  std::vector<std::pair<size_t, int64_t>> rows;
  std::vector<Ints> lengths;
};

struct RankTable {
  explicit RankTable(const ControlContext& ctx) {
    const Tensor& table = ctx.Initialized("RankTable").tensor();
    OARLOCK_CHECK(table.dtype() == kInt64 && MayEqual(table.shape(), Shape{kUnknown, 2}),
                  "input RankTable must come from lod_rank_table, but got ", MetaOf(table));
    const Ints numbers = table.ToInts();
    for (size_t i = 0; i < numbers.size(); i += 2) {
      indices.push_back(numbers[i]);
      lengths.push_back(numbers[i + 1]);
    }
    OARLOCK_CHECK(std::ranges::is_sorted(lengths, std::greater{}) && Reaching(-1) == size(),
                  "input RankTable must have falling lengths, but got ", lengths);
    Ints sorted = indices;
    std::ranges::sort(sorted);
    OARLOCK_CHECK(sorted == Iota(0, size()), "input RankTable must name each sequence once");
  }

  int64_t size() const { return std::ssize(indices); }
  int64_t Reaching(int64_t step) const {
    return std::ranges::count_if(lengths, [=](int64_t length) { return length > step; });
  }

  Ints indices;
  Ints lengths;
};

using Selections = std::vector<Selection>;
using Selector = Selections (*)(const ControlContext&, const TensorArray&);

void ExpectItems(const Tensor& x, int64_t count) {
  OARLOCK_CHECK(ItemCount(x, 0) == count, "input X must have ", count,
                " sequences or rows, as RankTable says, but has ", ItemCount(x, 0));
}

Selections BySteps(const ControlContext& ctx, const TensorArray& x) {
  const RankTable table(ctx);
  const LoD& lod = x[0].lod();
  OARLOCK_CHECK(!lod.empty(), "input X must have a LoD, but got ", MetaOf(x[0]), " without one");
  ExpectItems(x[0], table.size());
  Selections steps(1, Selection(lod.size() - 1));
  for (int64_t rank = 0; rank < table.size(); ++rank) {
    const int64_t first = lod[0][table.indices[rank]];
    const int64_t length = lod[0][table.indices[rank] + 1] - first;
    OARLOCK_CHECK(length == table.lengths[rank], "sequence ", table.indices[rank],
                  " of X must have ", table.lengths[rank], " steps, as RankTable says, but has ",
                  length);
    if (length > std::ssize(steps)) steps.resize(length, Selection(lod.size() - 1));
    for (int64_t t = 0; t < length; ++t) steps[t].Add(x, 0, 1, first + t);
  }
  return steps;
}

Selections BySequences(const ControlContext& ctx, const TensorArray& steps) {
  const RankTable table(ctx);
  const int64_t longest = table.size() == 0 ? 0 : table.lengths[0];
  OARLOCK_CHECK(!steps.empty() && std::ssize(steps) >= longest, "the array X must have ",
                std::max<int64_t>(longest, 1), " steps, but has ", steps.size());
  for (int64_t t = 0; t < longest; ++t) {
    OARLOCK_CHECK(steps[t].lod().size() == steps[0].lod().size() && steps[t].rank() > 0 &&
                      steps[t].dtype() == steps[0].dtype() &&
                      MayEqual(steps[t].shape(), WithSize(steps[0].shape(), 0, kUnknown)),
                  "the steps of X must be alike, but got ", MetaOf(steps[0]), " and ",
                  MetaOf(steps[t]));
    ExpectItems(steps[t], table.Reaching(t));
  }
  Ints ranks(table.size());
  for (int64_t rank = 0; rank < table.size(); ++rank) ranks[table.indices[rank]] = rank;
  Selection all(steps[0].lod().size() + 1);
  for (const int64_t rank : ranks) {
    all.lengths[0].push_back(table.lengths[rank]);
    for (int64_t t = 0; t < table.lengths[rank]; ++t) all.Add(steps, t, 0, rank);
  }
  return {all};
}

Selections Items(const TensorArray& x, const Ints& items) {
  Selection chosen(x[0].lod().size());
  for (const int64_t item : items) chosen.Add(x, 0, 0, item);
  return {chosen};
}

Selections ByRank(const ControlContext& ctx, const TensorArray& x) {
  const RankTable table(ctx);
  ExpectItems(x[0], table.size());
  return Items(x, table.indices);
}

Selections StillRunning(const ControlContext& ctx, const TensorArray& x) {
  const int64_t count = RankTable(ctx).Reaching(static_cast<int64_t>(IndexIn(ctx, "I")));
  if (ItemCount(x[0], 0) < count) ExpectItems(x[0], count);
  return Items(x, Iota(0, count));
}

// A tensor counts as an array of one.
TensorArray OnHost(const Variable& value) {
  TensorArray all =
      value.kind() == VarKind::kTensorArray ? value.array() : TensorArray{value.tensor()};
  for (Tensor& tensor : all) {
    if (tensor.initialized()) tensor = tensor.On(nullptr);
  }
  return all;
}

size_t RowBytes(const Tensor& tensor) {
  return ByteSize(tensor.dtype(), Dims(tensor.shape(), 1, tensor.rank()));
}

void Forward(ControlContext& ctx, Selector select, bool gives_array) {
  const TensorArray sources = OnHost(ctx.Initialized("X"));
  OARLOCK_CHECK_AS(kType,
                   (ctx.In("X", 0).kind() == VarKind::kTensorArray) == (select == BySequences),
                   "input X must ", select == BySequences ? "" : "not ", "be an array");
  TensorArray results;
  for (const Selection& selection : select(ctx, sources)) {
    const size_t bytes = RowBytes(sources[0]);
    Tensor& result = results.emplace_back(
        sources[0].dtype(), WithSize(sources[0].shape(), 0, std::ssize(selection.rows)));
    std::byte* next = result.mutable_raw();
    for (const auto& [source, row] : selection.rows)
      next = std::copy_n(sources[source].raw() + row * bytes, bytes, next);
    result.set_lod(LoDFromLengths(selection.lengths));
  }
  ctx.Set("Out", 0, gives_array ? Variable(results) : Variable(results[0]));
}

// No row is selected twice, so each gradient is copied back and none is added.
void Backward(ControlContext& ctx, Selector select) {
  const Variable& x = ctx.Initialized("X");
  const TensorArray sources = OnHost(x);
  const TensorArray arrived = OnHost(ctx.Initialized("Out@GRAD"));
  TensorArray gradients;
  for (const Tensor& source : sources)
    gradients.push_back(source.initialized() ? ZerosLike(source).tensor() : Tensor{});
  const Selections selections = select(ctx, sources);
  for (size_t i = 0; i < selections.size(); ++i) {
    if (!HasElement(arrived, i)) continue;
    const size_t bytes = RowBytes(sources[0]);
    OARLOCK_CHECK(arrived[i].dtype() == sources[0].dtype() &&
                      arrived[i].bytes() == selections[i].rows.size() * bytes,
                  "input Out@GRAD must be like the output, but got ", MetaOf(arrived[i]));
    const std::byte* next = arrived[i].raw();
    for (const auto& [source, row] : selections[i].rows) {
      std::copy_n(next, bytes, gradients[source].mutable_raw() + row * bytes);
      next += bytes;
    }
  }
  ctx.Set("X@GRAD", 0,
          x.kind() == VarKind::kTensorArray ? Variable(gradients) : Variable(gradients[0]));
}

// kMoreLevels is how many levels of LoD the result has more than X: -1 for an array of steps.
template <Selector kSelect, int kMoreLevels>
void Rearranger(const std::string& type, std::string_view doc) {
  const auto declare = [](OpDeclaration op) {
    op.Input("X", kAnyType, kAnyKind).Input("RankTable", kAnyType, kNoGrad);
    return kSelect == StillRunning ? op.Input("I", kIntegers, kNoGrad) : op;
  };
  declare(Op(type).Doc(doc))
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        const auto levels = std::max<int64_t>(std::ssize(x.lod.sequences) + kMoreLevels, 0);
        ctx.Set("Out", {x.dtype,
                        WithSize(x.shape, 0, kUnknown),
                        {Ints(levels, kUnknown)},
                        kMoreLevels < 0 ? VarKind::kTensorArray : VarKind::kTensor});
      })
      .Control([](ControlContext& ctx) { Forward(ctx, kSelect, kMoreLevels < 0); });
  declare(Op(type + "_grad").Doc(Join({"The gradient of ", type, "."})))
      .Input("Out@GRAD", kAnyType, kAnyKind)
      .Output("X@GRAD")
      .Control([](ControlContext& ctx) { Backward(ctx, kSelect); });
}

}  // namespace

OARLOCK_REGISTER() {
  Op("lod_rank_table")
      .Doc("A row (index, length) for each sequence at that level of X, the longest first.")
      .Input("X", kAnyType, kNoGrad)
      .Output("Out")
      .Attr("level", 0)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const Ints counts = ResizedLoD(ctx, "X").sequences;
        const int64_t level = NormalizeAxis(ctx.Int("level"), std::ssize(counts), "level");
        ctx.Set("Out", {kInt64, {counts[level], 2}});
      })
      .Decompose({"prim.lod_offsets", "prim.arg_top_k"}, [](Builder& b) {
        const Value offsets = LoDOffsets(b.In("X"), b.Int("level"));
        const int64_t count = offsets.shape()[0] - 1;
        const Value lengths = SliceAxis(offsets, 0, 1, count) - SliceAxis(offsets, 0, 0, count);
        const Value order = Leading(ArgSort(lengths, 0, count, true), 2);
        b.Set("Out", Concat({order, Gather(lengths, order, 0)}, 1));
      });

  Op("max_sequence_len")
      .Doc("The first length in a rank table, or 0 if it has none.")
      .Input("RankTable", {kInt64}, kNoGrad)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape("RankTable", {kUnknown, 2});
        ctx.Set("Out", {kInt64, {1}});
      })
      .Decompose({"prim.slice"}, [](Builder& b) {
        const Value table = Flat(b.In("RankTable"));
        b.Set("Out", table.shape()[0] == 0 ? Full(b, {1}, kInt64, 0) : SliceAxis(table, 0, 1, 1));
      });

  Rearranger<BySteps, -1>("lod_tensor_to_array",
                          "Element t holds step t of each outermost sequence that has one, by "
                          "rank. There is at least one.");
  Rearranger<BySequences, 1>("array_to_lod_tensor", "The reverse of lod_tensor_to_array.");
  Rearranger<ByRank, 0>(
      "reorder_lod_tensor_by_rank",
      "The sequences of X, or without a LoD its rows, in the order of the table.");
  Rearranger<StillRunning, 0>("shrink_rnn_memory",
                              "The first sequences or rows of X: as many as have a step I.");
}

}  // namespace oarlock
