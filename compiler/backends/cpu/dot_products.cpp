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
  /// If it is not empty, the row holds only for processors whose name starts so.
  std::string_view family;
};

constexpr std::string_view kMadd128 = "llvm.x86.sse2.pmadd.wd";
constexpr std::string_view kMadd256 = "llvm.x86.avx2.pmadd.wd";
constexpr std::string_view kMadd512 = "llvm.x86.avx512.pmaddw.d.512";
constexpr std::string_view kDotBf16 = "llvm.x86.avx512bf16.dpbf16ps.512";

constexpr auto kRows = [] {
  using enum DType;
  return std::to_array<Row>({
      // The first of those with the least cost is taken.
      {"avxvnni", 8, {"vpdpwssd", I16, I16, 2, I32, 1, "llvm.x86.avx512.vpdpwssd.256"}},
      {"avx512vnni", 16, {"vpdpwssd", I16, I16, 2, I32, 1, "llvm.x86.avx512.vpdpwssd.512"}},
      {"sse4.2", 4, {"pmaddwd", I16, I16, 2, I32, 1, kMadd128, false}},
      {"avx2", 8, {"vpmaddwd", I16, I16, 2, I32, 1, kMadd256, false}},
      {"avx512bw", 16, {"vpmaddwd", I16, I16, 2, I32, 1, kMadd512, false}},
      {"sse4.2", 4, {"pmaddubsw", U8, I8, 4, I32, 2, "llvm.x86.ssse3.pmadd.ub.sw.128", false, kMadd128}},
      {"avx2", 8, {"vpmaddubsw", U8, I8, 4, I32, 2, "llvm.x86.avx2.pmadd.ub.sw", false, kMadd256}},
      {"avx512bw", 16, {"vpmaddubsw", U8, I8, 4, I32, 2, "llvm.x86.avx512.pmaddubs.w.512", false, kMadd512}},
      {"avxvnni", 8, {"vpdpbusd", U8, I8, 4, I32, 1, "llvm.x86.avx512.vpdpbusd.256"}},
      {"avx512vnni", 16, {"vpdpbusd", U8, I8, 4, I32, 1, "llvm.x86.avx512.vpdpbusd.512"}},
      {"avx512bf16", 16, {"vdpbf16ps", BF16, BF16, 2, F32, 1, kDotBf16}, "znver"},
      // Intel's cores are reported to run it slower than two f32 multiply-adds.
      {"avx512bf16", 16, {"vdpbf16ps", BF16, BF16, 2, F32, 2.25, kDotBf16}},
      {"dotprod", 4, {"sdot", I8, I8, 4, I32, 1, "llvm.aarch64.neon.sdot"}},
      {"i8mm", 4, {"usdot", U8, I8, 4, I32, 1, "llvm.aarch64.neon.usdot"}},
      {"bf16", 4, {"bfdot", BF16, BF16, 2, F32, 1, "llvm.aarch64.neon.bfdot"}},
  });
}();

constexpr auto kMatrixRows = [] {
  using enum DType;
  return std::to_array<Row>({
      {"amx-int8", 16, {"tdpbusd", U8, I8, 4, I32, 0.125, "llvm.x86.tdpbusd"}},
      {"amx-bf16", 16, {"tdpbf16ps", BF16, BF16, 2, F32, 0.125, "llvm.x86.tdpbf16ps"}},
  });
}();

Value shift(Op op, Value value, int count) {
  return count == 0 ? value : apply(op, {value, constantLike(value, count)});
}

/// The integer element at `position` of each lane.
Value elementOfLane(Value lanes, const loop::Format& format, int position) {
  const int bits = bitWidth(elementOf(format.element));
  const int rest = bitWidth(lanes.element) - bits;
  return shift(isUnsigned(format.element) ? Op::ShrUnsigned : Op::Shr,
               shift(Op::Shl, lanes, rest - (bits * position)), rest);
}

}  // namespace

void addDotProducts(loop::Target& target, std::string_view name,
                    const std::function<bool(std::string_view feature)>& has) {
  const auto select = [&](std::span<const Row> rows, std::vector<loop::DotProduct>& instructions) {
    for (const Row& row : rows) {
      if (row.lanes == target.lanes && name.starts_with(row.family) && has(row.feature))
        instructions.emplace_back(row.instruction).feature = row.feature;
    }
  };
  select(kRows, target.dotProducts);
  select(kMatrixRows, target.matrixProducts);
}

std::optional<Value> roundWithDotProductUnit(Value value, const loop::Target& target) {
  if (value.lanes != target.lanes ||
      std::ranges::count(target.dotProducts, kDotBf16, &loop::DotProduct::intrinsic) == 0)
    return std::nullopt;
  Builder& builder = *value.builder;
  return builder.bitcast(
      builder.intrinsic("llvm.x86.avx512bf16.cvtneps2bf16.512", {value}, Element::BF16, value.lanes),
      Element::I16);
}

WordMultiplier::WordMultiplier(const loop::Target& target, const loop::Format& left,
                               const loop::Format& right)
    : left_(left), right_(right), instruction_(target.dotProductFor(left, right)) {}

int WordMultiplier::parts() const {
  return instruction_.intrinsic.empty() ? left_.together : left_.together / instruction_.depth;
}

Value WordMultiplier::prepare(Value words, const loop::Format& format, int part) const {
  Builder& builder = *words.builder;
  if (left_.together == 1) return words;
  if (isFloat(format.element)) {
    if (!instruction_.intrinsic.empty()) return builder.bitcast(words, Element::BF16);
    // The upper half comes first, as in x86's instruction.
    return builder.bitcast(part == 0 ? words & constantLike(words, -0x10000) : shift(Op::Shl, words, 16),
                           Element::F32);
  }
  if (instruction_.intrinsic.empty())
    return elementOfLane(builder.convert(words, Element::I32), format, part);
  if (parts() > 1) return elementOfLane(builder.bitcast(words, Element::I16), format, part);
  return builder.convert(builder.bitcast(words, elementOf(format.element)), elementOf(instruction_.left),
                         isUnsigned(format.element));
}

Value WordMultiplier::multiplyAdd(Value left, Value right, Value sum) const {
  if (instruction_.intrinsic.empty())
    return isFloat(sum.element) ? fma(left, right, sum) : sum + (left * right);
  Builder& builder = *sum.builder;
  if (instruction_.isSwapped) std::swap(left, right);
  if (instruction_.accumulates)
    return builder.intrinsic(instruction_.intrinsic, {sum, left, right}, sum.element, sum.lanes);
  if (instruction_.pairsIntrinsic.empty())
    return sum + builder.intrinsic(instruction_.intrinsic, {left, right}, sum.element, sum.lanes);
  const Value pairs = builder.intrinsic(instruction_.intrinsic, {left, right}, Element::I16, 2 * sum.lanes);
  return sum + builder.intrinsic(instruction_.pairsIntrinsic, {pairs, constantLike(pairs, 1)}, sum.element,
                                 sum.lanes);
}

}  // namespace ingot::cpu
