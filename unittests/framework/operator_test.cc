// Attributes, the registry, and how a single op finds its kernel.
#include <cmath>
#include <stdexcept>

#include "framework/builder.h"
#include "framework/kernel_listing.h"
#include "unittests/support.h"

namespace oarlock {
namespace {

constexpr DataTypes kFloat32{DataType::kFloat32};
int preparations = 0;

void LikeX(ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X")); }

void Shift(const KernelContext& ctx) {
  const auto by = static_cast<float>(ctx.Float("by"));
  for (int64_t i = 0; i < ctx.Input("X").numel(); ++i) {
    ctx.Out<float>("Out")[i] = ctx.In<float>("X")[i] + by;
  }
}

// Takes multiples of `size` elements, and declines the rest.
Prepare ShiftInGroupsOf(int64_t size) {
  return [size](PrepareContext& ctx) {
    ++preparations;
    ctx.SetDetail(Join({"of ", size}));
    return ctx.Input("X").numel() % size == 0 ? Kernel(Shift) : Kernel();
  };
}

}  // namespace

OARLOCK_REGISTER() {
  Op("test.shift").Input("X", kFloats).Output("Out").Attr("by", 1.0).InferShape(LikeX);
  RegisterKernel("test.shift", kMkldnn, kFloat32, "groups", ShiftInGroupsOf(4));
  RegisterKernel("test.shift", kCpu, kFloat32, "groups", ShiftInGroupsOf(2));
  RegisterKernel("test.shift", kCpu, kFloat32, "reference", Shift);

  Op("test.shift_thrice")
      .Input("X", kFloats)
      .Output("Out")
      .InferShape(LikeX)
      .Decompose({"test.shift"}, [](Builder& b) {
        b.Set("Out", Call("test.shift", {Call("test.shift", {b.In("X")})}, {{"by", 2.0}}));
      });

  Op("test.misshapen")
      .Input("X")
      .Output("Out")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X").WithShape({9})); })
      .Decompose({}, [](Builder& b) { b.Set("Out", b.In("X")); });
}

namespace {

TEST(Attributes, ConvertOnlyWhereNothingIsLost) {
  EXPECT_EQ(Attribute(2).As(AttrType::kFloat), Attribute(2.0));
  EXPECT_EQ(Attribute(1).As(AttrType::kBool), Attribute(true));
  EXPECT_EQ(Attribute(Ints{1, 2}).As(AttrType::kFloats), Attribute(Floats{1, 2}));
  EXPECT_EQ(Attribute(Ints{}).As(AttrType::kStrings), Attribute(Strings{}));
  EXPECT_FALSE(Attribute(2).As(AttrType::kBool));
  EXPECT_FALSE(Attribute(2.5).As(AttrType::kInt));
  EXPECT_FALSE(Attribute("2").As(AttrType::kInt));
}

TEST(Attributes, CompareFloatsByTheirBits) {
  EXPECT_FALSE(Attribute(0.0) == Attribute(-0.0));
  EXPECT_FALSE(Attribute(Floats{0.0}) == Attribute(Floats{-0.0}));
  EXPECT_TRUE(Attribute(std::nan("")) == Attribute(std::nan("")));
}

TEST(Registry, NamesTheNearestTypeAndRefusesASecondDeclaration) {
  EXPECT_EQ(FindOp("conv2dd"), nullptr);
  EXPECT_ERROR(GetOp("conv2dd"), kValue, "'conv2dd'", "Did you mean 'conv2d'");
  EXPECT_ERROR(Op("relu"), kValue, "'relu' is already registered");
}

TEST(Registry, DerivesGradientOpsWithoutListingThem) {
  const OpDef& gradient = GetOp("relu_grad");
  EXPECT_EQ(gradient.forward, &GetOp("relu"));
  EXPECT_GE(gradient.FindInput("Out@GRAD"), 0);
  EXPECT_GE(gradient.FindOutput("X@GRAD"), 0);
  const Strings types = OpTypes();
  EXPECT_EQ(std::count(types.begin(), types.end(), "relu_grad"), 0);
  EXPECT_EQ(FindOp("test.shift_grad"), nullptr);
}

TEST(Registry, ResolvesAttributesToTheDeclaration) {
  const OpDef& def = GetOp("test.shift");
  EXPECT_EQ(ResolveAttributes(def, {{"other", 3}}), (Attributes{{"by", 1.0}}));
  EXPECT_EQ(ResolveAttributes(def, {{"by", 3}}), (Attributes{{"by", 3.0}}));
  EXPECT_ERROR(ResolveAttributes(def, {{"by", "x"}}), kType, "by must be float", "'x'");

  const Warnings warnings;
  EXPECT_TRUE(AcceptsAttribute(def, "use_cudnn"));
  EXPECT_FALSE(AcceptsAttribute(def, "bye"));
  ASSERT_EQ(Warnings::given().size(), 1U);
  EXPECT_TRUE(Warnings::given()[0].ends_with("Did you mean 'by'?"));
}

TEST(Registry, ListsADecomposedOpWhereItsPrimitivesRun) {
  std::set<std::string> places;
  for (const ListedKernel& kernel : ListKernels(GetOp("test.shift_thrice"))) {
    EXPECT_NE(kernel.dtype, DataType::kFloat64);
    places.insert(kernel.place);
  }
  EXPECT_EQ(places, (std::set<std::string>{"cpu", "mkldnn"}));
}

class SingleOp : public testing::Test {
 protected:
  static Operator Make(const std::string& type, const Attributes& attrs = {}) {
    return Operator({type, {{"X", {"x"}}}, {{"Out", {"out"}}}, attrs, "model.py:7"});
  }

