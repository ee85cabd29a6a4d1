// Einstein summation, as matrix products from left to right.
#include <algorithm>
#include <map>

#include "operators/declare.h"

namespace oarlock {
namespace {

// A label for each axis: its letter, or within "..." its position counted back from -1.
using Labels = Ints;

bool Contains(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

class Equation {
 public:
  explicit Equation(const OpContext& ctx) : text_(ctx.String("equation")) {
    std::erase(text_, ' ');
    const size_t arrow = text_.find("->");
    Strings terms(1);
    for (const char letter : text_.substr(0, arrow)) {
      if (letter == ',') {
        terms.emplace_back();
      } else {
        terms.back() += letter;
      }
    }
    OARLOCK_CHECK(terms.size() == ctx.Count("Operands"), "the equation '", text_, "' needs ",
                  terms.size(), " operands, but got ", ctx.Count("Operands"));
    for (size_t i = 0; i < terms.size(); ++i) AddOperand(terms[i], ctx.Input("Operands", i));
    result = arrow == std::string::npos ? ImpliedResult() : StatedResult(text_.substr(arrow + 2));
  }

  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  std::vector<Labels> operands;
  Labels result;

 private:
  // "..." stands for `dotted` axes.
  Labels Parse(const std::string& term, int64_t dotted) const {
    Labels labels;
    const size_t dots = term.find("...");
    for (size_t i = 0; i < term.size(); ++i) {
      if (i == dots) {
        labels = Concatenated(labels, Iota(-dotted, 0));
        i += 2;
        continue;
      }
      const char c = term[i];
      OARLOCK_CHECK(('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z'),
                    "a term must be letters with at most one '...', but the equation is '", text_,
                    "'");
      labels.push_back(c);
    }
    return labels;
  }

  void AddOperand(const std::string& term, const TensorMeta& operand) {
    const int64_t dotted = std::max<int64_t>(operand.rank() - std::ssize(Parse(term, 0)), 0);
    const Labels& labels = operands.emplace_back(Parse(term, dotted));
    OARLOCK_CHECK(std::ssize(labels) == operand.rank(), "the term '", term,
                  "' must label each axis of its operand, but that is ", operand);
    dotted_ = std::max(dotted_, dotted);
    for (size_t axis = 0; axis < labels.size(); ++axis) {
      const int64_t size = operand.shape[axis];
      const int64_t on_diagonal =
          operand.shape[std::ranges::find(labels, labels[axis]) - labels.begin()];
      int64_t& known = sizes_.try_emplace(labels[axis], size).first->second;
      OARLOCK_CHECK(
          MayEqual(size, on_diagonal) && (size == 1 || known == 1 || MayEqual(size, known)),
          "axes of one label must agree in size, but in '", text_, "' axis ", axis, " of ", operand,
          " meets one of ", known);
      known = BroadcastShapes({known}, {size})[0];
    }
  }

  // The dotted axes, then the letters that stand once, in alphabetical order.
  Labels ImpliedResult() const {
    Labels all;
    for (const Labels& labels : operands) all = Concatenated(all, labels);
    Labels labels;
    for (const auto& [label, size] : sizes_) {
      if (label < 0 || std::ranges::count(all, label) == 1) labels.push_back(label);
    }
    return labels;
  }

  Labels StatedResult(const std::string& term) const {
    Labels labels = Parse(term, dotted_);
    for (const int64_t label : labels) {
      OARLOCK_CHECK(
          sizes_.contains(label) && std::ranges::count(labels, label) == 1,
          "the result must take its letters from the operands, each once, but the equation is '",
          text_, "'");
    }
    return labels;
  }

  std::string text_;
  std::map<int64_t, int64_t> sizes_;
  int64_t dotted_ = 0;
};

struct Term {
  Value value;
  Labels labels;

  // Its labels that are, or are not, among the others.
  Labels Among(const Labels& others, bool wanted = true) const {
    Labels found = labels;
    std::erase_if(found, [&](int64_t label) { return Contains(others, label) != wanted; });
    return found;
  }

  Ints AxesOf(const Labels& some) const {
    Ints axes;
    for (const int64_t label : some)
      axes.push_back(std::ranges::find(labels, label) - labels.begin());
    return axes;
  }
};

// Gives the term each label once, by taking diagonals, and none on an axis that only broadcasts.
Term Simplified(Term term, const Equation& equation) {
  Labels labels;
  Shape shape;
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    const int64_t size = term.value.shape()[axis];
    if (size == 1) continue;
    labels.push_back(term.labels[axis]);
    shape.push_back(size);
  }
  term = {Reshape(term.value, shape), labels};
  for (const int64_t label : labels) {
    const int64_t repeats = std::ranges::count(term.labels, label);
    if (repeats == 1) continue;
    Ints order = Iota(0, term.value.rank());
    std::ranges::stable_partition(order, [&](int64_t axis) { return term.labels[axis] == label; });
    const Labels rest = term.Among({label}, false);
    const int64_t size = equation.ShapeOf({label})[0];
    Ints diagonal(size, 0);
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t repeat = 0; repeat < repeats; ++repeat) diagonal[i] = diagonal[i] * size + i;
    }
    const Value rows = Reshape(Transpose(term.value, order),
                               Concatenated({Numel(Shape(repeats, size))}, equation.ShapeOf(rest)));
    const Value index =
        CallAll(*rows.emitter, "prim.constant", {},
                {{"shape", Shape{size}}, {"dtype", DataType::kInt64}, {"ints", diagonal}})[0];
    term = {Call("prim.gather", {rows, index}), Concatenated({label}, rest)};
  }
  return term;
}

