#include "compiler/backends/cpu/dot_products.h"

#include <algorithm>
#include <array>

#include "compiler/backends/cpu/arithmetic.h"

namespace ingot::cpu {
namespace {

struct Row {
  std::string_view feature;
  int lanes;
  loop::DotProduct instruction;
};

constexpr auto kRows = [] {
  using enum DType;
  return std::to_array<Row>({
      {"sse4.2", 4, {"pmaddwd", I16, I16, 2, I32, 1, "llvm.x86.sse2.pmadd.wd", false}},
      {"avx2", 8, {"vpmaddwd", I16, I16, 2, I32, 1, "llvm.x86.avx2.pmadd.wd", false}},
      {"avx512bw", 16, {"vpmaddwd", I16, I16, 2, I32, 1, "llvm.x86.avx512.pmaddw.d.512", false}},
  });
}();

/// The elements of each lane's word, as a longer vector of `wanted`.
Value elementsOf(Value words, const loop::Format& format, DType wanted) {
  Builder& builder = *words.builder;
  return builder.convert(builder.bitcast(words, elementOf(format.element)), elementOf(wanted),
                         isUnsigned(format.element));
}

/// One element of each lane's word, as i32.
Value elementOfWord(Value words, const loop::Format& format, int position) {
  const int bits = bitWidth(elementOf(format.element));
  words = words.builder->convert(words, Element::I32);
  const Value top = apply(Op::Shl, {words, constantLike(words, 32 - (bits * (position + 1)))});
  return apply(isUnsigned(format.element) ? Op::ShrUnsigned : Op::Shr, {top, constantLike(words, 32 - bits)});
}

}  // namespace

std::vector<loop::DotProduct> dotProductsOf(std::span<const std::string> features, int lanes) {
  std::vector<loop::DotProduct> instructions;
  for (const Row& row : kRows) {
    if (row.lanes == lanes && std::ranges::count(features, row.feature) > 0)
      instructions.push_back(row.instruction);
  }
  return instructions;
}

WordMultiplier::WordMultiplier(const loop::Target& target, const loop::Format& left,
                               const loop::Format& right)
    : left_(left), right_(right), instruction_(target.dotProductFor(left, right)) {}

Value WordMultiplier::multiplyAdd(Value left, Value right, Value sum) const {
  if (instruction_.depth == 1) return fma(left, right, sum);
  if (instruction_.intrinsic.empty()) {
    for (int position = 0; position < instruction_.depth; ++position)
      sum = sum + (elementOfWord(left, left_, position) * elementOfWord(right, right_, position));
    return sum;
  }
  Values operands = {elementsOf(left, left_, instruction_.left),
                     elementsOf(right, right_, instruction_.right)};
  if (instruction_.accumulates) operands.insert(operands.begin(), sum);
  const Value result = sum.builder->intrinsic(instruction_.intrinsic, operands, sum.element, sum.lanes);
  return instruction_.accumulates ? result : sum + result;
}

}  // namespace ingot::cpu
