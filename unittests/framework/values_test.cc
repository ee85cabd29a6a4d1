// Shapes, LoD, tensors and their storage, variables and scopes.
#include "framework/storage.h"
#include "unittests/support.h"

namespace oarlock {
namespace {

TEST(DataTypes, RoundTripByNameAndCode) {
  ASSERT_EQ(kAnyType.List().size(), 15U);
  for (const DataType dtype : kAnyType.List()) {
    EXPECT_EQ(DataTypeFromName(ToString(dtype)), dtype);
    EXPECT_EQ(DataTypeFromCode(static_cast<int64_t>(dtype)), dtype);
  }
  EXPECT_EQ(SizeOf(DataType::kBFloat16), 2U);
  EXPECT_EQ(SizeOf(DataType::kComplex128), 16U);
  EXPECT_ERROR(DataTypeFromCode(256 + 5), kValue, "261");
}

TEST(Shapes, CountIn64BitsAndPassUnknownSizesOn) {
  EXPECT_EQ(Numel(Shape{}), 1);
  EXPECT_EQ(Numel(Shape{1 << 20, 1 << 20}), int64_t{1} << 40);
  EXPECT_EQ(Numel(Shape{kUnknown, 3}), kUnknown);
  EXPECT_EQ(Numel(Shape{kUnknown, 0}), 0);
  EXPECT_TRUE(MayEqual(Shape{kUnknown, 3}, Shape{5, 3}));
  EXPECT_FALSE(MayEqual(Shape{kUnknown}, Shape{5, 3}));
  EXPECT_ERROR(Numel(Shape{INT64_MAX, 2}), kValue, "64 bits");
  EXPECT_ERROR(AddSizes(INT64_MAX, 1), kValue, "64 bits");
  EXPECT_ERROR(ByteSize(DataType::kFloat64, {int64_t{1} << 61}), kValue, "64 bits");
  EXPECT_ERROR(ByteSize(DataType::kBool, Shape(kMaxRank + 1, 1)), kValue, "rank", "33");
}

TEST(Shapes, SplitAroundAnAxis) {
  const AxisSplit split({2, 3, 4, 5}, -2);
  EXPECT_EQ((Ints{split.outer, split.size, split.inner}), (Ints{6, 4, 5}));
  EXPECT_EQ(AxisSplit({}, -1).size, 1);
  EXPECT_ERROR(NormalizeAxis(3, 3, "dim"), kValue, "dim must be in [-3, 3), but got 3");
}

TEST(MemoryOrders, DifferOnlyWhereElementsMove) {
  EXPECT_EQ(Strides({2, 3, 4, 5}), (Ints{60, 20, 5, 1}));
  EXPECT_EQ(Strides({2, 3, 4, 5}, ChannelsLast(4)), (Ints{60, 1, 15, 3}));
  EXPECT_FALSE(SameMemoryOrder({2, 3, 4, 5}, ChannelsLast(4), {}));
  for (const Shape& shape : {Shape{2, 1, 4, 5}, Shape{2, 3, 1, 1}, Shape{0, 3, 4, 5}}) {
    EXPECT_TRUE(SameMemoryOrder(shape, ChannelsLast(4), {})) << ToString(shape);
  }
}

TEST(LoD, ConvertsBetweenLengthsAndOffsets) {
  const std::vector<Ints> lengths{{2, 1}, {3, 0, 2}};
  EXPECT_EQ(LoDFromLengths(lengths), (LoD{{0, 2, 3}, {0, 3, 3, 5}}));
  EXPECT_EQ(LengthsFromLoD(LoDFromLengths(lengths)), lengths);
  EXPECT_ERROR(LoDFromLengths({{2, -1}}), kValue, "[2, -1]");
  EXPECT_ERROR(CheckLoD({{1, 2}}), kValue, "start at 0");
  EXPECT_ERROR(CheckLoD({{0, 2, 1}}), kValue, "never fall");
  EXPECT_ERROR(CheckLoD({{0, 3}, {0, 1, 2}}), kValue, "covers 3", "has 2");
}

TEST(Tensors, MayHaveRankZeroOrSizeZero) {
  EXPECT_EQ(Tensor(DataType::kFloat64, {}).bytes(), 8U);
  const Tensor empty(DataType::kInt32, {3, 0});
  EXPECT_TRUE(empty.initialized());
  EXPECT_EQ(empty.Clone().shape(), (Shape{3, 0}));
  EXPECT_ERROR(Tensor().raw(), kState, "not initialized");
  EXPECT_ERROR(Tensor(DataType::kInt32, {-1}), kValue, "[-1]");
  EXPECT_ERROR(empty.data<float>(), kType, "float32", "int32");
}

TEST(Tensors, ShareMemoryUnlessCloned) {
  Tensor tensor = MakeVector({1, 2, 3});
  tensor.set_lod({{0, 2}, {0, 1, 3}});
  const Tensor clone = tensor.Clone();
  Tensor shared = tensor;
  shared.mutable_data<float>()[0] = 9;
  shared.ShareLoD(tensor, 1);
  EXPECT_EQ(Elements(tensor), (Floats32{9, 2, 3}));
  EXPECT_EQ(Elements(clone), (Floats32{1, 2, 3}));
  EXPECT_EQ(clone.lod(), tensor.lod());
  EXPECT_EQ(shared.lod(), (LoD{{0, 2}}));
}

TEST(Tensors, AreAssignedInPlaceOnlyWhileExported) {
  Tensor tensor = MakeVector({1, 2});
  const Tensor before = tensor;
  tensor.Assign(MakeVector({3, 4}));
  EXPECT_EQ(Elements(before), (Floats32{1, 2}));

  const auto exported = Storage::Export(tensor.storage());
  const auto* outside = static_cast<const float*>(exported.get());
  tensor.Assign(MakeVector({5, 6}));
  EXPECT_EQ(outside[1], 6);
  tensor.Assign(MakeVector({7, 8, 9}));
  EXPECT_EQ(outside[1], 6);
  EXPECT_EQ(Elements(tensor), (Floats32{7, 8, 9}));
}

class DerivedBuffers : public testing::Test {
 protected:
  float Doubled(const std::string& key = "doubled") {
    const auto buffer = tensor.storage()->Derived(key, sizeof(float), [&](void* out) {
      ++fills;
      *static_cast<float*>(out) = 2 * *tensor.data<float>();
    });
    return *reinterpret_cast<const float*>(buffer->data());
  }

