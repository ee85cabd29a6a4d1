// Loops and branches. A branch is a loop that makes one pass or none.
#include <algorithm>

#include "framework/backward.h"
#include "framework/gradient_op.h"
#include "operators/arrays.h"

namespace oarlock {
namespace {

// Paddle names the same slots differently in the two ops.
struct BlockSlots {
  explicit BlockSlots(const std::string& type)
      : reads(type.starts_with("while") ? "X" : "Input"),
        tape(type.starts_with("while") ? "StepScopes" : "Scope"),
        gradients(GradName(reads)) {}

  std::string reads;
  std::string tape;
  std::string gradients;
};

bool Holds(const Variable& condition) {
  const TensorMeta meta = MetaOf(condition);
  OARLOCK_CHECK(meta.kind == VarKind::kTensor && meta.dtype == DataType::kBool && meta.numel() == 1,
                "the condition must be one bool, but got ", meta);
  return *condition.tensor().On(nullptr).data<bool>();
}

// `state` gains the op's inputs, and follows the block's writes.
void RunPasses(ControlContext& ctx, NamedValues& state, FunctionRef<bool(uint64_t)> goes_on) {
  const BlockSlots slots(ctx.def().type);
  const Strings& reads = ctx.desc().Input(slots.reads);
  const Strings& writes = ctx.desc().Output("Out");
  for (size_t i = 0; i < reads.size(); ++i) state[reads[i]] = ctx.In(slots.reads, i);
  const bool records = ctx.IsNeeded(slots.tape, 0);
  const Strings& saved = records ? ctx.StringList("saved_vars") : Strings{};
  Strings wanted = writes;
  wanted.insert(wanted.end(), saved.begin(), saved.end());
  StepScopes tape;
  for (uint64_t pass = 0; goes_on(pass); ++pass) {
    std::vector<Variable> results = ctx.RunBlock(state, wanted, pass);
    for (size_t i = 0; i < writes.size(); ++i) state[writes[i]] = std::move(results[i]);
    if (!records) continue;
    NamedValues& step = tape.emplace_back();
    for (size_t i = 0; i < saved.size(); ++i)
      step[saved[i]] = std::move(results[writes.size() + i]);
  }
  for (size_t i = 0; i < writes.size(); ++i) ctx.Set("Out", i, state[writes[i]]);
  ctx.Set(slots.tape, 0, std::move(tape));
}

void RunWhile(ControlContext& ctx) {
  const std::string& condition = ctx.desc().Input("Condition")[0];
  NamedValues state{{condition, ctx.Initialized("Condition")}};
  OARLOCK_CHECK(
      !Holds(state[condition]) || std::ranges::count(ctx.desc().Output("Out"), condition) > 0,
      "its block never writes the condition '", condition, "', so it would never end");
  RunPasses(ctx, state, [&](uint64_t /*pass*/) { return Holds(state[condition]); });
}

void RunBranch(ControlContext& ctx) {
  ctx.Initialized("Cond");
  bool is_taken = true;
  for (size_t i = 0; i < ctx.Count("Cond"); ++i) {
    const Variable& condition = ctx.In("Cond", i);
    is_taken &= ctx.Bool("is_scalar_condition") ? Holds(condition) : condition.tensor().numel() > 0;
  }
  NamedValues state;
  RunPasses(ctx, state, [&](uint64_t pass) { return is_taken && pass == 0; });
}

// What the block only reads is treated as state that passes through unchanged, so its gradient is
// summed over the passes by the same block that carries the rest back.
void DifferentiatePasses(Program& program, OpDesc& forward, OpDesc& gradient) {
  const BlockSlots slots(forward.type);
  OARLOCK_CHECK(!forward.Output(slots.tape).empty(), "a gradient needs its output ", slots.tape);
  const OpCall call = ResolveOp(forward);
  Block& body = program.block(std::get<BlockIndex>(call.attrs.at("sub_block").variant()).index);
  const Strings& reads = forward.Input(slots.reads);
  const Strings& writes = forward.Output("Out");
  Strings variables;
  for (size_t i = 0; i < reads.size(); ++i) {
    const auto var = body.FindVar(reads[i]);
    const bool is_state =
        var && CarriesGradient(var->meta) && std::count(writes.begin(), writes.end(), reads[i]) > 0;
    if (is_state || gradient.Output(slots.gradients).at(i) != kEmptyName)
      variables.push_back(reads[i]);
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

void RunPassesBackwards(ControlContext& ctx) {
  const BlockSlots slots(ctx.def().type);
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
  const StepScopes& tape = ctx.Initialized(slots.tape).steps();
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
    if (!ctx.IsNeeded(slots.gradients, i)) continue;
    const Variable& gradient = carried[x_names[i]];
    ctx.Set(slots.gradients, i,
            gradient.initialized() ? gradient : ZerosLike(ctx.In(slots.reads, i)));
  }
}

// Declares the gradient op too.
OpDeclaration BlockOwner(const std::string& type, std::string_view doc, ControlRule rule) {
  const BlockSlots slots(type);
  OpDeclaration gradient =
      Op(type + "_grad")
          .Doc("Runs the gradient block once for each saved pass, from the last to the first.")
          .Input(slots.reads, kAnyType, kAnything | kList)
          .Input(slots.tape, kAnyType, kAnyKind)
          .Input("Out@GRAD", kAnyType, kAnything | kList)
          .Output(slots.gradients, kOptional | kList)
          .RequiredAttr("sub_block", AttrType::kBlock)
          .Control(RunPassesBackwards);
  for (const char* name : {"x_names", "out_names", "variables", "seeds", "results"})
    gradient.RequiredAttr(name, AttrType::kStrings);
  return Op(type)
      .Doc(Join({doc, " ", slots.reads,
                 " names all that it uses of the enclosing block, and Out those of them that it "
                 "writes."}))
      .Input(slots.reads, kAnyType, kAnything | kList)
      .Output("Out", kOptional | kList)
      .Output(slots.tape, kOptional | kNoGrad)
      .RequiredAttr("sub_block", AttrType::kBlock)
      .Attr("saved_vars", Strings{})
      .Control(rule)
      .BlockGradient(DifferentiatePasses);
}

}  // namespace

OARLOCK_REGISTER() {
  BlockOwner("while", "Runs sub_block while Condition holds.", RunWhile)
      .Input("Condition", kBools, kNoGrad)
      .Attr("is_test", false);

  BlockOwner("conditional_block",
             "Runs sub_block if Cond holds, or without is_scalar_condition if none is empty.",
             RunBranch)
      .Input("Cond", kAnyType, kList | kNoGrad)
      .Attr("is_scalar_condition", false);

  Op("select_input")
      .Doc("X[Mask]. The others need not hold anything.")
      .Input("X", kAnyType, kAnyKind | kList)
      .Input("Mask", kIntegers, kNoGrad)
      .Output("Out")
      .Control([](ControlContext& ctx) {
        const size_t index = IndexIn(ctx, "Mask");
        OARLOCK_CHECK_AS(kIndex, index < ctx.Count("X"), "input Mask must be below ",
                         ctx.Count("X"), ", but got ", index);
        ctx.Set("Out", 0, ctx.In("X", index));
      });
}

}  // namespace oarlock
