// Primitives that read or write by index, and those of SelectedRows.
#include "operators/declare.h"

namespace oarlock {
namespace {

constexpr DataTypes kIndex{DataType::kInt64};

OpDeclaration Indexed(std::string_view type, std::string_view doc, DataTypes dtypes) {
  return Op(type).Doc(doc).Input("X", dtypes).Input("Index", kIndex, kNoGrad).Output("Out");
}

int64_t SizeAttr(const OpContext& ctx, std::string_view name) {
  OARLOCK_CHECK(ctx.Int(name) >= 0, name, " must not be negative, but got ", ctx.Int(name));
  return ctx.Int(name);
}

// The shape of a result that has the size `attr` along the axis that Index addresses.
Shape Addressed(const OpContext& ctx, const Shape& from, std::string_view attr) {
  // No kernel runs for an empty output, so none would see the indices.
  OARLOCK_CHECK_AS(kIndex, ctx.Int(attr) != 0 || Numel(from) <= 0,
                   "an axis of size 0 has no index, but Index is ", ctx.Input("Index"));
  return WithSize(from, ctx.Int("axis"), SizeAttr(ctx, attr));
}

void InferMergeRows(ShapeContext& ctx) {
  TensorMeta out = ctx.Input("X");
  bool found_rows = false;
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const TensorMeta& part = ctx.Input("X", i);
    OARLOCK_CHECK_AS(kType, part.sparse(), "input X must be SelectedRows, but got ", part);
    if (part.shape[0] == 0) continue;
    if (!found_rows) out = part;
    found_rows = true;
    OARLOCK_CHECK(part.dtype == out.dtype && MayEqual(part.dense_shape(), out.dense_shape()),
                  "the inputs X must be alike, but got ", out, " and ", part);
  }
  out.shape[0] = kUnknown;
  out.lod = {};
  ctx.Set("Out", out);
}

}  // namespace

