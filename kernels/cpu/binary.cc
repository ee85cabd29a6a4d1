// The binary primitives, and prim.where.
#include "kernels/functors/binary.h"
#include "framework/complex.h"
#include "kernels/cpu/strided.h"
#include "kernels/cpu/types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/binary.cc"
#include "kernels/cpu/for_each_target.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <const auto& kFunctor, class T>
void ScalarTile(const Tile& tile) {
  using Result = decltype(kFunctor(T{}, T{}));
  for (int64_t row = 0; row < tile.rows; ++row) {
    auto* out = tile.Row<Result>(0, row);
    const T* x = tile.Row<T>(1, row);
    const T* y = tile.Row<T>(2, row);
    // Else the compiler runs another loop in place, whose complex NaNs differ in sign.
    OARLOCK_INDEPENDENT
    for (int64_t i = 0; i < tile.count; ++i) {
      const T a = x[i * tile.steps[1]];
      const T b = y[i * tile.steps[2]];
      if constexpr (std::is_integral_v<T>) {
        OARLOCK_CHECK(!functors::DividesByZero(kFunctor, a, b), "cannot divide the integer ",
                      functors::Dividend(kFunctor, a), " by 0");
      }
      out[i] = kFunctor(a, b);
    }
  }
}

template <const auto& kFunctor, class T, int kStepX, int kStepY>
void VectorRows(const Tile& tile) {
  using Result = decltype(kFunctor(T{}, T{}));
  const int64_t count = tile.count;
  for (int64_t row = 0; row < tile.rows; ++row) {
    auto* out = tile.Row<Result>(0, row);
    const T* x = tile.Row<T>(1, row);
    const T* y = tile.Row<T>(2, row);
    const T first_x = *x;
    const T first_y = *y;
    OARLOCK_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      out[i] = kFunctor(kStepX == 0 ? first_x : x[i], kStepY == 0 ? first_y : y[i]);
    }
  }
}

template <const auto& kFunctor, class T>
void VectorTile(const Tile& tile) {
  if (tile.steps[1] == 1 && tile.steps[2] == 1) return VectorRows<kFunctor, T, 1, 1>(tile);
  if (tile.steps[1] == 1 && tile.steps[2] == 0) return VectorRows<kFunctor, T, 1, 0>(tile);
  if (tile.steps[1] == 0 && tile.steps[2] == 1) return VectorRows<kFunctor, T, 0, 1>(tile);
  ScalarTile<kFunctor, T>(tile);
}

template <const auto& kFunctor>
TileLoop VectorLoop(DataType dtype) {
  return dtype == DataType::kFloat32 ? &VectorTile<kFunctor, float> : &VectorTile<kFunctor, double>;
}

TileLoop FloatLoop(std::string_view wanted, DataType dtype) {
  static constexpr std::pair<std::string_view, TileLoop (*)(DataType)> kLoops[] = {
      {"prim.add", VectorLoop<functors::kAdd>},
      {"prim.sub", VectorLoop<functors::kSub>},
      {"prim.mul", VectorLoop<functors::kMul>},
      {"prim.div", VectorLoop<functors::kDiv>},
      {"prim.max", VectorLoop<functors::kMax>},
      {"prim.min", VectorLoop<functors::kMin>},
      {"prim.equal", VectorLoop<functors::kEqual>},
      {"prim.less", VectorLoop<functors::kLess>},
      {"prim.less_equal", VectorLoop<functors::kLessEqual>}};
  for (const auto& [type, loop] : kLoops) {
    if (type == wanted) return loop(dtype);
  }
  return nullptr;
}

template <class T, bool kIsVector, int kStepX, int kStepY>
void WhereRows(const Tile& tile) {
  const int64_t count = tile.count;
  const int64_t step_x = kIsVector ? kStepX : tile.steps[1];
  const int64_t step_y = kIsVector ? kStepY : tile.steps[2];
  const int64_t step = kIsVector ? 1 : tile.steps[3];
  for (int64_t row = 0; row < tile.rows; ++row) {
    T* out = tile.Row<T>(0, row);
    const T* x = tile.Row<T>(1, row);
    const T* y = tile.Row<T>(2, row);
    const auto* condition = tile.Row<uint8_t>(3, row);
    OARLOCK_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) {
      const T chosen = x[i * step_x];
      const T other = y[i * step_y];
      out[i] = condition[i * step] != 0 ? chosen : other;
    }
  }
}

