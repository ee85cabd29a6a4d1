// What the Executor does with a Program: memory, layouts and bindings.
#include <algorithm>
#include <thread>

#include "framework/storage.h"
#include "platform/random.h"
#include "unittests/support.h"

namespace oarlock {
namespace {

Floats32 Incremented(Floats32 values) {
  for (float& value : values) value += 1;
  return values;
}

Floats32 Mixed(const Floats32& x, const Floats32& y) {
  Floats32 out(x.size());
  for (size_t i = 0; i < x.size(); ++i) out[i] = x[x.size() - 1 - i] - y[i] / 2;
  return out;
}

OpDeclaration LikeX(std::string_view type) {
  return Op(type).Input("X").Output("Out").InferShape(
      [](ShapeContext& ctx) { ctx.Set("Out", ctx.Input("X")); });
}

// Spoils its output and its scratch space before it reads, so that any overlap shows.
Kernel PrepareMix(PrepareContext& prepare) {
  const int64_t size = prepare.Input("X").numel();
  prepare.RequireScratch(size * sizeof(float));
  return [size](const KernelContext& ctx) {
    std::fill_n(ctx.Out<float>("Out"), size, 1e9F);
    std::fill_n(ctx.Scratch<float>(), size, 1e9F);
    const Floats32 out = Mixed(Elements(ctx.InputVariable("X")), Elements(ctx.InputVariable("Y")));
    std::copy(out.begin(), out.end(), ctx.Out<float>("Out"));
    std::fill_n(ctx.Scratch<float>(), size, 1e9F);
  };
}

void Increment(const KernelContext& ctx) {
  const Floats32 out = Incremented(Elements(ctx.InputVariable("X")));
  std::copy(out.begin(), out.end(), ctx.Out<float>("Out"));
}

}  // namespace

OARLOCK_REGISTER() {
  LikeX("test.mix").Input("Y");
  RegisterKernel("test.mix", kCpu, kFloats, "cpu", PrepareMix);
  LikeX("test.increment").InPlace("X", "Out");
  RegisterKernel("test.increment", kCpu, kFloats, "cpu", Increment);
  LikeX("test.view");
  RegisterKernel("test.view", kCpu, kFloats, "cpu",
                 [](PrepareContext& ctx) { return ctx.ViewOf("X"); });
}

namespace {

class Memory : public ProgramTest {
 protected:
  static constexpr int64_t kSize = 256;
  static constexpr size_t kBytes = kSize * sizeof(float);

  size_t ArenaOfAChain(const std::string& type, size_t inputs) {
    Declare("x", {kSize});
    for (int i = 0; i < 20; ++i) Apply(type, Strings(inputs, "x"), "x");
    Run({{"x", MakeWaves({kSize})}}, {"x"});
    return last.report.arena_bytes();
  }