Term SummedTo(const Term& term, const Labels& needed, const Equation& equation) {
  const Labels kept = term.Among(needed);
  return {Reshape(Sum(term.value, term.AxesOf(term.Among(needed, false))), equation.ShapeOf(kept)),
          kept};
}

// The product of two terms, summed over the labels that are not `needed` later.
Term Contracted(Term left, Term right, const Labels& needed, const Equation& equation) {
  left = SummedTo(left, Concatenated(needed, right.labels), equation);
  right = SummedTo(right, Concatenated(needed, left.labels), equation);
  const Term shared{{}, left.Among(right.labels)};
  const Labels batch = shared.Among(needed);
  const Labels inner = shared.Among(needed, false);
  const Labels rows = left.Among(right.labels, false);
  const Labels columns = right.Among(left.labels, false);
  const auto count = [&](const Labels& labels) { return Numel(equation.ShapeOf(labels)); };
  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    const Ints axes = term.AxesOf(Concatenated(Concatenated(batch, down), across));
    return Reshape(Transpose(term.value, axes), {count(batch), count(down), count(across)});
  };
  const Value x = matrices(left, rows, inner);
  const Value y = matrices(right, inner, columns);
  const Labels labels = Concatenated(Concatenated(batch, rows), columns);
  return {Reshape(inner.empty() ? x * y : Matmul(x, y), equation.ShapeOf(labels)), labels};
}

void DecomposeEinsum(Builder& b) {
  const Equation equation(b);
  const auto operand = [&](size_t i) {
    return Simplified({b.In("Operands", i), equation.operands[i]}, equation);
  };
  const size_t count = b.Count("Operands");
  Term product = operand(0);
  for (size_t i = 1; i < count; ++i) {
    Labels needed = equation.result;
    for (size_t later = i + 1; later < count; ++later)
      needed = Concatenated(needed, equation.operands[later]);
    product = Contracted(product, operand(i), needed, equation);
  }
  product = SummedTo(product, equation.result, equation);
  const Labels ordered = Term{{}, equation.result}.Among(product.labels);
  b.Set("Out", Reshape(Transpose(product.value, product.AxesOf(ordered)), b.Output("Out").shape));
  const Values unused(count, Full(b, {0}, product.value.dtype(), 0));
  b.Set("InnerCache", unused);
  b.Set("XShape", unused);
}

}  // namespace

OARLOCK_REGISTER() {
  Op("einsum")
      .Doc("NumPy's einsum, contracted from left to right. InnerCache and XShape are empty.")
      .Input("Operands", kNumbers, kList)
      .Output("Out")
      .Output("InnerCache", kList | kIntermediate | kNoGrad)
      .Output("XShape", kList | kIntermediate | kNoGrad)
      .RequiredAttr("equation", AttrType::kString)
      .GradientReads({"Operands"})
      .InferShape([](ShapeContext& ctx) {
        ctx.ExpectSameType("Operands", "Operands");
        const Equation equation(ctx);
        const DataType dtype = ctx.Input("Operands").dtype;
        ctx.Set("Out", {dtype, AtLeastRankOne(equation.ShapeOf(equation.result))});
        for (size_t i = 0; i < ctx.Count("Operands"); ++i) {
          ctx.Append("InnerCache", {dtype, {0}});
          ctx.Append("XShape", {dtype, {0}});
        }
      })
      .Decompose({"prim.matmul"}, DecomposeEinsum);
}

}  // namespace oarlock
