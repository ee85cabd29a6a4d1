// Ops that choose elements by index or by condition.
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

OpDeclaration ByIndex(std::string_view type, std::string_view doc, DataTypes dtypes = kAnyType,
                      std::string_view index = "Index") {
  return Op(type).Doc(doc).Input("X", dtypes).Input(index, kIntegers, kNoGrad).Output("Out");
}

// That of a single index or of a list, which may stand as a column.
Shape ListShape(const OpContext& ctx, std::string_view slot) {
  const TensorMeta& index = ctx.Input(slot);
  OARLOCK_CHECK(index.rank() < 2 || (index.rank() == 2 && MayEqual(index.shape[1], 1)), "input ",
                slot, " must be a vector or a column, but got ", index);
  return index.rank() == 2 ? Shape{index.shape[0]} : index.shape;
}

OpDeclaration Slices(std::string_view type, const char* attr) {
  return ByIndex(type, "The slices of X along an axis that Index names.")
      .Attr(attr, 0)
      .MovesData()
      .InferShape([attr](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        const Shape count = ListShape(ctx, "Index");
        const std::optional<int64_t> given = IntFrom(ctx, "Axis", attr);
        if (!given) return ctx.Set("Out", {x.dtype, Shape(x.rank() - 1 + count.size(), kUnknown)});
        const int64_t axis = NormalizeAxis(*given, x.rank(), attr);
        ctx.Set("Out", Rearranged(x, Spliced(x.shape, axis, 1, count), axis != 0));
      })
      .Decompose({"prim.gather"}, [attr](Builder& b) {
        const int64_t axis = NormalizeAxis(*IntFrom(b, "Axis", attr), b.Input("X").rank());
        b.Set("Out", Gather(b.In("X"), Reshape(b.In("Index"), ListShape(b, "Index")), axis));
      });
}

// The shape of the slices of X at the coordinates along Index's last axis.
Shape SlicesAtCoordinates(const ShapeContext& ctx) {
  const TensorMeta& x = ctx.Input("X");
  const TensorMeta& index = ctx.InputOfRank("Index", 1, kMaxRank);
  const int64_t depth = index.shape.back();
  OARLOCK_CHECK(depth != kUnknown, "the last size of Index must be known, but got ", index);
  OARLOCK_CHECK(depth <= x.rank(), "the last size of Index must be at most ", x.rank(),
                ", the rank of X, but got ", index);
  return Spliced(x.shape, 0, depth, Dims(index.shape, 0, index.rank() - 1));
}

// X with the axes that have coordinates as one.
Shape AsRows(const OpContext& ctx) {
  const Shape& shape = ctx.Input("X").shape;
  const int64_t depth = ctx.Input("Index").shape.back();
  return Spliced(shape, 0, depth, {Numel(shape, 0, depth)});
}

Value RowNumbers(const Builder& b) {
  const Value index = b.In("Index");
  const int64_t last = index.rank() - 1;
  const int64_t depth = index.shape()[last];
  const Shape shape = Dims(index.shape(), 0, last);
  if (depth == 1) return Reshape(index, shape);
  Value rows = Full(b, shape, DataType::kInt64, 0);
  for (int64_t axis = 0; axis < depth; ++axis) {
    const int64_t size = b.Input("X").shape[axis];
    rows = rows * Integer(b, size) + Checked(Reshape(SliceAxis(index, last, axis, 1), shape), size);
  }
  return rows;
}

int64_t AlongAxis(const OpContext& ctx) {
  return NormalizeAxis(ctx.Int("Axis"), ctx.Input("Input").rank(), "Axis");
}

// Index's shape, broadcast against Input's on the other axes.
Shape IndexShape(const OpContext& ctx) {
  const TensorMeta& input = ctx.Input("Input");
  const TensorMeta& index = ctx.Input("Index");
  OARLOCK_CHECK(index.rank() == input.rank(), "input Index must have the rank of Input, ", input,
                ", but got ", index);
  return BroadcastShapes(WithSize(input.shape, AlongAxis(ctx), 1), index.shape);
}

OpDeclaration Along(std::string_view type, std::string_view doc) {
  return Op(type)
      .Doc(doc)
      .Input("Input")
      .Input("Index", kIntegers, kNoGrad)
      .Output("Result")
      .RequiredAttr("Axis", AttrType::kInt);
}