OARLOCK_REGISTER() {
  Indexed("prim.gather", "The slices of X along `axis` that the vector Index names.", kAnyType)
      .Attr("axis", 0)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        const int64_t count = ctx.InputOfRank("Index", 1, 1).shape[0];
        ctx.Set("Out", {x.dtype, WithSize(x.shape, ctx.Int("axis"), count)});
      })
      .Gradient([](Builder& b) {
        const int64_t axis = b.Int("axis");
        b.SetGrad("X", Call("prim.scatter_rows", {b.Grad("Out"), b.In("Index")},
                            {{"axis", axis}, {"height", AxisSplit(b.In("X").shape(), axis).size}}));
      });

  Indexed("prim.scatter_rows",
          "Zeros of `height` along `axis`, with X's slices added at the vector Index.", kNumbers)
      .RequiredAttr("height", AttrType::kInt)
      .Attr("axis", 0)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        ctx.ExpectShape("Index", {AxisSplit(x.shape, ctx.Int("axis")).size});
        ctx.Set("Out", {x.dtype, Addressed(ctx, x.shape, "height")});
      })
      .Gradient([](Builder& b) {
        b.SetGrad("X",
                  Call("prim.gather", {b.Grad("Out"), b.In("Index")}, {{"axis", b.Int("axis")}}));
      });

  Indexed("prim.select_rows", "SelectedRows of `height` rows, with X's rows at Index.", kAnyType)
      .RequiredAttr("height", AttrType::kInt)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.InputOfRank("X", 1, kMaxRank);
        ctx.ExpectShape("Index", {x.shape[0]});
        ctx.Set("Out", {x.dtype, x.shape, {}, VarKind::kSelectedRows, SizeAttr(ctx, "height")});
      });

  Op("prim.to_dense")
      .Doc("The tensor that SelectedRows stands for.")
      .Input("X", kReals, kSparse)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        OARLOCK_CHECK_AS(kType, x.sparse(), "input X must be SelectedRows, but got ", x);
        ctx.Set("Out", {x.dtype, x.dense_shape()});
      });

  Op("prim.merge_rows")
      .Doc("The sum of SelectedRows, with each row once and in order.")
      .Input("X", kFloats, kList | kSparse)
      .Output("Out")
      .DataDependentShape()
      .InferShape(InferMergeRows);

  Op("prim.row_mask")
      .Doc("For each row of SelectedRows' height, whether it is among the rows.")
      .Input("X", kAnyType, kSparse | kNoGrad)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        OARLOCK_CHECK_AS(kType, x.sparse(), "input X must be SelectedRows, but got ", x);
        ctx.Set("Out", {DataType::kBool, WithSize(Shape(x.rank(), 1), 0, x.height)});
      });

  Indexed("prim.take_along_axis", "As NumPy's, with Index like X on the other axes.", kAnyType)
      .RequiredAttr("axis", AttrType::kInt)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectShape("Index", WithSize(ctx.Input("X").shape, ctx.Int("axis"), kUnknown));
        ctx.Set("Out", {ctx.Input("X").dtype, ctx.Input("Index").shape});
      })
      .Gradient([](Builder& b) {
        const int64_t axis = b.Int("axis");
        b.SetGrad("X", Call("prim.add_along_axis", {b.Grad("Out"), b.In("Index")},
                            {{"axis", axis}, {"size", AxisSplit(b.In("X").shape(), axis).size}}));
      });

  Indexed("prim.add_along_axis", "Zeros of `size` along `axis`, with X added at Index.", kNumbers)
      .RequiredAttr("axis", AttrType::kInt)
      .RequiredAttr("size", AttrType::kInt)
      .InferShape([](ShapeContext& ctx) {
        const TensorMeta& x = ctx.Input("X");
        ctx.ExpectShape("Index", x.shape);
        ctx.Set("Out", {x.dtype, Addressed(ctx, x.shape, "size")});
      })
      .Gradient([](Builder& b) {
        b.SetGrad("X", Call("prim.take_along_axis", {b.Grad("Out"), b.In("Index")},
                            {{"axis", b.Int("axis")}}));
      });

  Op("prim.last_writer")
      .Doc("For each of `size` targets along `axis`, where Index last names it, or else -1.")
      .Input("Index", kIndex, kNoGrad)
      .Output("Out")
      .RequiredAttr("axis", AttrType::kInt)
      .RequiredAttr("size", AttrType::kInt)
      .InferShape([](ShapeContext& ctx) {
        ctx.Set("Out", {DataType::kInt64, Addressed(ctx, ctx.Input("Index").shape, "size")});
      });

  Op("prim.search_sorted")
      .Doc(
          "For each of Values, how many in that row of the ascending matrix X are below it, or "
          "with `right` not above it. NaN is the largest.")
      .Input("X", kReals, kNoGrad)
      .Input("Values", kReals, kNoGrad)
      .Output("Out")
      .Attr("right", false)
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Values", "X");
        ctx.ExpectShape("Values", {ctx.InputOfRank("X", 2, 2).shape[0], kUnknown});
        ctx.Set("Out", {DataType::kInt64, ctx.Input("Values").shape});
      });

  Op("prim.arg_top_k")
      .Doc("Where the k largest or smallest lie, in order. NaN is the largest; ties go by index.")
      .Input("X", kReals, kNoGrad)
      .Output("Out")
      .RequiredAttr("k", AttrType::kInt)
      .RequiredAttr("axis", AttrType::kInt)
      .Attr("largest", true)
      .InferShape([](ShapeContext& ctx) {
        const Shape& shape = ctx.Input("X").shape;
        const int64_t size = AxisSplit(shape, ctx.Int("axis")).size;
        OARLOCK_CHECK(size == kUnknown || ctx.Int("k") <= size, "k must be at most ", size,
                      ", but got ", ctx.Int("k"));
        ctx.Set("Out", {DataType::kInt64, WithSize(shape, ctx.Int("axis"), SizeAttr(ctx, "k"))});
      });
}

}  // namespace oarlock