  Tensor tensor = MakeVector({1});
  int fills = 0;
};

TEST_F(DerivedBuffers, AreCachedByKeyUntilAWrite) {
  for (const char* key : {"a", "b", "a", "b"}) EXPECT_EQ(Doubled(key), 2);
  EXPECT_EQ(fills, 2);
  *tensor.mutable_data<float>() = 5;
  EXPECT_EQ(Doubled("a"), 10);
  EXPECT_EQ(Doubled("b"), 10);
}

TEST_F(DerivedBuffers, StandInForSealedDataUntilThatIsRead) {
  int unpacked = 0;
  const auto negate = [](const void* from, void* to) {
    *static_cast<float*>(to) = -*static_cast<const float*>(from);
  };
  const auto negated = [&](const std::string& key) {
    const auto pack = [&](const void* from, void* to, bool /*may_discard*/) { negate(from, to); };
    const auto buffer =
        tensor.storage()->Rearranged(key, sizeof(float), pack, [&](const void* from, void* to) {
          ++unpacked;
          negate(from, to);
        });
    return *reinterpret_cast<const float*>(buffer->data());
  };
  EXPECT_EQ(negated("open"), -1);
  EXPECT_EQ(*tensor.data<float>(), 1);
  tensor.storage()->Seal();
  for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(negated("sealed"), -1);
  EXPECT_EQ(unpacked, 0);
  for (int turn = 0; turn < 2; ++turn) EXPECT_EQ(*tensor.data<float>(), 1);
  EXPECT_EQ(unpacked, 1);
  *tensor.mutable_data<float>() = 5;
  EXPECT_EQ(negated("sealed"), -5);
}

TEST(PackedStorage, MayBeDiscardedOnlyIfSealedAndLarge) {
  const auto may_discard = [](size_t bytes, bool is_sealed) {
    Storage storage(bytes);
    if (is_sealed) storage.Seal();
    bool allowed = false;
    storage.Rearranged("key", 1, [&](const void*, void*, bool may) { allowed = may; }, {});
    return allowed;
  };
  EXPECT_TRUE(may_discard(size_t{64} << 20, true));
  EXPECT_FALSE(may_discard(size_t{64} << 20, false));
  EXPECT_FALSE(may_discard(size_t{1} << 20, true));
}

TEST_F(DerivedBuffers, AreFew) {
  for (int key = 0; key < 100; ++key) Doubled(std::to_string(key));
  Doubled("0");
  EXPECT_EQ(fills, 101);
}

TEST_F(DerivedBuffers, SeeWritesThroughAnExportUpToItsEnd) {
  EXPECT_EQ(Doubled(), 2);
  auto exported = Storage::Export(tensor.storage());
  *static_cast<float*>(exported.get()) = 2;
  EXPECT_EQ(Doubled(), 4);
  *static_cast<float*>(exported.get()) = 3;
  exported.reset();
  EXPECT_EQ(Doubled(), 6);
  EXPECT_EQ(Doubled(), 6);
  EXPECT_EQ(fills, 3);
}

TEST_F(DerivedBuffers, SeeWritesToForeignMemory) {
  float foreign = 1;
  int releases = 0;
  tensor = Tensor(DataType::kFloat32, {1},
                  std::make_shared<Storage>(&foreign, sizeof(foreign), [&] { ++releases; }), 0);
  EXPECT_EQ(Doubled(), 2);
  foreign = 4;
  EXPECT_EQ(Doubled(), 8);

  auto exported = Storage::Export(tensor.storage());
  tensor = {};
  EXPECT_EQ(releases, 0);
  exported.reset();
  EXPECT_EQ(releases, 1);
}

TEST(Variables, KeepTheKindOfTheirFirstUse) {
  Variable variable;
  EXPECT_ERROR(variable.tensor(), kType, "holds nothing");
  variable.mutable_tensor();
  EXPECT_EQ(variable.kind(), VarKind::kTensor);
  EXPECT_FALSE(variable.initialized());
  EXPECT_ERROR(variable.mutable_selected_rows(), kType, "SelectedRows", "LoDTensor");

  variable.Assign(SelectedRows{{4, 4}, 10, MakeWaves({2, 3})});
  EXPECT_EQ(ToString(MetaOf(variable)), "SelectedRows of float32[10, 3]");
}

TEST(Variables, UnshareCopiesOnlyWhatIsShared) {
  Tensor tensor = MakeVector({1});
  Variable dense = tensor;
  Variable array = TensorArray{tensor, Tensor()};
  dense.Unshare();
  array.Unshare();
  *tensor.mutable_data<float>() = 2;
  EXPECT_EQ(Elements(dense), Floats32{1});
  EXPECT_EQ(Elements(array.array()[0]), Floats32{1});

  const std::byte* own = dense.tensor().raw();
  dense.Unshare();
  EXPECT_EQ(dense.tensor().raw(), own);
}

TEST(Scopes, SeeTheirParentsButNotTheirChildren) {
  const auto parent = std::make_shared<Scope>();
  const auto child = parent->NewScope();
  const auto outer = parent->Var("x");
  EXPECT_EQ(parent->Var("x"), outer);
  EXPECT_EQ(child->FindVar("x"), outer);
  EXPECT_NE(child->Var("x"), outer);
  child->Var("y");
  EXPECT_EQ(parent->FindVar("y"), nullptr);
  EXPECT_EQ(child->LocalNames(), (Strings{"x", "y"}));
  child->Erase("x");
  EXPECT_EQ(child->FindVar("x"), outer);
}

TEST(Scopes, LeaveHandlesValidWhenTheyGo) {
  auto parent = std::make_shared<Scope>();
  const auto child = parent->NewScope();
  const auto handle = child->Var("x");
  *handle = MakeVector({1});
  *parent->Var("w") = MakeVector({2});
  parent->DropKids();
  parent.reset();
  EXPECT_EQ(child->FindVar("x"), nullptr);
  EXPECT_EQ(Elements(*handle), Floats32{1});
  EXPECT_EQ(Elements(*child->FindVar("w")), Floats32{2});
}

}  // namespace
}  // namespace oarlock