void InferPut(ShapeContext& ctx) {
  const TensorMeta& input = ctx.Input("Input");
  const Shape shape = IndexShape(ctx);
  const std::string& how = ctx.Choice("Reduce", {"assign", "add", "mul", "multiply"});
  OARLOCK_CHECK_AS(kType, how == "assign" || kNumbers.Has(input.dtype), "Reduce ", how,
                   " needs numbers, but Input is ", input);
  ctx.ExpectSameType("Value", "Input");
  OARLOCK_CHECK(
      MayEqual(WithSize(shape, AlongAxis(ctx), kUnknown), input.shape) &&
          MayEqual(BroadcastShapes(ctx.Input("Value").shape, shape), shape),
      "input Value must broadcast to Index, and Index to Input on the other axes, but got ",
      ctx.Input("Value"), ", ", ctx.Input("Index"), " and ", input);
  ctx.Set("Result", input);
}

// Orders the values by index, and leaves the product of each run of one index at its end.
void MultiplyRuns(Value& values, Value& index, int64_t axis) {
  const int64_t count = index.shape()[axis];
  const Value order = ArgSort(index, axis, count, false);
  index = TakeAlong(index, order, axis);
  values = TakeAlong(values, order, axis);
  for (int64_t reach = 1; reach < count; reach *= 2) {
    const Value same_run = Equal(index, Shifted(index, axis, reach, -1));
    values = Where(same_run, values * Shifted(values, axis, reach, 1), values);
  }
}

void DecomposePut(Builder& b) {
  const Value input = b.In("Input");
  const int64_t axis = AlongAxis(b);
  const int64_t size = input.shape()[axis];
  Value index = Broadcast(Cast(b.In("Index"), DataType::kInt64), IndexShape(b));
  Value values = Broadcast(b.In("Value"), index.shape());
  if (b.String("Reduce") == "assign")
    return b.Set("Result", PutAlong(input, values, index, axis, size));
  if (b.String("Reduce") == "add") {
    return b.Set("Result", input + Call("prim.add_along_axis", {values, index},
                                        {{"axis", axis}, {"size", size}}));
  }
  MultiplyRuns(values, index, axis);
  b.Set("Result", PutAlong(input, TakeAlong(input, index, axis) * values, index, axis, size));
}

void DecomposeScatter(Builder& b) {
  const Value x = b.In("X");
  const int64_t rows = x.shape()[0];
  const Value ids = Flat(Cast(b.In("Ids"), DataType::kInt64));
  if (ids.shape()[0] == 0) return b.Set("Out", x);
  const Value updates = Reshape(b.In("Updates"), WithSize(x.shape(), 0, ids.shape()[0]));
  const Value writer = Call("prim.last_writer", {ids}, {{"axis", 0}, {"size", rows}});
  const Value written = b.Bool("overwrite") ? Gather(updates, Max(writer, Integer(b, 0)), 0)
                                            : ScatterAdd(updates, ids, 0, rows);
  b.Set("Out",
        Where(Reshape(Equal(writer, -1), WithSize(Shape(x.rank(), 1), 0, rows)), x, written));
}

void InferMultiplex(ShapeContext& ctx) {
  const TensorMeta& first = ctx.InputOfRank("X", 1, kMaxRank);
  ctx.ExpectSameType("X", "X");
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    OARLOCK_CHECK(MayEqual(ctx.Input("X", i).shape, first.shape),
                  "the inputs X must have one shape, but got ", first, " and ", ctx.Input("X", i));
  }
  const int64_t rows = Numel(ListShape(ctx, "Ids"));
  OARLOCK_CHECK(first.shape[0] == kUnknown || rows <= first.shape[0],
                "input Ids must have no more rows than X, ", first, ", but got ", ctx.Input("Ids"));
  ctx.Set("Out", {first.dtype, WithSize(first.shape, 0, rows)});
}

}  // namespace

