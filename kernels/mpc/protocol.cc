#include "kernels/mpc/protocol.h"

#include "framework/program.h"

namespace oarlock::mpc {
namespace {

// Such as "mpc_relu (mpc_sign of [2, 8])".
std::string Describe(const PrepareContext& ctx) {
  std::string_view type = ctx.def().type;
  type.remove_prefix(type.find('.') + 1);
  return Join({ctx.source() != nullptr ? ctx.source()->type : "", " (", type, " of ",
               ctx.Output("Out").shape, ")"});
}

}  // namespace

Words::Words(int64_t count)
    : tensor_(DataType::kUInt64, {count}), data_(tensor_.mutable_data<Word>()), size_(count) {}

Words::Words(int64_t count, Keystream& stream) : Words(count) {
  stream.Fill({data_, static_cast<size_t>(count)});
}

const Word* WordsIn(const KernelContext& ctx, std::string_view slot) {
  return reinterpret_cast<const Word*>(ctx.In<int64_t>(slot));
}

Word* WordsOut(const KernelContext& ctx, std::string_view slot) {
  return reinterpret_cast<Word*>(ctx.Out<int64_t>(slot));
}

void Protocol::Exchange(const Round& round) const {
  OtherParties().Exchange(step_, party_.history.value(), round);
}

Words Protocol::PassBack(const Words& words) const {
  Words received(words.size());
  Exchange({.to_previous = words, .from_next = received});
  return received;
}

void RegisterProtocol(std::string_view op_type, DataTypes dtypes, ProtocolKernel kernel) {
  RegisterKernel(op_type, kCpu, dtypes, "aby3", [kernel](PrepareContext& ctx) -> Kernel {
    const std::string step = Describe(ctx);
    Digest digest;
    digest.Add(ctx.surroundings.shares_digest);
    digest.Add(step);
    return [kernel, step, digest](const KernelContext& run) {
      const std::shared_ptr<Party> party = OtherParties().OwnParty();
      const std::unique_lock turn(party->in_use, std::try_to_lock);
      OARLOCK_CHECK_AS(kState, turn.owns_lock(),
                       "a party runs one program at a time, but another thread is running one");
      party->history.Add(digest.value());
      try {
        kernel(run, Protocol(*party, step));
      } catch (const Error&) {
        OtherParties().Leave(step);
        throw;
      }
    };
  });
}

}  // namespace oarlock::mpc
