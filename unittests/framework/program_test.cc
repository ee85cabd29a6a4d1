// Building Programs, differentiating them, and their single-assignment graphs.
#include "framework/backward.h"
#include "unittests/support.h"

namespace oarlock {
namespace {

using Programs = ProgramTest;

TEST_F(Programs, InferShapesWithUnknownSizes) {
  Declare("x", {kUnknown, 3});
  Declare("w", {3, 5});
  Apply("mul", {"x", "w"}, "y");
  EXPECT_EQ(ToString(block().FindVar("y")->meta), "float32[-1, 5]");
}

TEST_F(Programs, AreUnchangedByAnOpThatIsRefused) {
  Declare("x", {2, 3});
  const uint64_t revision = program.revision();
  const OpDesc op{"mul", {{"X", {"x"}}, {"Y", {"x"}}}, {{"Out", {"y"}}}, {}, "model.py:7"};
  EXPECT_ERROR(block().AppendOp(op), kValue, "op 'mul'", "[2, 3]", "model.py:7");
  EXPECT_ERROR(Apply("relu", {"ghost"}, "y"), kValue, "'ghost'", "does not declare");
  EXPECT_ERROR(block().RemoveOp(0), kIndex, "no op 0");
  EXPECT_TRUE(block().ops().empty());
  EXPECT_EQ(block().FindVar("y"), nullptr);
  EXPECT_EQ(program.revision(), revision);
}

TEST_F(Programs, NestBlocks) {
  Declare("x", {1});
  const Block& inner = program.AppendBlock(0);
  EXPECT_EQ(inner.FindVar("x"), block().FindVar("x"));
  EXPECT_EQ(inner.FindLocalVar("x"), nullptr);
  EXPECT_ERROR(program.AppendBlock(2), kIndex, "no block 2");
}

TEST_F(Programs, CloneForTestWithoutTraining) {
  Declare("x", {4});
  Apply("dropout", {"x"}, "y");
  AppendBackward(block(), {{"y"}, {""}});
  const auto test = program.CloneForTest();
  ASSERT_EQ(test->block(0).ops().size(), 1U);
  EXPECT_EQ(test->block(0).ops()[0]->Flag("is_test"), 1);
  EXPECT_EQ(test->block(0).FindVar("x@GRAD"), nullptr);
  EXPECT_NE(test->id(), program.id());
  EXPECT_EQ(block().ops()[0]->Flag("is_test"), 0);
  EXPECT_NE(block().FindVar("x@GRAD"), nullptr);
}

class Backward : public ProgramTest {
 protected:
  Backward() { Declare("x", {2}); }

  Floats32 AtTwoAndThree(const std::string& name) {
    return Run({{"x", MakeVector({2, 3})}}, {name});
  }
};

TEST_F(Backward, SumsWhatReachesAVariableByEveryPath) {
  Apply("elementwise_mul", {"x", "x"}, "square");
  Apply("elementwise_add", {"square", "x"}, "y");
  EXPECT_EQ(AppendBackward(block(), {{"y"}, {""}}).at("x"), "x@GRAD");
  EXPECT_EQ(AtTwoAndThree("x@GRAD"), (Floats32{5, 7}));
}

TEST_F(Backward, WeighsTheTargetByAGivenGradient) {
  Parameter("weight", MakeVector({10, -1}));
  Apply("elementwise_mul", {"x", "x"}, "y");
  AppendBackward(block(), {{"y"}, {"weight"}, {"x"}});
  EXPECT_EQ(AtTwoAndThree("x@GRAD"), (Floats32{40, -6}));
}

TEST_F(Backward, ReadsTheValuesThatOverwrittenVariablesHad) {
  Apply("elementwise_mul", {"x", "x"}, "y");
  Apply("elementwise_mul", {"y", "y"}, "y");
  Apply("elementwise_mul", {"y", "x"}, "y");
  AppendBackward(block(), {{"y"}, {""}});
  EXPECT_EQ(AtTwoAndThree("x@GRAD"), (Floats32{5 * 16, 5 * 81}));
}

TEST_F(Backward, CanBeDifferentiatedAgain) {
  Apply("elementwise_mul", {"x", "x"}, "square");
  Apply("elementwise_mul", {"square", "x"}, "cube");
  const std::string first = AppendBackward(block(), {{"cube"}, {""}, {"x"}}).at("x");
  const std::string second = AppendBackward(block(), {{first}, {""}, {"x"}}).at("x");
  EXPECT_EQ(AtTwoAndThree(first), (Floats32{12, 27}));
  EXPECT_EQ(AtTwoAndThree(second), (Floats32{12, 18}));
}

TEST_F(Backward, StopsWhereItIsToldTo) {
  Apply("scale", {"x"}, "stopped", {{"scale", 10}});
  Apply("scale", {"x"}, "blocked", {{"scale", 100}});
  block().FindVar("stopped")->stop_gradient = true;
  Apply("elementwise_mul", {"x", "stopped"}, "y");
  Apply("elementwise_add", {"y", "blocked"}, "z");
  AppendBackward(block(), {{"z"}, {""}, {}, {"blocked"}});
  EXPECT_EQ(AtTwoAndThree("x@GRAD"), (Floats32{20, 30}));
}

TEST_F(Backward, RefusesWhatHasNoGradient) {
  Declare("count", {1}, DataType::kInt64);
  EXPECT_ERROR(AppendBackward(block(), {{"count"}, {""}}), kType, "'count'", "int64[1]");
  Apply("test.throw", {"x"}, "y");
  EXPECT_ERROR(AppendBackward(block(), {{"y"}, {""}}), kUnimplemented, "test.throw", "gradient");
  EXPECT_EQ(block().ops().size(), 1U);
}

using Graphs = ProgramTest;

TEST_F(Graphs, GiveEachWriteAValueOfItsOwn) {
  Declare("w", {1});
  Apply("relu", {"w"}, "w");
  Apply("tanh", {"w"}, "w");
  const Graph graph = BuildGraph(block().ops(), {"w"}, {});
  ASSERT_EQ(graph.ops.size(), 2U);
  const ValueId before = graph.inputs.at(0);
  const ValueId between = graph.ops[0].call.outputs[0][0];
  const ValueId after = graph.outputs.at(0);
  EXPECT_EQ((std::set{before, between, after}).size(), 3U);
  EXPECT_EQ(graph.ops[1].call.inputs[0][0], between);
  EXPECT_EQ(graph.values[before].replaced_by, after);
  EXPECT_EQ(graph.values[between].needed_until, 2U);
  EXPECT_EQ(graph.values[after].needed_until, GraphValue::kForEver);
}

TEST_F(Graphs, DropOpsAndInputsThatNoOutputNeeds) {
  Declare("x", {1});
  Declare("label", {1});
  Apply("relu", {"label"}, "unused");
  Apply("tanh", {"x"}, "y");
  const Graph graph = BuildGraph(block().ops(), {}, {"y"});
  ASSERT_EQ(graph.ops.size(), 1U);
  EXPECT_EQ(graph.ops[0].position, 1U);
  ASSERT_EQ(graph.inputs.size(), 1U);
  EXPECT_EQ(graph.values[graph.inputs[0]].name, "x");
}

}  // namespace
}  // namespace oarlock
