// Kernels that filter and compare sequences of tokens.
#include <algorithm>

#include "kernels/cpu/indices.h"
#include "kernels/cpu/sequences.h"
#include "kernels/cpu/types.h"
#include "platform/parallel.h"

namespace oarlock::cpu {
namespace {

// Cut by the input `lengths` if that is given, or else by the LoD of `lod_slot`.
std::vector<Ints> SequencesOf(const KernelContext& ctx, std::string_view slot,
                              std::string_view lengths, std::string_view lod_slot) {
  const Ints tokens = ctx.InputTensor(slot).ToInts();
  std::vector<Ints> sequences;
  if (!ctx.Has(lengths)) {
    const Ints& offsets = InnermostOffsets(ctx, lod_slot);
    for (size_t i = 1; i < offsets.size(); ++i)
      sequences.push_back(Dims(tokens, offsets[i - 1], offsets[i]));
    return sequences;
  }
  const int64_t width = ctx.Input(slot).shape[1];
  for (const int64_t length : ctx.InputTensor(lengths).ToInts()) {
    OARLOCK_CHECK(0 <= length && length <= width, "each ", lengths, " must be from 0 to ", width,
                  ", but got ", length);
    const int64_t first = std::ssize(sequences) * width;
    sequences.push_back(Dims(tokens, first, first + length));
  }
  return sequences;
}

// With the outer levels of `input`. If there are no tokens, the result holds `filler`.
template <class T>
void SetSequences(const KernelContext& ctx, std::string_view input, std::string_view output,
                  const std::vector<Ints>& sequences, const Ints& filler = {}) {
  LoD lod = ctx.InputTensor(input).lod();
  lod.back() = {0};
  Ints tokens;
  for (const Ints& sequence : sequences) {
    tokens.insert(tokens.end(), sequence.begin(), sequence.end());
    lod.back().push_back(std::ssize(tokens));
  }
  if (tokens.empty()) tokens = filler;
  Tensor& out = ctx.AllocateOutput(output, {std::ssize(tokens), 1});
  std::ranges::copy(tokens, out.mutable_data<T>());
  out.set_lod(std::move(lod));
}

template <class T>
void Erase(const KernelContext& ctx) {
  Ints unwanted = ctx.IntList("tokens");
  std::ranges::sort(unwanted);
  std::vector<Ints> sequences = SequencesOf(ctx, "X", {}, "X");
  for (Ints& tokens : sequences)
    std::erase_if(tokens,
                  [&](int64_t token) { return std::ranges::binary_search(unwanted, token); });
  SetSequences<T>(ctx, "X", "Out", sequences);
}

template <class T>
void Align(const KernelContext& ctx) {
  std::vector<Ints> sequences = SequencesOf(ctx, "Input", "InputLength", "Input");
  for (Ints& tokens : sequences) {
    if (ctx.Bool("merge_repeated")) tokens.erase(std::ranges::unique(tokens).begin(), tokens.end());
    std::erase(tokens, ctx.Int("blank"));
  }
  if (!ctx.Has("InputLength")) return SetSequences<T>(ctx, "Input", "Output", sequences, {-1});
  T* out = ctx.Out<T>("Output");
  T* lengths = ctx.Out<T>("OutputLength");
  for (Ints& tokens : sequences) {
    if (lengths != nullptr) *lengths++ = static_cast<T>(tokens.size());
    tokens.resize(ctx.Input("Input").shape[1], ctx.Int("padding_value"));
    out = std::ranges::copy(tokens, out).out;
  }
}

int64_t Levenshtein(const Ints& from, const Ints& to) {
  Ints row = Iota(0, std::ssize(to) + 1);
  for (const int64_t token : from) {
    int64_t diagonal = row[0]++;
    for (size_t j = 0; j < to.size(); ++j) {
      const int64_t replaced = diagonal + (token == to[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, diagonal + 1, row[j] + 1});
    }
  }
  return row.back();
}

void EditDistance(const KernelContext& ctx) {
  const std::vector<Ints> guesses = SequencesOf(ctx, "Hyps", "HypsLength", "Hyps");
  const std::vector<Ints> truths = SequencesOf(ctx, "Refs", "RefsLength", "Refs");
  const int64_t count = *ctx.Out<int64_t>("SequenceNum") = std::ssize(truths);
  const int64_t typical = ctx.Input("Refs").numel() / (count + 1);
  const bool normalized = ctx.Bool("normalized");
  auto* out = ctx.Out<float>("Out");
  ParallelFor(count, GrainFor(typical * typical), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const size_t unit = normalized ? std::max<size_t>(truths[i].size(), 1) : 1;
      out[i] = static_cast<float>(Levenshtein(guesses[i], truths[i])) / static_cast<float>(unit);
    }
  });
}

