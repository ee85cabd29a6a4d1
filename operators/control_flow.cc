// The while loop and tensor arrays. An array is a value like any other: writing to it gives a new
// one.
#include <algorithm>
#include <cstring>

#include "framework/backward.h"
#include "framework/control_context.h"
#include "framework/executor.h"
#include "framework/gradient_op.h"
#include "operators/declare.h"

namespace oarlock {
namespace {

constexpr unsigned kAnything = kAnyKind | kOptional;
// An index beyond this is surely a mistake, and would take gigabytes.
constexpr int64_t kLongestArray = int64_t{1} << 24;

Variable ZerosLike(const Variable& value) {
  if (value.kind() == VarKind::kTensorArray) return TensorArray{};
  if (!value.initialized()) return {};
  const TensorMeta meta = MetaOf(value);
  Tensor zeros(meta.dtype, meta.dense_shape());
  std::memset(zeros.mutable_raw(), 0, zeros.bytes());
  if (!meta.sparse()) zeros.ShareLoD(value.tensor(), meta.lod.sequences.size());
  return zeros;
}

bool Holds(const Variable& condition) {
  const TensorMeta meta = MetaOf(condition);
  OARLOCK_CHECK(meta.kind == VarKind::kTensor && meta.dtype == DataType::kBool && meta.numel() == 1,
                "input Condition must be one bool, but got ", meta);
  return *condition.tensor().On(nullptr).data<bool>();
}

void RunWhile(ControlContext& ctx) {
  const Strings& reads = ctx.desc().Input("X");
  const Strings& writes = ctx.desc().Output("Out");
  const std::string& condition = ctx.desc().Input("Condition")[0];
  NamedValues state;
  for (size_t i = 0; i < reads.size(); ++i) state[reads[i]] = ctx.In("X", i);
  state[condition] = ctx.Initialized("Condition");
  OARLOCK_CHECK(!Holds(state[condition]) || std::count(writes.begin(), writes.end(), condition) > 0,
                "its block never writes the condition '", condition, "', so it would never end");

  const bool records = ctx.IsNeeded("StepScopes", 0);
  const Strings& saved = records ? ctx.StringList("saved_vars") : Strings{};
  Strings wanted = writes;
  wanted.insert(wanted.end(), saved.begin(), saved.end());
  StepScopes tape;
  for (uint64_t pass = 0; Holds(state[condition]); ++pass) {
    std::vector<Variable> results = ctx.RunBlock(state, wanted, pass);
    for (size_t i = 0; i < writes.size(); ++i) state[writes[i]] = std::move(results[i]);
    if (!records) continue;
    NamedValues& step = tape.emplace_back();
    for (size_t i = 0; i < saved.size(); ++i)
      step[saved[i]] = std::move(results[writes.size() + i]);
  }
  for (size_t i = 0; i < writes.size(); ++i) ctx.Set("Out", i, state[writes[i]]);
  ctx.Set("StepScopes", 0, std::move(tape));
}

// What the loop only reads is treated as state that passes through unchanged, so its gradient is
// summed over the passes by the same block that carries the rest back.
void DifferentiateWhile(Program& program, OpDesc& forward, OpDesc& gradient) {
  OARLOCK_CHECK(!forward.Output("StepScopes").empty(), "a gradient needs its output StepScopes");
  const OpCall call = ResolveOp(forward);
  Block& body = program.block(std::get<BlockIndex>(call.attrs.at("sub_block").variant()).index);
  const Strings& reads = forward.Input("X");
  const Strings& writes = forward.Output("Out");
  Strings variables;
  for (size_t i = 0; i < reads.size(); ++i) {
    const auto var = body.FindVar(reads[i]);
    const bool is_state =
        var && CarriesGradient(var->meta) && std::count(writes.begin(), writes.end(), reads[i]) > 0;
    if (is_state || gradient.Output("X@GRAD").at(i) != kEmptyName) variables.push_back(reads[i]);
  }
  const BodyGradient result = DifferentiateBody(body, variables);
  Strings saved = std::get<Strings>(call.attrs.at("saved_vars").variant());
  for (const std::string& name : result.saved) {
    if (std::count(saved.begin(), saved.end(), name) == 0) saved.push_back(name);
  }
  forward.attrs.insert_or_assign("saved_vars", saved);
  gradient.attrs = {{"sub_block", result.block}, {"x_names", reads},
                    {"out_names", writes},       {"variables", variables},
                    {"seeds", result.seeds},     {"results", result.results}};
}

void RunWhileGradient(ControlContext& ctx) {
  const Strings& variables = ctx.StringList("variables");
  const Strings& seeds = ctx.StringList("seeds");
  const Strings& results = ctx.StringList("results");
  OARLOCK_CHECK(seeds.size() == variables.size() && results.size() == variables.size(),
                "variables, seeds and results must have one length");
  Strings wanted = results;
  std::erase(wanted, kEmptyName);

  NamedValues carried;
  const Strings& out_names = ctx.StringList("out_names");
  for (size_t i = 0; i < out_names.size(); ++i) carried[out_names[i]] = ctx.In("Out@GRAD", i);
  const StepScopes& tape = ctx.Initialized("StepScopes").steps();
  for (size_t pass = tape.size(); pass-- > 0;) {
    NamedValues step = tape[pass];
    for (size_t i = 0; i < variables.size(); ++i) {
      const Variable& arrived = carried[variables[i]];
      step[seeds[i]] = arrived.initialized() ? arrived : ZerosLike(step[variables[i]]);
    }
    std::vector<Variable> computed = ctx.RunBlock(step, wanted, pass);
    for (size_t i = 0, next = 0; i < variables.size(); ++i) {
      carried[variables[i]] = results[i] == kEmptyName ? Variable{} : std::move(computed[next++]);
    }
  }
  const Strings& x_names = ctx.StringList("x_names");
  for (size_t i = 0; i < x_names.size(); ++i) {
    if (!ctx.IsNeeded("X@GRAD", i)) continue;
    const Variable& gradient = carried[x_names[i]];
    ctx.Set("X@GRAD", i, gradient.initialized() ? gradient : ZerosLike(ctx.In("X", i)));
  }
}

size_t IndexOf(const ControlContext& ctx) {
  const Variable& index = ctx.Initialized("I");
  const TensorMeta meta = MetaOf(index);
  OARLOCK_CHECK(meta.kind == VarKind::kTensor && kIntegers.Has(meta.dtype) && meta.numel() == 1,
                "input I must be one integer, but got ", meta);
  const int64_t value = index.tensor().ToInts()[0];
  OARLOCK_CHECK_AS(kIndex, 0 <= value && value < kLongestArray, "input I must be in [0, ",
                   kLongestArray, "), but got ", value);
  return value;
}

// An array that nothing has written is empty.
const TensorArray& ArrayOf(const Variable& value) {
  static const TensorArray empty;
  return value.initialized() ? value.array() : empty;
}

TensorArray WithElement(TensorArray array, size_t index, Tensor element) {
  array.resize(std::max(array.size(), index + 1));
  array[index] = std::move(element);
  return array;
}

bool HasElement(const TensorArray& array, size_t index) {
  return index < array.size() && array[index].initialized();
}

Tensor Add(const Tensor& a, const Tensor& b, const Place& place) {
  static Operator add({"sum", {{"X", {"a", "b"}}}, {{"Out", {"total"}}}});
  Scope scope;
  *scope.Var("a") = a;
  *scope.Var("b") = b;
  add.Run(scope, place);
  return scope.Var("total")->tensor();
}

void SumArrays(ControlContext& ctx) {
  TensorArray total;
  for (size_t i = 0; i < ctx.Count("X"); ++i) {
    const TensorArray& part = ArrayOf(ctx.In("X", i));
    total.resize(std::max(total.size(), part.size()));
    for (size_t k = 0; k < part.size(); ++k) {
      if (part[k].initialized())
        total[k] = total[k].initialized() ? Add(total[k], part[k], ctx.place()) : part[k];
    }
  }
  ctx.Set("Out", 0, std::move(total));
}

ShapeRule LikeXAs(VarKind kind) {
  return [kind](ShapeContext& ctx) {
    TensorMeta out = ctx.Input("X");
    out.kind = kind;
    ctx.Set("Out", out);
  };
}

}  // namespace

OARLOCK_REGISTER() {
  Op("while")
      .Doc(
          "Runs sub_block while Condition holds. X names all that it uses of the enclosing block, "
          "and Out those of them that it writes.")
      .Input("X", kAnyType, kAnything | kList)
      .Input("Condition", kBools, kNoGrad)
      .Output("Out", kOptional | kList)
      .Output("StepScopes", kOptional | kNoGrad)
      .RequiredAttr("sub_block", AttrType::kBlock)
      .Attr("is_test", false)
      .Attr("saved_vars", Strings{})
      .Control(RunWhile)
      .BlockGradient(DifferentiateWhile);

  OpDeclaration gradient =
      Op("while_grad")
          .Doc("Runs the gradient block once for each saved pass, from the last to the first.")
          .Input("X", kAnyType, kAnything | kList)
          .Input("StepScopes", kAnyType, kAnyKind)
          .Input("Out@GRAD", kAnyType, kAnything | kList)
          .Output("X@GRAD", kOptional | kList)
          .RequiredAttr("sub_block", AttrType::kBlock)
          .Control(RunWhileGradient);
  for (const char* name : {"x_names", "out_names", "variables", "seeds", "results"}) {
    gradient.RequiredAttr(name, AttrType::kStrings);
  }

  Op("write_to_array")
      .Doc("Array, or an empty array, with X as its element I.")
      .Input("X")
      .Input("I", kIntegers, kNoGrad)
      .Input("Array", kAnyType, kAnything)
      .Output("Out")
      .InferShape(LikeXAs(VarKind::kTensorArray))
      .Control([](ControlContext& ctx) {
        ctx.Set(
            "Out", 0,
            WithElement(ArrayOf(ctx.In("Array", 0)), IndexOf(ctx), ctx.Initialized("X").tensor()));
      });

  Op("write_to_array_grad")
      .Doc("The gradient of write_to_array.")
      .Input("X")
      .Input("I", kIntegers)
      .Input("Out@GRAD", kAnyType, kAnyKind)
      .Output("X@GRAD", kOptional)
      .Output("Array@GRAD", kOptional)
      .Control([](ControlContext& ctx) {
        const TensorArray& arrived = ArrayOf(ctx.In("Out@GRAD", 0));
        const size_t index = IndexOf(ctx);
        ctx.Set("X@GRAD", 0,
                HasElement(arrived, index) ? Variable(arrived[index]) : ZerosLike(ctx.In("X", 0)));
        ctx.Set("Array@GRAD", 0, WithElement(arrived, index, {}));
      });

  Op("read_from_array")
      .Doc("Element I of the array X.")
      .Input("X", kAnyType, kAnyKind)
      .Input("I", kIntegers, kNoGrad)
      .Output("Out")
      .InferShape(LikeXAs(VarKind::kTensor))
      .Control([](ControlContext& ctx) {
        const TensorArray& array = ArrayOf(ctx.In("X", 0));
        const size_t index = IndexOf(ctx);
        OARLOCK_CHECK_AS(kIndex, HasElement(array, index), "element ", index, " of an array of ",
                         array.size(), " was never written");
        ctx.Set("Out", 0, array[index]);
      });

  Op("read_from_array_grad")
      .Doc("The gradient of read_from_array.")
      .Input("I", kIntegers)
      .Input("Out@GRAD")
      .Output("X@GRAD")
      .Control([](ControlContext& ctx) {
        ctx.Set("X@GRAD", 0, WithElement({}, IndexOf(ctx), ctx.Initialized("Out@GRAD").tensor()));
      });

  Op("lod_array_length")
      .Doc("The length of the array X.")
      .Input("X", kAnyType, kAnything | kNoGrad)
      .Output("Out")
      .InferShape([](ShapeContext& ctx) { ctx.Set("Out", {DataType::kInt64, {1}}); })
      .Control([](ControlContext& ctx) {
        Tensor length(DataType::kInt64, {1});
        *length.mutable_data<int64_t>() = std::ssize(ArrayOf(ctx.In("X", 0)));
        ctx.Set("Out", 0, std::move(length));
      });

  Op("prim.sum_arrays")
      .Doc("The sum of arrays, element by element. One that was never written counts as zero.")
      .Input("X", kAnyType, kAnyKind | kList)
      .Output("Out")
      .Control(SumArrays);
}

}  // namespace oarlock
