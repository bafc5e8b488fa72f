// The closed set of primitives. Each function dispatches the operator whose schema stands above it, and a
// decomposed graph holds only these calls, with every argument given by position.
//
// Primitives never promote types or wrap dimensions. Results are fresh and contiguous unless said otherwise.
// Half types are computed in f32 and rounded once for each primitive.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/tensor/arg.h"
#include "ir/tensor/scalar_op.h"

namespace ingot {

enum class Primitive : uint8_t {
  Full,
  Iota,
  Map,
  Reduce,
  Scan,
  Sort,
  Copy,
  Write,
  Reshape,
  Permute,
  Expand,
  Slice,
  Affine,
  Overwrite,
  Pad,
  Concat,
  Gather,
  Scatter,
  Matmul,
  Convolution,
  Attention,
  Complex,
  Part,
  Assert,
  BindSize,
  HostCall,
  Check
};

/// "prim.map".
std::string_view targetOf(Primitive primitive);
std::string schemaOf(Primitive primitive);
std::optional<Primitive> primitiveFromTarget(std::string_view target);

/// A view as index arithmetic: result element `i` is source element `j`, with
/// `j[d] = offsets[d] + sum over r of i[r] * steps[r * offsets.size() + d]`.
struct AffineMap {
  Shape sizes;
  Shape offsets;
  Shape steps;
};

/// The map of a Permute, Expand, Slice or Affine call, from its arguments and its source's sizes. The source
/// itself, `args[0]`, is not looked at.
AffineMap affineMapOf(Primitive view, const Shape& sourceSizes, const Args& args);

namespace prim {

/// prim::full(SymInt[] size, Scalar value, ScalarType dtype, Device device) -> Tensor
Tensor full(const Shape& sizes, const Scalar& value, DType dtype, const Device& device = {});
/// prim::iota(SymInt size, Device device) -> Tensor
/// The i64 values 0, 1, ..., size - 1.
Tensor iota(const Sym& size, const Device& device = {});

/// prim::map(str function, Tensor[] operands, ScalarType dtype) -> Tensor
/// Operands broadcast, and the result's strides follow PyTorch's pointwise rule. `dtype` is the operands'
/// (a comparison still gives Bool); for Cast and Bitcast it is the result's. An operand may be a number,
/// which is converted to `mathType(dtype)`, or to Bool as Where's condition.
Tensor map(ScalarOp op, const std::vector<Tensor>& operands, DType dtype);
/// prim::reduce(Tensor self, str combiner, int[] dims) -> Tensor
/// Reduced dimensions stay, with size 1. `dims` ascends. The dtype stays, except that positions are i64.
Tensor reduce(const Tensor& self, Combiner combiner, const Dims& dims);
/// prim::scan(Tensor self, str combiner, int dim) -> Tensor
/// Inclusive, with Sum, Prod, Max or Min.
Tensor scan(const Tensor& self, Combiner combiner, int64_t dim);
/// prim::sort(Tensor self, int dim, bool descending) -> Tensor
/// The i64 positions that sort each row stably, with NaN as the largest value.
Tensor sort(const Tensor& self, int64_t dim, bool descending);

/// prim::copy(Tensor self, SymInt[] strides) -> Tensor
/// The same values in a new storage, with the stated strides.
Tensor copy(const Tensor& self, const Shape& strides);
/// prim::write(Tensor(a!) self, Tensor source) -> Tensor(a!)
/// The only mutation. Sizes and dtypes are equal, and all of `source` is read before anything is written.
Tensor write(const Tensor& self, const Tensor& source);

/// prim::reshape(Tensor(a) self, SymInt[] size) -> Tensor(a)
/// Row-major. A view where the strides allow one, and otherwise a copy.
Tensor reshape(const Tensor& self, const Shape& sizes);
/// prim::permute(Tensor(a) self, int[] dims) -> Tensor(a)
Tensor permute(const Tensor& self, const Dims& dims);
/// prim::expand(Tensor(a) self, SymInt[] size) -> Tensor(a)
/// Broadcasts, and may add leading dimensions.
Tensor expand(const Tensor& self, const Shape& sizes);
/// prim::slice(Tensor(a) self, int dim, SymInt start, SymInt length, SymInt step) -> Tensor(a)
/// `step` may be negative.
Tensor slice(const Tensor& self, int64_t dim, const Sym& start, const Sym& length, const Sym& step = 1);
/// prim::affine(Tensor(a) self, SymInt[] size, SymInt[] offsets, SymInt[] steps) -> Tensor(a)
/// Any other view: selections, diagonals, sliding windows.
Tensor affine(const Tensor& self, const AffineMap& map);
/// prim::overwrite(Tensor self, Tensor source, SymInt[] offsets, SymInt[] steps) -> Tensor
/// A copy of `self`, with its strides, in which the affine view of `source`'s sizes holds `source`. Where
/// the view overlaps itself, the last element in row-major order wins.
Tensor overwrite(const Tensor& self, const Tensor& source, const AffineMap& map);

/// prim::pad(Tensor self, SymInt[] before, SymInt[] after, Scalar value) -> Tensor
/// One non-negative amount for each dimension.
Tensor pad(const Tensor& self, const Shape& before, const Shape& after, const Scalar& value);
/// prim::concat(Tensor[] tensors, int dim) -> Tensor
Tensor concat(const std::vector<Tensor>& tensors, int64_t dim);

/// prim::gather(Tensor self, Tensor[] indices, bool wrap) -> Tensor
/// `result[p] = self[indices[0][p], indices[1][p], ...]`: one i64 tensor for each dimension of `self`, all
/// broadcast together. A reshaped iota leaves a dimension as it is, and compiles to plain index arithmetic.
/// With `wrap`, negative indices count from the end. An index out of range is an error.
Tensor gather(const Tensor& self, const std::vector<Tensor>& indices, bool wrap);
/// prim::scatter(Tensor self, Tensor[] indices, Tensor source, str? combiner, bool wrap) -> Tensor
/// A copy of `self`, with its strides, in which `source[p]` replaces or is combined with the element that
/// `gather` would read, for each `p` in row-major order. Indices broadcast to `source`'s sizes.
Tensor scatter(const Tensor& self, const std::vector<Tensor>& indices, const Tensor& source,
               std::optional<Combiner> combiner, bool wrap);

/// prim::matmul(Tensor self, Tensor other, bool widens=False, bool exact=False) -> Tensor
/// [..., M, K] by [..., K, N]. Leading dimensions broadcast. With `widens`, half operands give f32 sums.
Tensor matmul(const Tensor& self, const Tensor& other);
/// With `exact`: a step of another operator, such as a Fourier transform, that no option may round further.
Tensor exactMatmul(const Tensor& self, const Tensor& other);
/// prim::convolution(Tensor input, Tensor weight, int[] stride, int[] dilation, int groups) -> Tensor
/// [N, C, spatial...] by [O, C / groups, window...], with no padding and no bias.
Tensor convolution(const Tensor& input, const Tensor& weight, const Dims& stride, const Dims& dilation,
                   int64_t groups);
/// prim::attention(Tensor query, Tensor key, Tensor value, Tensor? bias, float scale, bool causal,
///                 Tensor? kept, bool safe) -> Tensor
/// `softmax(scale * query * key^T + bias) * value` on [B, H, L, E], [B, G, S, E] and [B, G, S, V], where head
/// `h` uses group `h // (H / G)`. `bias` has rank 4 and the others' dtype, and broadcasts to [B, H, L, S].
/// With `causal`, query `l` sees keys up to `l`. Where `kept`, a Bool of rank 4 that needs a bias, is false,
/// the score is the bias alone. A row whose scores are all -inf gives zeros if `safe`, and otherwise NaN.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& bias,
                 double scale, bool causal, const Tensor& kept = {}, bool safe = true);

/// prim::complex(Tensor real, Tensor imag) -> Tensor
/// From f32 or f64 parts of equal sizes. Primitives that compute on complex numbers become calls on their
/// parts at once, and those that move them do so in `splitComplex`.
Tensor complex(const Tensor& real, const Tensor& imag);
/// prim::part(Tensor self, bool imaginary) -> Tensor
Tensor part(const Tensor& self, bool imaginary);

/// prim::assert_true(Tensor condition, str message) -> Tensor
/// A copy of a 0-d Bool, or an error if that is false. It runs even if its result is unused.
Tensor assertTrue(const Tensor& condition, const std::string& message);

/// prim::bind_size(Tensor self, SymInt symbol) -> Tensor
/// A copy of a 0-d i64, whose value `symbol` stands for from here on. It runs even if its result is unused.
///
/// This function gives the value of a tensor of one integer or Bool: a constant if the tensor has data, and
/// otherwise a new symbol. An operator must use that as a size of its result unchanged, or not at all.
Sym readSize(const Tensor& value, Range range = {.min = 0});

// prim::host_call(str kernel, Tensor?[] inputs, ScalarType[] dtypes, SymInt[][] sizes, int result) -> Tensor
// One of the results that the application's kernel computes from row-major inputs. Calls that differ only in
// `result` share one run of the kernel. User-defined operators dispatch it (compiler/custom/operators.h).

/// prim::check(SymBool condition, str message) -> ()
/// Throws Error at once if the condition is known to be false. One that depends on size symbols becomes one
/// of the traced graph's guards, so this never appears as a node.
void check(const Sym& condition, const std::string& message);

}  // namespace prim
}  // namespace ingot