struct Chunk {
  size_t sequence;
  size_t first;
  size_t last;
  int64_t type;
  auto operator<=>(const Chunk&) const = default;
};

// In ascending order.
std::vector<Chunk> ChunksOf(const KernelContext& ctx, std::string_view slot) {
  const std::string& scheme = ctx.String("chunk_scheme");
  const std::string_view tags = scheme == "IOB"     ? "BI"
                                : scheme == "IOE"   ? "IE"
                                : scheme == "IOBES" ? "BIES"
                                                    : "I";
  const int64_t outside = ctx.Int("num_chunk_types");
  const int64_t labels = AddSizes(MultiplySizes(outside, std::ssize(tags)), 1);
  const std::vector<Ints> sequences = SequencesOf(ctx, slot, "SeqLength", "Label");
  std::vector<Chunk> chunks;
  for (size_t i = 0; i < sequences.size(); ++i) {
    bool is_open = false;
    for (size_t t = 0; t < sequences[i].size(); ++t) {
      const int64_t type = CheckedIndex(sequences[i][t], labels) / std::ssize(tags);
      const char tag = tags[sequences[i][t] % std::ssize(tags)];
      if (is_open && chunks.back().type == type && (tag == 'I' || tag == 'E')) {
        chunks.back().last = t;
      } else if (type != outside) {
        chunks.push_back({i, t, t, type});
      }
      is_open = type != outside && (tag == 'B' || tag == 'I');
    }
  }
  const Ints& excluded = ctx.IntList("excluded_chunk_types");
  std::erase_if(chunks,
                [&](const Chunk& chunk) { return std::ranges::count(excluded, chunk.type) > 0; });
  return chunks;
}

void ChunkEval(const KernelContext& ctx) {
  const std::vector<Chunk> inferred = ChunksOf(ctx, "Inference");
  const std::vector<Chunk> labelled = ChunksOf(ctx, "Label");
  const int64_t correct = std::ranges::count_if(
      inferred, [&](const Chunk& chunk) { return std::ranges::binary_search(labelled, chunk); });
  const auto share = [&](size_t of) {
    return correct == 0 ? 0 : static_cast<float>(correct) / static_cast<float>(of);
  };
  *ctx.Out<float>("Precision") = share(inferred.size());
  *ctx.Out<float>("Recall") = share(labelled.size());
  *ctx.Out<float>("F1-Score") = 2 * share(inferred.size() + labelled.size());
  *ctx.Out<int64_t>("NumInferChunks") = std::ssize(inferred);
  *ctx.Out<int64_t>("NumLabelChunks") = std::ssize(labelled);
  *ctx.Out<int64_t>("NumCorrectChunks") = correct;
}

}  // namespace

OARLOCK_REGISTER() {
  using IdTypes = Types<int32_t, int64_t>;
  IdTypes::Register("sequence_erase", "loop", OARLOCK_FOR_TYPE(Erase));
  IdTypes::Register("ctc_align", "loop", OARLOCK_FOR_TYPE(Align));
  RegisterKernel("edit_distance", kCpu, IdTypes::kSet, "loop", EditDistance);
  RegisterKernel("chunk_eval", kCpu, IdTypes::kSet, "loop", ChunkEval);
}

}  // namespace oarlock::cpu
