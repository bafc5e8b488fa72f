#include "compiler/backends/cuda/library_matmul.h"

#include <algorithm>
#include <array>

#include "compiler/backends/cuda/tile.h"

namespace ingot::cuda {
namespace {

using loop::Expr;

/// A batch that every one of the library's kernels can launch.
constexpr int64_t kLargestBatch = 65535;

bool hasIndex(const Sym& value) {
  bool found = false;
  forEachLeaf(value, [&](const Sym& leaf) { found = found || leaf.asAtom()->kind == Atom::Kind::Index; });
  return found;
}

/// Takes out of `offset` the one stride with which it moves along the row-major positions of `axes`.
std::optional<Sym> takeStride(Sym& offset, std::span<const Sym> axes) {
  const auto last =
      std::find_if(axes.rbegin(), axes.rend(), [](const Sym& axis) { return axis.extent() != 1; });
  std::optional<Sym> stride = last == axes.rend() ? Sym(0) : coefficientOf(offset, *last);
  if (!stride || hasIndex(*stride) || !provenLessEqual(0, *stride)) return std::nullopt;
  offset = offset - (*stride * loop::flatten({axes.begin(), axes.end()}, loop::extentsOf(axes)));
  return stride;
}

std::optional<abi::cuda::Matrix<Sym>> matrixOf(const Expr& load, const Shape& batch, const Shape& rows,
                                               const Shape& columns) {
  if (!load.isDirectLoad()) return std::nullopt;
  Sym offset = load->indices[0];
  const auto batchStride = takeStride(offset, batch);
  const auto rowStride = takeStride(offset, rows);
  const auto columnStride = takeStride(offset, columns);
  if (!batchStride || !rowStride || !columnStride || hasIndex(offset)) return std::nullopt;
  if (*columnStride == 1 && provenLessEqual(countOf(columns), *rowStride))
    return {{offset, 0, *rowStride, *batchStride}};
  if (*rowStride == 1 && provenLessEqual(countOf(rows), *columnStride))
    return {{offset, 1, *columnStride, *batchStride}};
  return std::nullopt;
}

Expr withoutCast(const Expr& value) {
  const bool casts = value->kind == Expr::Kind::Apply && value->op == ScalarOp::Cast;
  return casts && (isHalf(value->dtype) || isHalf(value->operands[0]->dtype)) ? value->operands[0] : value;
}

void collectTerms(const Expr& sum, std::vector<Expr>& terms) {
  if (sum->kind != Expr::Kind::Apply || sum->op != ScalarOp::Add) {
    terms.push_back(withoutCast(sum));
    return;
  }
  for (const Expr& operand : sum->operands) collectTerms(operand, terms);
}

/// Adds the buffers of the bias and the addend, and says whether the store has nothing else.
bool takeEpilogue(const loop::Store& store, const Sym& column, LibraryMatmul& call) {
  std::vector<Expr> terms;
  collectTerms(isHalf(store.value->dtype) ? withoutCast(store.value) : store.value, terms);
  const auto take = [&](const Sym& offset) {
    const auto term = std::ranges::find_if(terms, [&](const Expr& item) {
      return item.isDirectLoad() && item->dtype == store.target->dtype && item->indices[0] == offset;
    });
    if (term == terms.end()) return 0;
    call.buffers.push_back((*term)->buffer);
    terms.erase(term);
    return 1;
  };
  call.sizes.hasBias = take(column);
  call.sizes.hasAddend = take(store.target->indices[0]);
  return terms.size() == 1 && terms[0]->kind == Expr::Kind::Reduced;
}

}  // namespace

std::optional<LibraryMatmul> asLibraryMatmul(const loop::Nest& nest, bool allowsTf32) {
  if (nest.stores.size() != 1) return std::nullopt;
  const ProductAxes axes(nest);
  const Shape columns = {nest.axes.back()};
  const auto& form = nest.as<loop::Contraction>();
  const DType type = form.left.format.element;
  const Expr& first = form.left.value;
  const Expr& second = form.right.value;
  const Expr& target = nest.stores[0].target;
  const auto left = matrixOf(first, axes.batch, axes.rows, nest.serialAxes);
  const auto right = matrixOf(second, axes.batch, nest.serialAxes, columns);
  const auto result = matrixOf(target, axes.batch, axes.rows, columns);
  if (!left || !right || !result || result->transposed == 1 ||
      (target->dtype != type && target->dtype != DType::F32) || !provenLess(0, countOf(nest.serialAxes)) ||
      !provenLessEqual(countOf(axes.batch), kLargestBatch)) {
    return std::nullopt;
  }
  // Its kernels for tensor cores move whole packs. A generated one pads its tiles instead.
  const auto isAligned = [&](const abi::cuda::Matrix<Sym>& matrix) {
    const int64_t pack = kPackBytes / byteSize(type);
    return exactDiv(matrix.offset, pack) && exactDiv(matrix.leading, pack) &&
           exactDiv(matrix.batchStride, pack);
  };
  if (isHalf(type) && !std::ranges::all_of(std::array{*left, *right, *result}, isAligned))
    return std::nullopt;
  // The library does not promise to take results that interleave.
  if (countOf(axes.batch) != 1 && !provenLessEqual(countOf(axes.rows) * result->leading, result->batchStride))
    return std::nullopt;
  LibraryMatmul call{.buffers = {first->buffer, second->buffer, target->buffer},
                     .sizes = {.batch = countOf(axes.batch),
                               .rows = countOf(axes.rows),
                               .columns = countOf(columns),
                               .depth = countOf(nest.serialAxes),
                               .operandType = static_cast<int>(type),
                               .resultType = static_cast<int>(target->dtype),
                               .allowsTf32 = allowsTf32 && type == DType::F32 ? 1 : 0,
                               .left = *left,
                               .right = *right,
                               .result = *result},
                     .algorithm = std::max(form.hint.algorithm - 1, 0)};
  if (!takeEpilogue(nest.stores[0], columns[0], call)) return std::nullopt;
  // With half operands and an f32 result, the library's types for a bias vary between its versions.
  if (call.sizes.hasBias == 1 && target->dtype != type) return std::nullopt;
  return call;
}

}  // namespace ingot::cuda