  // Returns the place and the name of the first kernel.
  std::string Run(Operator&& op, const Tensor& x, std::string_view place = kCpu) {
    *scope.Var("x") = x;
    const KernelUse use = op.Run(scope, {std::string(place)}).Kernels().at(0);
    return use.place + " " + use.name;
  }

  Floats32 out() const { return Elements(*scope.FindVar("out")); }

  Scope scope;
};

TEST_F(SingleOp, TakesTheFirstKernelThatDoesNotDecline) {
  EXPECT_EQ(Run(Make("test.shift"), MakeWaves({4})), "cpu test.shift/groups:of 2");
  EXPECT_EQ(Run(Make("test.shift", {{"by", 5}}), MakeVector({1, 2, 3})),
            "cpu test.shift/reference");
  EXPECT_EQ(out(), (Floats32{6, 7, 8}));
}

TEST_F(SingleOp, FallsBackFromItsPlaceToTheCpu) {
  EXPECT_EQ(Run(Make("test.shift"), MakeWaves({4}), kMkldnn), "mkldnn test.shift/groups:of 4");
  EXPECT_EQ(Run(Make("test.shift"), MakeWaves({2}), kMkldnn), "cpu test.shift/groups:of 2");
  EXPECT_EQ(Run(Make("test.shift", {{"use_mkldnn", true}}), MakeWaves({4})),
            "mkldnn test.shift/groups:of 4");
}

TEST_F(SingleOp, PreparesOnceForAShape) {
  Operator op = Make("test.shift");
  preparations = 0;
  for (const int64_t size : {2, 4, 2, 4, 2}) {
    *scope.Var("x") = MakeWaves({size});
    op.Run(scope, {});
  }
  EXPECT_EQ(preparations, 2);
}

TEST_F(SingleOp, DecomposesAndHandsItsLoDOn) {
  Tensor x = MakeVector({1, 2, 3});
  x.set_lod({{0, 1, 3}});
  EXPECT_EQ(Run(Make("test.shift_thrice"), x), "cpu test.shift/reference");
  EXPECT_EQ(out(), (Floats32{4, 5, 6}));
  EXPECT_EQ(scope.FindVar("out")->tensor().lod(), x.lod());
  EXPECT_ERROR(Run(Make("test.misshapen"), x), kState, "float32[3]", "InferShape said float32[9]");
}

TEST_F(SingleOp, ChecksItsSlots) {
  EXPECT_ERROR(Operator({"test.shift", {}, {{"Out", {"y"}}}}), kValue, "test.shift",
               "X is missing");
  EXPECT_ERROR(Operator({"test.shift", {{"X", {"a", "b"}}}}), kValue, "one variable", "[a, b]");
  EXPECT_ERROR(Operator({"test.shift", {{"x", {"a"}}}}), kValue, "Did you mean 'X'");
}

TEST_F(SingleOp, LeavesTheScopeAsItWasOnBadInput) {
  Run(Make("test.shift"), MakeVector({1}));
  EXPECT_ERROR(Run(Make("test.shift"), Tensor()), kState, "input X is 'x'", "not initialized");
  EXPECT_ERROR(Run(Make("test.shift"), Tensor(DataType::kInt32, {1})), kType, "X", "int32");
  EXPECT_ERROR(Run(Make("test.shift"), Tensor(DataType::kFloat64, {1})), kType, "no kernel",
               "float64", "model.py:7");
  EXPECT_ERROR(Run(Make("test.shift"), MakeVector({1}), "nowhere"), kState, "nowhere:0");
  EXPECT_EQ(out(), Floats32{2});
}

TEST_F(SingleOp, KeepsTheTypeAndMessageOfAKernelsException) {
  EXPECT_ERROR(Run(Make("test.throw"), MakeWaves({2})), kIndex,
               "op 'test.throw': cannot take float32[2]", "model.py:7");
  try {
    Run(Make("test.throw", {{"standard", true}}), MakeWaves({2}));
    FAIL() << "nothing was thrown";
  } catch (const std::out_of_range& error) {
    EXPECT_STREQ(error.what(), "a standard exception");
  }
}

}  // namespace
}  // namespace oarlock
