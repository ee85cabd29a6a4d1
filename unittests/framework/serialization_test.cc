#include "framework/serialization.h"

#include <cmath>

#include "unittests/support.h"

namespace oarlock {
namespace {

using namespace std::string_literals;

Tensor Parse(std::string_view bytes) { return ParseTensor(bytes); }

std::string SequenceBytes() {
  Tensor tensor = MakeWaves({3, 2});
  tensor.set_lod({{0, 2}, {0, 1, 3}});
  return SerializeTensor(tensor);
}

// Sets each byte to a few values in turn. Returns how many of the results `read` refused.
int CountRefusals(const std::string& bytes, FunctionRef<void(const std::string&)> read) {
  int refusals = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    for (const char value : {'\x00', '\x01', '\x7f', '\x80', '\xff'}) {
      std::string damaged = bytes;
      damaged[i] = value;
      try {
        read(damaged);
      } catch (const Error&) {
        ++refusals;
      }
    }
  }
  return refusals;
}

TEST(TensorBytes, AreThoseOfPaddlesStream) {
  const std::string version(4, '\0');
  const std::string no_lod(8, '\0');
  const std::string header = "\x04\0\0\0\x08\x05\x10\x01"s;  // Its length, float32, and [1].
  const std::string bytes = version + no_lod + version + header + "\0\0\x80\x3f"s;
  EXPECT_EQ(SerializeTensor(MakeVector({1})), bytes);
  EXPECT_EQ(Elements(Parse(bytes)), Floats32{1});
}

TEST(TensorBytes, RoundTripInEveryTypeAndShape) {
  for (const DataType dtype : kAnyType.List()) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{2, 3}}) {
      Tensor tensor(dtype, shape);
      for (size_t i = 0; i < tensor.bytes(); ++i) tensor.mutable_raw()[i] = std::byte{i % 3 == 0};
      const Tensor read = Parse(SerializeTensor(tensor));
      ASSERT_EQ(read.dtype(), dtype);
      ASSERT_EQ(read.shape(), shape);
      EXPECT_TRUE(std::equal(read.raw(), read.raw() + read.bytes(), tensor.raw()));
    }
  }
}

TEST(TensorBytes, FollowEachOtherInAStream) {
  const std::string bytes = SequenceBytes() + SerializeTensor(MakeVector({7}));
  std::string_view rest = bytes;
  EXPECT_EQ(ParseTensor(rest).lod(), (LoD{{0, 2}, {0, 1, 3}}));
  EXPECT_EQ(Elements(ParseTensor(rest)), Floats32{7});
  EXPECT_TRUE(rest.empty());
}

TEST(TensorBytes, AreRefusedWhereverTheyAreCut) {
  const std::string bytes = SequenceBytes();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(Parse(bytes.substr(0, size)), kValue, "cut short") << size;
  }
}

TEST(TensorBytes, ThatAreDamagedGiveAnErrorOrATensorThatFitsInThem) {
  const auto read = [](const std::string& bytes) { EXPECT_LT(Parse(bytes).bytes(), bytes.size()); };
  EXPECT_GT(CountRefusals(SequenceBytes(), read), 0);
}

class ProgramBytes : public ProgramTest {
 protected:
  ProgramBytes() {
    program.random_seed = 11;
    Declare("x", {kUnknown, 2}).need_check_feed = true;
    Parameter("w", MakeTensor({2, 1}, {1, 10}));
    Apply("mul", {"x", "w"}, "y");
    Apply("scale", {"y"}, "z", {{"scale", 2}});
  }

  const NamedValues feeds{{"x", MakeTensor({1, 2}, {3, 4})}};
};

TEST_F(ProgramBytes, GiveAProgramThatRunsTheSame) {
  const auto read = ParseProgram(SerializeProgram(program));
  EXPECT_EQ(Elements(executor.Run(*read, scope, feeds, {"z"}).fetched[0]), Floats32{86});
  EXPECT_EQ(SerializeProgram(*read), SerializeProgram(program));
  EXPECT_EQ(read->random_seed, 11);
  EXPECT_TRUE(read->block(0).FindVar("w")->persistable);
  EXPECT_TRUE(read->block(0).FindVar("x")->need_check_feed);
  EXPECT_EQ(read->block(0).FindVar("x")->meta.shape, (Shape{kUnknown, 2}));
}

TEST_F(ProgramBytes, KeepEveryAttributeExactly) {
  const Attributes attrs{{"bool", true},
                         {"int", -3},
                         {"long", int64_t{1} << 40},
                         {"float", 0.5},
                         {"double", 0.1},
                         {"zero", -0.0},
                         {"infinity", HUGE_VAL},
                         {"text", "a\0b"s},
                         {"ints", Ints{1, -1}},
                         {"longs", Ints{1, INT64_MIN}},
                         {"floats", Floats{}},
                         {"doubles", Floats{1, 1e300}},
                         {"texts", Strings{"", "a"}},
                         {"block", BlockIndex{1}}};
  program.AppendBlock(0).InsertOp(0, {.type = "of_a_later_version", .attrs = attrs});
  const auto read = ParseProgram(SerializeProgram(program));
  EXPECT_EQ(read->block(1).parent(), 0);
  EXPECT_EQ(read->block(1).ops().at(0)->attrs, attrs);
}

TEST_F(ProgramBytes, KeepTheKindsOfVariables) {
  Declare("sequence", {kUnknown, 3}).meta.lod.sequences = {kUnknown, kUnknown};
  Declare("rows", {}).meta = {.shape = {kUnknown, 3}, .kind = VarKind::kSelectedRows, .height = 9};
  block().Var("undescribed");
  const auto read = ParseProgram(SerializeProgram(program));
  EXPECT_EQ(read->block(0).FindVar("sequence")->meta.lod.sequences.size(), 2U);
  EXPECT_EQ(ToString(read->block(0).FindVar("rows")->meta), "SelectedRows of float32[9, 3]");
  EXPECT_FALSE(read->block(0).FindVar("undescribed")->has_shape);
}

TEST_F(ProgramBytes, AreRefusedWhereverTheyAreCut) {
  program.AppendBlock(0).Var("inner");
  const std::string bytes = SerializeProgram(program);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(ParseProgram(bytes.substr(0, size)), kValue, "cut short")
        << size << " of " << bytes.size();
  }
}

TEST_F(ProgramBytes, ThatAreDamagedGiveAnErrorOrRun) {
  const Warnings about_feeds;
  const auto run = [&](const std::string& bytes) {
    EXPECT_EQ(executor.Run(*ParseProgram(bytes), scope, feeds, {"z"}).fetched.size(), 1U);
  };
  EXPECT_GT(CountRefusals(SerializeProgram(program), run), 0);
}

}  // namespace
}  // namespace oarlock