  const std::byte* AddressOf(const std::string& name) const {
    return scope.FindVar(name)->tensor().raw();
  }
};

TEST_F(Memory, IsReusedOnceAValueIsDead) {
  // An input, an output and scratch space.
  EXPECT_EQ(ArenaOfAChain("test.mix", 2), 3 * kBytes);
}

TEST_F(Memory, IsSharedAlongInPlaceOps) { EXPECT_EQ(ArenaOfAChain("test.increment", 1), kBytes); }

TEST_F(Memory, OfAParameterIsUpdatedInPlaceUnlessSomeoneHoldsIt) {
  Parameter("w", MakeVector({1}));
  Apply("test.increment", {"w"}, "w");
  const std::byte* address = AddressOf("w");
  Run({}, {"w"});
  const Variable fetched = last.fetched[0];
  Run({}, {});
  EXPECT_EQ(AddressOf("w"), address);
  EXPECT_EQ(Elements(fetched), Floats32{2});

  const Tensor held = scope.FindVar("w")->tensor();
  EXPECT_EQ(Run({}, {"w"}), Floats32{4});
  EXPECT_EQ(Elements(held), Floats32{3});
}

class RandomPrograms : public ProgramTest, public testing::WithParamInterface<int> {};

TEST_P(RandomPrograms, NeverOverwriteALiveValue) {
  uint64_t counter = 0;
  const auto draw = [&](size_t limit) { return RandomBits(GetParam(), counter++) % limit; };
  const Strings names{"fed", "p", "q", "a", "b", "c"};
  const Tensor fed = MakeWaves({40});
  std::map<std::string, Floats32> expected{{"p", Floats32(40, 1)}, {"q", Floats32(40, 2)}};
  for (const auto& [name, values] : expected) Parameter(name, MakeVector(values));
  Declare("fed", {40});

  struct Line {
    std::string type, x, y, out;
  };
  std::vector<Line> lines{
      {"test.increment", "fed", "", "a"}, {"test.view", "p", "", "b"}, {"test.mix", "q", "a", "c"}};
  const Strings types{"test.mix", "test.increment", "test.view"};
  while (lines.size() < 25) {
    lines.push_back({types[draw(3)], names[draw(6)], names[draw(6)], names[draw(6)]});
  }
  for (const auto& [type, x, y, out] : lines) {
    Apply(type, type == "test.mix" ? Strings{x, y} : Strings{x}, out);
  }

  for (int run = 0; run < 3; ++run) {
    expected["fed"] = Elements(fed);
    for (const auto& [type, x, y, out] : lines) {
      expected[out] = type == "test.mix"    ? Mixed(expected[x], expected[y])
                      : type == "test.view" ? expected[x]
                                            : Incremented(expected[x]);
    }
    const std::string& fetch = names[draw(6)];
    EXPECT_EQ(Run({{"fed", fed}}, {fetch}), expected[fetch]);
    EXPECT_EQ(Elements(*scope.FindVar("p")), expected["p"]);
    EXPECT_EQ(Elements(*scope.FindVar("q")), expected["q"]);
    EXPECT_EQ(Elements(fed), Elements(MakeWaves({40})));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomPrograms, testing::Range(0, 200));

class Bindings : public ProgramTest {
 protected:
  Bindings() {
    Declare("x", {kUnknown});
    Apply("test.increment", {"x"}, "y");
  }

  Ints NewlyBoundAt(const Ints& sizes) {
    Ints counts;
    for (const int64_t size : sizes) {
      const Tensor x = MakeWaves({size});
      EXPECT_EQ(Run({{"x", x}}, {"y"}), Incremented(Elements(x)));
      counts.push_back(static_cast<int64_t>(last.report.newly_bound()));
    }
    return counts;
  }
};

TEST_F(Bindings, AreKeptForFiftyShapes) {
  EXPECT_EQ(NewlyBoundAt(Iota(0, 50)), Ints(50, 1));
  EXPECT_EQ(NewlyBoundAt(Iota(0, 50)), Ints(50, 0));
}

TEST_F(Bindings, GiveWayByLeastRecentUse) {
  const ScopedFlag size("FLAGS_binding_cache_size", "2");
  EXPECT_EQ(NewlyBoundAt({1, 2, 1, 3, 1, 2}), (Ints{1, 1, 0, 1, 0, 1}));
}

TEST_F(Bindings, AreNotKeyedByLoDContents) {
  Tensor x = MakeWaves({4});
  for (const int64_t cut : {1, 2, 3}) {
    x.set_lod({{0, cut, 4}});
    Run({{"x", x}}, {"y"});
    EXPECT_EQ(last.report.newly_bound(), cut == 1 ? 1U : 0U);
    EXPECT_EQ(last.fetched[0].tensor().lod(), x.lod());
  }
}

TEST_F(Bindings, FollowAChangeToTheProgram) {
  EXPECT_EQ(Run({{"x", MakeVector({1})}}, {"y"}), Floats32{2});
  Apply("test.increment", {"y"}, "y");
  EXPECT_EQ(Run({{"x", MakeVector({1})}}, {"y"}), Floats32{3});
}

TEST_F(Bindings, FollowTheContentsOfAShapeTensor) {
  Declare("shape", {2}, DataType::kInt32);
  block().AppendOp({"reshape2", {{"X", {"y"}}, {"Shape", {"shape"}}}, {{"Out", {"z"}}}});
  for (const int32_t rows : {2, 3, 2}) {
    Tensor shape(DataType::kInt32, {2});
    shape.mutable_data<int32_t>()[0] = rows;
    shape.mutable_data<int32_t>()[1] = -1;
    Run({{"x", MakeWaves({6})}, {"shape", shape}}, {"z"});
    EXPECT_EQ(last.fetched[0].tensor().shape(), (Shape{rows, 6 / rows}));
  }
}

TEST_F(Bindings, EndWhereAShapeDependsOnData) {
  Declare("mask", {3}, DataType::kBool);
  Apply("masked_select", {"y", "mask"}, "chosen");
  Apply("test.increment", {"chosen"}, "z");
  for (const int count : {2, 0, 3}) {
    Tensor mask(DataType::kBool, {3});
    for (int i = 0; i < 3; ++i) mask.mutable_data<bool>()[i] = i < count;
    EXPECT_EQ(Run({{"x", MakeVector({1, 1, 1})}, {"mask", mask}}, {"z"}), Floats32(count, 3));
    EXPECT_EQ(last.report.segments(), 2U);
  }
}

TEST_F(Bindings, AreSharedByThreadsWhileTheyAreEvicted) {
  const ScopedFlag size("FLAGS_binding_cache_size", "2");
  Apply("test.mix", {"y", "x"}, "z");
  const auto work = [&](int64_t thread) {
    for (int64_t i = 0; i < 200; ++i) {
      const Floats32 x(100 + i % 3, static_cast<float>(thread));
      const auto result = executor.Run(program, scope, {{"x", MakeVector(x)}}, {"z"});
      ASSERT_EQ(Elements(result.fetched[0]), Mixed(Incremented(x), x));
    }
  };
  std::vector<std::thread> threads;
  for (const int64_t thread : Iota(0, 4)) threads.emplace_back(work, thread);
  for (std::thread& thread : threads) thread.join();
}

TEST_F(Bindings, ExplainWhatIsMissing) {
  EXPECT_ERROR(Run({}, {"y"}), kState, "test.increment", "'x'", "was not fed");
  block().FindVar("x")->need_check_feed = true;
  EXPECT_ERROR(Run({{"x", MakeWaves({1, 1})}}, {"y"}), kValue, "float32[-1]", "float32[1, 1]");
  EXPECT_ERROR(Run({}, {"yy"}), kValue, "Did you mean 'y'");
  Declare("w", {1}).persistable = true;
  EXPECT_ERROR(Run({}, {"w"}), kState, "'w'", "startup program");
}

class Layouts : public ProgramTest {
 protected:
  Layouts() {
    Declare("x", {2, 16, 8, 8});
    Parameter("w", MakeWaves({16, 16, 3, 3}));
  }

  void AddStage() {
    Apply("conv2d", {"x", "w"}, "x", {{"paddings", Ints{1, 1}}});
    Apply("relu", {"x"}, "x");
    Apply("pool2d", {"x"}, "x", {{"pooling_type", "max"}, {"ksize", Ints{2, 2}}});
  }

  Floats32 Output() { return Run({{"x", MakeWaves({2, 16, 8, 8})}}, {"x"}); }

  int64_t Conversions() const {
    const Strings names = KernelNames();
    return std::count_if(names.begin(), names.end(),
                         [](const std::string& name) { return name.starts_with("prim.copy/"); });
  }

  void ExpectTheResultOfTheCpu(const Floats32& actual) {
    const ScopedFlag off("FLAGS_use_mkldnn", "false");
    const Floats32 expected = Output();
    for (const KernelUse& use : last.report.Kernels()) EXPECT_EQ(use.place, kCpu);
    ASSERT_EQ(actual.size(), expected.size());
    const float noise = 1e-4F * *std::max_element(expected.begin(), expected.end());
    for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], noise) << i;
  }
};

TEST_F(Layouts, AreConvertedAtTheEndsOfAChainAlone) {
  for (int stage = 0; stage < 3; ++stage) AddStage();
  const Floats32 output = Output();
  for (const KernelUse& use : last.report.Kernels()) {
    if (!use.name.starts_with("prim.conv/")) continue;
    EXPECT_EQ(use.place, kMkldnn);
  }
  EXPECT_EQ(Conversions(), 2) << ToString(KernelNames());
  ExpectTheResultOfTheCpu(output);
}

TEST_F(Layouts, OfPackedWeightsFollowAWriteThroughAnExport) {
  AddStage();
  const Floats32 before = Output();
  const auto exported = Storage::Export(scope.FindVar("w")->tensor().storage());
  Output();
  std::fill_n(static_cast<float*>(exported.get()), 100, 3.0F);
  const Floats32 after = Output();
  EXPECT_NE(after, before);
  ExpectTheResultOfTheCpu(after);
}

}  // namespace
}  // namespace oarlock