template <class T>
void WhereTile(const Tile& tile) {
  if constexpr (sizeof(T) == sizeof(float)) {
    const auto steps_are = [&](int x, int y) {
      return tile.steps[1] == x && tile.steps[2] == y && tile.steps[3] == 1;
    };
    if (steps_are(1, 1)) return WhereRows<T, true, 1, 1>(tile);
    if (steps_are(1, 0)) return WhereRows<T, true, 1, 0>(tile);
    if (steps_are(0, 1)) return WhereRows<T, true, 0, 1>(tile);
  }
  WhereRows<T, false, 0, 0>(tile);
}

TileLoop LoopOf(std::string_view type, DataType dtype) {
  if (type == "prim.where") return VisitSize(dtype, OARLOCK_FOR_TYPE(WhereTile));
  return FloatTypes::kSet.Has(dtype) ? FloatLoop(type, dtype) : nullptr;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {
namespace {

HWY_EXPORT(LoopOf);

Kernel PrepareVector(PrepareContext& ctx) {
  return PrepareElementwise(
      ctx, ctx.Has("Condition") ? Strings{"X", "Y", "Condition"} : Strings{"X", "Y"},
      VectorTileLoop(ctx.def().type, ctx.Input("X").dtype));
}

using UnorderedTypes = Types<int32_t, int64_t, uint64_t, Complex64, Complex128>;

template <const auto& kFunctor, class ScalarTypes>
void RegisterScalar(std::string_view type) {
  RegisterKernel(type, kCpu, ScalarTypes::kSet, "loop", [](PrepareContext& ctx) {
    const TileLoop loop = ScalarTypes::Visit(ctx.Input("X").dtype, []<class T>(T) {
      return &HWY_STATIC_DISPATCH(ScalarTile)<kFunctor, T>;
    });
    return PrepareElementwise(ctx, {"X", "Y"}, loop);
  });
}

template <const auto& kFunctor, class ScalarTypes>
void RegisterBoth(std::string_view type) {
  RegisterKernel(type, kCpu, FloatTypes::kSet, "vector", PrepareVector);
  RegisterScalar<kFunctor, ScalarTypes>(type);
}

}  // namespace

TileLoop VectorTileLoop(std::string_view type, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(LoopOf)(type, dtype);
}

OARLOCK_REGISTER() {
  RegisterBoth<functors::kAdd, UnorderedTypes>("prim.add");
  RegisterBoth<functors::kSub, UnorderedTypes>("prim.sub");
  RegisterBoth<functors::kMul, UnorderedTypes>("prim.mul");
  RegisterBoth<functors::kDiv, UnorderedTypes>("prim.div");
  RegisterBoth<functors::kEqual, UnorderedTypes>("prim.equal");
  RegisterBoth<functors::kMax, IntegerTypes>("prim.max");
  RegisterBoth<functors::kMin, IntegerTypes>("prim.min");
  RegisterBoth<functors::kLess, IntegerTypes>("prim.less");
  RegisterBoth<functors::kLessEqual, IntegerTypes>("prim.less_equal");
  RegisterScalar<functors::kFloorDiv, RealTypes>("prim.floordiv");
  RegisterScalar<functors::kMod, RealTypes>("prim.mod");
  RegisterScalar<functors::kPow, RealTypes>("prim.pow");
  RegisterScalar<functors::kAtan2, FloatTypes>("prim.atan2");
  RegisterScalar<functors::kBitwiseAnd, IntegerTypes>("prim.bitwise_and");
  RegisterScalar<functors::kBitwiseOr, IntegerTypes>("prim.bitwise_or");
  RegisterScalar<functors::kBitwiseXor, IntegerTypes>("prim.bitwise_xor");
  RegisterKernel("prim.where", kCpu, kAnyType, "vector", PrepareVector);
}

}  // namespace oarlock::cpu
#endif
