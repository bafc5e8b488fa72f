// Contractions over named dimensions, each done as a matrix product.
#include <algorithm>
#include <cctype>

#include "ir/ops/families.h"
#include "ir/primitives/shape_rules.h"

namespace ingot::ops {
namespace {

/// A tensor with a label for each dimension. The dimensions under an ellipsis count up to -1.
struct Labelled {
  Tensor tensor;
  Dims labels;

  int64_t dimOf(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }
  const Sym& sizeOf(int64_t label) const { return tensor.size(dimOf(label)); }
  Dims dimsOf(const Dims& some) const {
    Dims dims;
    for (const int64_t label : some) dims.push_back(dimOf(label));
    return dims;
  }
  Shape sizesOf(const Dims& some) const { return sizesAt(tensor, dimsOf(some)); }
  Tensor ordered(const Dims& order) const { return permute(tensor, dimsOf(order)); }
};

Dims concatenated(std::initializer_list<Dims> lists) {
  Dims all;
  for (const Dims& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Takes the diagonal of each repeated label.
Labelled withDistinctLabels(Labelled x) {
  for (int64_t dim = 0; dim < std::ssize(x.labels);) {
    const int64_t label = x.labels[dim];
    const int64_t first = x.dimOf(label);
    if (first == dim) {
      ++dim;
      continue;
    }
    checkEqual(x.tensor.size(first), x.tensor.size(dim), "the sizes under a repeated subscript");
    x.tensor = moveDim(diagonal(x.tensor, 0, first, dim), -1, first);
    x.labels.erase(x.labels.begin() + dim);
  }
  return x;
}

Labelled summedExcept(const Labelled& x, const Dims& needed) {
  Dims kept;
  Dims summed;
  for (const int64_t label : x.labels) (contains(needed, label) ? kept : summed).push_back(label);
  if (summed.empty()) return x;
  return {.tensor = sum(x.tensor, x.dimsOf(summed)), .labels = kept};
}

/// Multiplies, and sums over every label that is not `needed`.
Labelled contract(Labelled a, Labelled b, const Dims& needed) {
  const DType type = resultType({a.tensor, b.tensor});
  a = summedExcept(a, concatenated({needed, b.labels}));
  b = summedExcept(b, concatenated({needed, a.labels}));
  Dims batch;
  Dims inner;
  Dims rows;
  Dims columns = b.labels;
  for (const int64_t label : a.labels) {
    const bool shared = std::erase(columns, label) > 0;
    Dims& sharedRole = contains(needed, label) ? batch : inner;
    (shared ? sharedRole : rows).push_back(label);
  }
  const Shape innerSizes = broadcastShapes(a.sizesOf(inner), b.sizesOf(inner));
  const auto matrices = [&](const Labelled& x, const Dims& outer) {
    const Tensor whole = expanded(x.ordered(concatenated({batch, outer, inner})),
                                  joined(x.sizesOf(concatenated({batch, outer})), innerSizes));
    return reshaped(convert(whole, type),
                    joined(x.sizesOf(batch), {product(x.sizesOf(outer)), product(innerSizes)}));
  };
  const Tensor left = matrices(a, rows);
  const Tensor right = transpose(matrices(b, columns), -2, -1);
  const Tensor result = inner.empty() ? left * right : matmul(left, right);
  const Shape sizes =
      joined(leadingSizes(result, std::ssize(batch)), joined(a.sizesOf(rows), b.sizesOf(columns)));
  return {.tensor = reshaped(result, sizes), .labels = concatenated({batch, rows, columns})};
}

/// From left to right.
Tensor contractAll(const std::vector<Labelled>& operands, const Dims& output) {
  Labelled result = withDistinctLabels(operands[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    Dims needed = output;
    for (size_t later = i + 1; later < operands.size(); ++later)
      needed = concatenated({needed, operands[later].labels});
    result = contract(result, withDistinctLabels(operands[i]), needed);
  }
  return summedExcept(result, output).ordered(output);
}

Dims parseSubscripts(std::string_view text, int64_t ellipsisRank) {
  Dims labels;
  for (size_t i = 0; i < text.size(); ++i) {
    if (std::isalpha(static_cast<unsigned char>(text[i])) != 0) {
      labels.push_back(text[i]);
    } else if (text.substr(i).starts_with("...") && text.find('.') == i) {
      labels = concatenated({labels, dimRange(-ellipsisRank, 0)});
      i += 2;
    } else {
      fail("the subscripts '{}' may hold only letters and one ellipsis", text);
    }
  }
  return labels;
}

Tensor einsum(std::string equation, const Tensors& tensors, Ignored /*path*/) {
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  if (std::ranges::count(rest, ',') + 1 != std::ssize(tensors))
    fail("the equation '{}' does not describe {} operands", equation, tensors.size());
  std::vector<Labelled> operands;
  Dims all;
  for (const Tensor& x : tensors) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(term.size() + 1, rest.size()));
    const Dims labels = parseSubscripts(term, x.rank() - std::ssize(parseSubscripts(term, 0)));
    if (std::ssize(labels) != x.rank())
      fail("the subscripts '{}' do not fit sizes {}", term, toString(x.sizes()));
    operands.push_back({.tensor = x, .labels = labels});
    all = concatenated({all, labels});
  }
  std::ranges::sort(all);
  const int64_t ellipsisRank = all.empty() ? 0 : std::max<int64_t>(-all.front(), 0);
  Dims output =
      parseSubscripts(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), ellipsisRank);
  for (const int64_t label : all) {
    if (arrow == std::string::npos && label > 0 && std::ranges::count(all, label) == 1)
      output.push_back(label);
  }
  for (const int64_t label : output) {
    if (!contains(all, label) || std::ranges::count(output, label) > 1) {
      fail("each output subscript of '{}' must appear once there, and also in an operand", equation);
    }
  }
  return contractAll(operands, output);
}

Tensor tensorDot(const Tensor& a, const Tensor& b, const Dims& dimsA, const Dims& dimsB) {
  if (dimsA.size() != dimsB.size()) fail("cannot contract {} dimensions with {}", dimsA.size(), dimsB.size());
  const Dims left = dimRange(0, a.rank());
  Dims right = dimRange(a.rank(), a.rank() + b.rank());
  const Dims shared = wrapDims(dimsA, a.rank());
  const Dims places = wrapDims(dimsB, b.rank());
  for (size_t i = 0; i < shared.size() && !left.empty() && !right.empty(); ++i) right[places[i]] = shared[i];
  Dims output = concatenated({left, right});
  std::erase_if(output, [&](int64_t label) { return label < a.rank() && contains(shared, label); });
  return contractAll({{a, left}, {b, right}}, output);
}

Tensor bilinear(const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias) {
  const Tensor result = inFormat(einsum("...i,oij,...j->...o", {a, weight, b}, {}));
  return bias.defined() ? result + bias : result;
}

/// Each operand lacks the dimensions that its list names.
Tensor trilinear(const Tensor& a, const Tensor& b, const Tensor& c, const Dims& missingA,
                 const Dims& missingB, const Dims& missingC, const Dims& summed, Ignored /*unrollDim*/) {
  const int64_t rank = a.rank() + std::ssize(missingA);
  const auto allBut = [rank](const Dims& dims) {
    Dims labels = dimRange(0, rank);
    for (const int64_t dim : wrapDims(dims, rank)) std::erase(labels, dim);
    return labels;
  };
  requireRank(b, rank - std::ssize(missingB), "the second operand");
  requireRank(c, rank - std::ssize(missingC), "the third operand");
  return inFormat(
      contractAll({{a, allBut(missingA)}, {b, allBut(missingB)}, {c, allBut(missingC)}}, allBut(summed)));
}

Tensor kronecker(const Tensor& a, const Tensor& b) {
  const int64_t rank = std::max(a.rank(), b.rank());
  const Shape outer = withRank(a, rank).sizes();
  const Shape inner = withRank(b, rank).sizes();
  Shape left;
  Shape right;
  Shape merged;
  for (int64_t dim = 0; dim < rank; ++dim) {
    left = joined(left, {outer[dim], 1});
    right = joined(right, {1, inner[dim]});
    merged.push_back(outer[dim] * inner[dim]);
  }
  return reshaped(reshaped(a, left) * reshaped(b, right), merged);
}

}  // namespace

void addEinsumOperators(OperatorTable& table) {
  table.add("aten::einsum(str equation, Tensor[] tensors, *, int[]? path=None) -> Tensor", einsum);
  table.add("aten::tensordot(Tensor self, Tensor other, int[] dims_self, int[] dims_other) -> Tensor",
            tensorDot);
  addBinary(table, "inner", [](const Tensor& a, const Tensor& b) {
    return a.rank() == 0 || b.rank() == 0 ? a * b : tensorDot(a, b, {-1}, {-1});
  });
  table.add("aten::bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor",
            bilinear);
  table.add(
      "aten::_trilinear(Tensor i1, Tensor i2, Tensor i3, int[] expand1, int[] expand2, int[] expand3, int[] "
      "sumdim, int unroll_dim=1) -> Tensor",
      trilinear);
  addBinary(table, "kron", kronecker);
}

}  // namespace ingot::ops
