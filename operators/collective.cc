// Paddle's ops among the ranks of a job.
#include "operators/collective.h"

#include "framework/communicator.h"
#include "operators/declare.h"
#include "operators/moves.h"

namespace oarlock {
namespace {

using Rule = Value (*)(const Builder&, Value);
using ShapeOfResult = Shape (*)(const ShapeContext&);

Shape Same(const ShapeContext& ctx) { return ctx.Input("X").shape; }
int64_t Ranks(const OpContext& ctx) { return IntAtLeast(ctx, "nranks", 1); }

void CheckRing(const OpContext& ctx) {
  OARLOCK_CHECK(!ctx.HasAttr("ring_id") || ctx.Int("ring_id") == 0,
                "ring_id must be 0, the ring of all ranks, but got ", ctx.Int("ring_id"));
}

// A program may be built in another world than it runs in, so these wait for the run.
void CheckWorld(const Builder& b) {
  OARLOCK_CHECK(!b.HasAttr("nranks") || b.Int("nranks") == WorldSize(), "nranks must be ",
                WorldSize(), ", the number of ranks, but got ", b.Int("nranks"));
  OARLOCK_CHECK(!b.HasAttr("rank") || b.Int("rank") == OwnRank(), "rank must be ", OwnRank(),
                ", that of this process, but got ", b.Int("rank"));
}

OpDeclaration Collective(std::string_view type, std::string_view doc, DataTypes dtypes,
                         ShapeOfResult shape, std::function<Value(const Builder&, Value)> rule) {
  return Op(type)
      .Doc(doc)
      .Input("X", dtypes)
      .Output("Out")
      .Effects()
      .InferShape([shape](ShapeContext& ctx) {
        CheckRing(ctx);
        ctx.Set("Out", {ctx.Input("X").dtype, shape(ctx)});
      })
      .Decompose({"prim.collective"}, [rule = std::move(rule)](Builder& b) {
        CheckWorld(b);
        b.Set("Out", rule(b, b.In("X")));
      });
}

OpDeclaration OnRing(OpDeclaration op, bool on_calc_stream = false) {
  return op.Attr("ring_id", 0).Attr("use_calc_stream", on_calc_stream);
}

BuildRule GradientBy(Rule rule) {
  return [rule](Builder& b) { b.SetGrad("X", rule(b, b.Grad("Out"))); };
}

Value Stacked(Value x) { return AcrossRanks(Reshape(x, Spliced(x.shape(), 0, 0, {1})), "gather"); }

Value Reduced(Value x, const std::string& kind) {
  if (kind != "prod") return AcrossRanks(x, kind.c_str());
  // Its gradient needs the others' factors.
  return Reshape(Call("prim.reduce_prod", {Stacked(x)}, {{"axes", Ints{0}}}), x.shape());
}

Value OwnPart(Value x, int64_t axis) {
  const int64_t size = x.shape()[axis] / WorldSize();
  return SliceAxis(x, axis, OwnRank() * size, size);
}

Value OwnColumns(const Builder& /*b*/, Value x) { return OwnPart(x, x.rank() - 1); }

Value AllColumns(const Builder& /*b*/, Value x) {
  return MoveAxis(AcrossRanks(MoveAxis(x, x.rank() - 1, 0), "gather"), 0, x.rank() - 1);
}

Value FromRoot(const Builder& b, Value x) { return AcrossRanks(x, "broadcast", b.Int("root")); }

void DeclareReductions(const std::string& kind) {
  const DataTypes dtypes = kind == "sum" ? kNumbers : kReals;
  OpDeclaration everywhere =
      OnRing(Collective("c_allreduce_" + kind, "The " + kind + " of X over all ranks.", dtypes,
                        Same, [kind](const Builder& /*b*/, Value x) { return Reduced(x, kind); }));
  everywhere.Attr("use_model_parallel", false);
  if (kind == "sum") {
    everywhere.Gradient(GradientBy([](const Builder& b, Value grad) {
      return b.Bool("use_model_parallel") ? grad : AcrossRanks(grad, "sum");
    }));
  }

  const auto on_root = [kind](const Builder& b, Value x) {
    const int64_t root = IntAtLeast(b, "root_id", 0);
    OARLOCK_CHECK(root < WorldSize(), "root_id must be one of ", WorldSize(), " ranks, but got ",
                  root);
    return Where(Full(b, {}, DataType::kBool, OwnRank() == root ? 1 : 0), Reduced(x, kind), 0);
  };
  OnRing(Collective("c_reduce_" + kind,
                    "The " + kind + " of X over all ranks on root_id, and zeros on the others.",
                    dtypes, Same, on_root))
      .Attr("root_id", 0);
}

// The ops are ordered without these.
OpDeclaration StreamOp(std::string_view type, unsigned list) {
  return Op(type)
      .Doc("X, which is whole whenever an op reads it.")
      .Input("X", kAnyType, list)
      .Output("Out", list)
      .MovesData()
      .InferShape([](ShapeContext& ctx) {
        CheckRing(ctx);
        for (size_t i = 0; i < ctx.Count("X"); ++i) ctx.Append("Out", ctx.Input("X", i));
      })
      .Decompose({"prim.reshape"}, [](Builder& b) { b.Set("Out", b.Ins("X")); });
}

void DeclareParts() {
  const ShapeOfResult fewer_rows = [](const ShapeContext& ctx) {
    return OverRanks(ctx.Input("X"), 0, Ranks(ctx));
  };
  OnRing(Collective(
             "c_allgather", "All ranks' X, along the first axis.", kAnyType,
             [](const ShapeContext& ctx) { return TimesRanks(ctx.Input("X"), 0, Ranks(ctx)); },
             [](const Builder& /*b*/, Value x) { return AcrossRanks(x, "gather"); }))
      .RequiredAttr("nranks", AttrType::kInt);
  OnRing(Collective("c_reducescatter", "This rank's part of the rows of the sum over all ranks.",
                    kNumbers, fewer_rows,
                    [](const Builder& /*b*/, Value x) { return AcrossRanks(x, "scatter_sum"); }))
      .Attr("nranks", 1);
  OnRing(Collective("c_scatter", "This rank's part of the rows of the root's X.", kAnyType,
                    fewer_rows,
                    [](const Builder& b, Value x) { return OwnPart(FromRoot(b, x), 0); }))
      .Attr("root", 0)
      .Attr("nranks", 0);
  OnRing(Collective("alltoall", "This rank's part of the rows of each rank's X.", kAnyType, Same,
                    [](const Builder& /*b*/, Value x) { return AcrossRanks(x, "exchange"); }));
}

// Here all ranks compute one loss together, so a gradient does not add theirs up.
void DeclareModelParallel() {
  const auto with_rank = [](OpDeclaration op) {
    return op.Attr("rank", 0).Attr("nranks", 1).Attr("use_model_parallel", true);
  };
  const ShapeOfResult wider = [](const ShapeContext& ctx) {
    return TimesRanks(ctx.Input("X"), ctx.Input("X").rank() - 1, Ranks(ctx));
  };
  const ShapeOfResult narrower = [](const ShapeContext& ctx) {
    return OverRanks(ctx.Input("X"), ctx.Input("X").rank() - 1, Ranks(ctx));
  };
  with_rank(OnRing(Collective("c_concat", "All ranks' X, along the last axis.", kAnyType, wider,
                              AllColumns),
                   true))
      .Gradient(GradientBy(OwnColumns));
  with_rank(OnRing(Collective("c_split", "This rank's part of the last axis of X.", kAnyType,
                              narrower, OwnColumns)))
      .Gradient(GradientBy(AllColumns));
  OnRing(Collective("c_identity", "X, whose gradient is summed over all ranks.", kAnyType, Same,
                    [](const Builder& /*b*/, Value x) { return Reshape(x, x.shape()); }),
         true)
      .Attr("use_model_parallel", true)
      .Gradient(GradientBy([](const Builder&, Value grad) { return AcrossRanks(grad, "sum"); }));
}

}  // namespace

OARLOCK_REGISTER() {
  for (const char* kind : {"sum", "max", "min", "prod"}) DeclareReductions(kind);
  DeclareParts();
  DeclareModelParallel();

  OnRing(Collective("c_broadcast", "The root's X.", kAnyType, Same, FromRoot)).Attr("root", 0);
  Collective("broadcast", "The root's X.", kAnyType, Same, FromRoot)
      .Attr("sync_mode", false)
      .Attr("root", 0);
  Collective(
      "allreduce", "Over all ranks, by reduce_type: 0 the sum, 1 prod, 2 max, 3 min.", kReals, Same,
      [](const Builder& b, Value x) {
        const Strings kinds{"sum", "prod", "max", "min"};
        const int64_t type = IntAtLeast(b, "reduce_type", 0);
        OARLOCK_CHECK(type < std::ssize(kinds), "reduce_type must be 0 to 3, but got ", type);
        return Reduced(x, kinds[type]);
      })
      .Attr("reduce_type", 0)
      .Attr("sync_mode", false);
  Collective("barrier", "X, once all ranks have come this far.", kAnyType, Same,
             [](const Builder& b, Value x) {
               AcrossRanks(Full(b, {0}, DataType::kFloat32, 0), "sum");
               return Reshape(x, x.shape());
             })
      .Attr("ring_id", 0)
      .Gradient(GradientBy([](const Builder& /*b*/, Value grad) { return grad; }));

  StreamOp("c_sync_calc_stream", 0);
  for (const char* type : {"c_sync_comm_stream", "c_wait_comm", "c_wait_compute"})
    StreamOp(type, kList).Attr("ring_id", 0);
}

}  // namespace oarlock