OARLOCK_REGISTER() {
  Op("where")
      .Doc("X where Condition holds, else Y. All three broadcast.")
      .Input("X")
      .Input("Y")
      .Input("Condition", kBools, kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        ctx.ExpectSameType("Y", "X");
        const Shape shape = BroadcastShapes(BroadcastShapes(x.shape, ctx.Input("Y").shape),
                                            ctx.Input("Condition").shape);
        ctx.Set("Out", Rearranged(x, shape, MayEqual(shape, x.shape)));
      })
      .Decompose({"prim.where"},
                 [](Builder& b) { b.Set("Out", Where(b.In("Condition"), b.In("X"), b.In("Y"))); });

  Op("where_index")
      .Doc("The coordinates of each element that is not zero, as a row.")
      .Input("Condition", kAnyType, kNoGrad)
      .Output("Out")
      .MovesData()
      .DataDependentShape()
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("Out", {DataType::kInt64, {kUnknown, ctx.Input("Condition").rank()}});
      })
      .Decompose({}, [](Builder& b) {
        b.Set("Out", Call("where_index", {Cast(b.In("Condition"), DataType::kBool)}));
      });

  Slices("gather", "axis").Input("Axis", kIntegers, kSizes).Attr("overwrite", true);
  Slices("index_select", "dim");

  ByIndex("gather_nd", "The elements or slices of X at the coordinates along Index's last axis.")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("Out", {ctx.Input("X").dtype, SlicesAtCoordinates(ctx)});
      })
      .Decompose({"prim.gather"}, [](Builder& b) {
        b.Set("Out", Gather(Reshape(b.In("X"), AsRows(b)), RowNumbers(b), 0));
      });

  ByIndex("scatter_nd_add", "X with Updates added at the coordinates along Index's last axis.",
          kNumbers)
      .Input("Updates", kNumbers)
      .InferShape([](ShapeContext& ctx) {
        const Shape shape = SlicesAtCoordinates(ctx);
        ctx.ExpectSameType("Updates", "X");
        shape.empty() ? ctx.ExpectNumel("Updates", 1) : ctx.ExpectShape("Updates", shape);
        ctx.Set("Out", ctx.Input("X"));
      })
      .Decompose({"prim.scatter_rows"}, [](Builder& b) {
        const Shape shape = AsRows(b);
        const Value rows = Flat(RowNumbers(b));
        const Value updates = Reshape(b.In("Updates"), WithSize(shape, 0, rows.shape()[0]));
        b.Set("Out",
              b.In("X") + Reshape(ScatterAdd(updates, rows, 0, shape[0]), b.Input("X").shape));
      });

  ByIndex("scatter",
          "X with the rows at Ids replaced by Updates: by the last of several, or without "
          "`overwrite` by their sum.",
          kNumbers, "Ids")
      .Input("Updates", kNumbers)
      .Attr("overwrite", true)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        ctx.ExpectSameType("Updates", "X");
        ctx.ExpectShape("Updates", Spliced(x.shape, 0, 1, ListShape(ctx, "Ids")));
        ctx.Set("Out", x);
      })
      .Decompose({"prim.last_writer"}, DecomposeScatter);

  ByIndex("index_sample", "From each row of X, the elements that the same row of Index names.")
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 2, 2);
        ctx.ExpectShape("Index", {x.shape[0], kUnknown});
        ctx.Set("Out", x.WithShape(ctx.Input("Index").shape));
      })
      .Decompose({"prim.take_along_axis"},
                 [](Builder& b) { b.Set("Out", TakeAlong(b.In("X"), b.In("Index"), 1)); });

  Along("take_along_axis", "The elements at Index along Axis. The other axes broadcast.")
      .MovesData()
      .InferShape(
          [](ShapeContext& ctx) { ctx.Set("Result", {ctx.Input("Input").dtype, IndexShape(ctx)}); })
      .Decompose({"prim.take_along_axis"}, [](Builder& b) {
        const Shape shape = IndexShape(b);
        const int64_t axis = AlongAxis(b);
        const Value input =
            Broadcast(b.In("Input"), WithSize(shape, axis, b.Input("Input").shape[axis]));
        b.Set("Result", TakeAlong(input, Broadcast(b.In("Index"), shape), axis));
      });

  Along("put_along_axis", "Input with Value assigned, added or multiplied at Index along Axis.")
      .Input("Value")
      .Attr("Reduce", "assign")
      .InferShape(InferPut)
      .Decompose({"prim.last_writer"}, DecomposePut);

  Op("multiplex")
      .Doc("Row i is that of the input which Ids[i] names.")
      .Input("X", kAnyType, kList)
      .Input("Ids", kIntegers, kNoGrad)
      .Output("Out")
      .MovesData()
      .InferShape(InferMultiplex)
      .Decompose({"prim.gather"}, [](Builder& b) {
        const Value ids = Checked(Flat(b.In("Ids")), std::ssize(b.Ins("X")));
        const Value rows = ids * Integer(b, b.Input("X").shape[0]) + Counting(b, ids.shape()[0]);
        b.Set("Out", Gather(Concat(b.Ins("X"), 0), rows, 0));
      });
}

}  // namespace oarlock
