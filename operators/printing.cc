// Shows a value, or its gradient, while a Program runs.
#include <cstdio>
#include <mutex>

#include "framework/control_context.h"
#include "framework/executor.h"
#include "operators/declare.h"

namespace oarlock {
namespace {

int64_t CountRun(const ControlContext& ctx) {
  static std::mutex mutex;
  static std::map<std::weak_ptr<const OpDesc>, int64_t, std::owner_less<>> runs;
  const std::lock_guard lock(mutex);
  std::erase_if(runs, [](const auto& entry) { return entry.first.expired(); });
  return ++runs[ctx.identity()];
}

Tensor Converted(const Tensor& tensor, DataType dtype) {
  Operator cast({"prim.cast", {{"X", {"x"}}}, {{"Out", {"out"}}}, {{"dtype", dtype}}});
  Scope scope;
  *scope.Var("x") = tensor.On(nullptr);
  cast.Run(scope, {});
  return scope.Var("out")->tensor();
}

std::string Elements(const Tensor& tensor, int64_t most) {
  const DataType dtype = tensor.dtype();
  const bool is_whole = (kIntegers | kBools).Has(dtype);
  const Tensor wide = Converted(tensor, is_whole ? DataType::kInt64 : DataType::kComplex128);
  std::string text;
  for (int64_t i = 0; i < (most < 0 ? wide.numel() : std::min(most, wide.numel())); ++i) {
    if (i > 0) text += ' ';
    if (is_whole) {
      const int64_t value = wide.data<int64_t>()[i];
      text += dtype == DataType::kUInt64 ? Join({static_cast<uint64_t>(value)}) : Join({value});
    } else {
      const double* parts = reinterpret_cast<const double*>(wide.raw()) + 2 * i;
      text += kComplexes.Has(dtype) ? Join({"(", parts[0], ",", parts[1], ")"}) : Join({parts[0]});
    }
  }
  return text;
}

void Print(ControlContext& ctx, std::string_view input, std::string_view output, bool forward) {
  const Variable& value = ctx.Initialized(input);
  ctx.Set(output, 0, value);
  if (ctx.String("print_phase") == (forward ? "BACKWARD" : "FORWARD")) return;
  if (ctx.Int("first_n") > 0 && CountRun(ctx) > ctx.Int("first_n")) return;
  const Tensor& tensor = value.tensor();
  std::string text;
  const auto field = [&](bool wanted, const char* label, const Piece& content) {
    if (wanted) text += Join({label, content, "\n"});
  };
  std::string lod;
  for (const Ints& level : tensor.lod()) lod += Join({lod.empty() ? "" : ", ", level});
  const std::string& name = ctx.desc().Input("In")[0];
  field(ctx.Bool("print_tensor_name"), "Variable: ", forward ? name : GradName(name));
  field(!ctx.String("message").empty(), "  - message: ", ctx.String("message"));
  field(ctx.Bool("print_tensor_lod"), "  - lod: ", Join({"[", lod, "]"}));
  field(ctx.Bool("print_tensor_shape"), "  - shape: ", tensor.shape());
  field(ctx.Bool("print_tensor_layout"), "  - layout: ", "NCHW");
  field(ctx.Bool("print_tensor_type"), "  - dtype: ", tensor.dtype());
  text += Join({"  - data: [", Elements(tensor, ctx.Int("summarize")), "]\n"});
  // One write, so that threads do not mix their lines.
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
}

OpDeclaration Printer(std::string_view type, std::string_view doc) {
  OpDeclaration op = Op(type)
                         .Doc(doc)
                         .Input("In")
                         .RequiredAttr("first_n", AttrType::kInt)
                         .RequiredAttr("message", AttrType::kString)
                         .RequiredAttr("summarize", AttrType::kInt);
  for (const char* field : {"name", "type", "shape", "layout", "lod"})
    op.Attr(Join({"print_tensor_", field}), true);
  return op.Attr("print_phase", "BOTH").Attr("is_forward", true);
}

void CheckPhase(const OpContext& ctx) {
  ctx.Choice("print_phase", {"FORWARD", "BACKWARD", "BOTH"});
}

}  // namespace

OARLOCK_REGISTER() {
  Printer(
      "print",
      "In itself. The first_n runs write `summarize` of its elements to the standard output; -1 "
      "means all, for both.")
      .Effects()
      .Output("Out")
      .InferShape([](ShapeContext& ctx) {
        CheckPhase(ctx);
        ctx.Set("Out", ctx.Input("In"));
      })
      .Control([](ControlContext& ctx) {
        CheckPhase(ctx);
        Print(ctx, "In", "Out", ctx.Bool("is_forward"));
      });

  Printer("print_grad", "The gradient of print.")
      .Input("Out@GRAD")
      .Output("In@GRAD", kOptional)
      .Control([](ControlContext& ctx) { Print(ctx, "Out@GRAD", "In@GRAD", /*forward=*/false); });
}

}  // namespace oarlock
