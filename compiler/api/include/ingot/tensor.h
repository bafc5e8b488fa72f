// Tensors, and the operators on them.
#pragma once

#include <map>
#include <source_location>
#include <string>
#include <vector>

// Error.
#include "ir/support/error.h"
// Every function that it declares: arithmetic, activations, reductions, products and views.
#include "ir/dispatch/functions.h"
// `call`, which reaches any operator that `ingot ops` lists, with Arg, Args and Keywords.
#include "ir/dispatch/operator.h"
// Tensor, with DType, Device, TensorMeta, Scalar, Sym and Shape. A tensor's `impl` and `keys` are internal.
#include "ir/tensor/tensor.h"

namespace ingot {

using Tensors = std::vector<Tensor>;

/// Holds the values in row-major order. Under the tracer it is a constant, which cannot be written.
Tensor fromValues(DType dtype, const Shape& sizes, const std::vector<double>& values);
/// The elements in row-major order. Throws Error for a subclass, and for a tensor that is traced or has no
/// data.
std::vector<double> toValues(const Operand& x);

/// Has no data, and its sizes may be symbolic. Operators on it work out only their results' metadata.
Tensor metaTensor(DType dtype, const Shape& sizes, const Device& device = {"meta"});

Tensor full(const Shape& sizes, const Scalar& value, DType dtype = DType::F32, const Device& device = {},
            const std::source_location& where = std::source_location::current());
Tensor zeros(const Shape& sizes, DType dtype = DType::F32, const Device& device = {},
             const std::source_location& where = std::source_location::current());

Tensor view(const Operand& x, const Shape& sizes);
Tensor squeeze(const Operand& x, int64_t dim);
/// Python's `[start:end:step]` along `dim`.
Tensor slice(const Operand& x, int64_t dim, const Sym& start, const Sym& end, const Sym& step = 1);

// Each changes its first argument and returns it.
Tensor add_(const Operand& x, const Tensor& other);
Tensor sub_(const Operand& x, const Tensor& other);
Tensor mul_(const Operand& x, const Tensor& other);
Tensor div_(const Operand& x, const Tensor& other);
Tensor relu_(const Operand& x);
Tensor fill_(const Operand& x, const Scalar& value);
Tensor copy_(const Operand& x, const Tensor& source);
/// Keeps the storage, whose bytes move if it has to grow.
Tensor resize_(const Operand& x, const Shape& sizes);
/// Makes `x` a view of `source`. No other built-in operator changes a tensor's storage.
Tensor set_(const Operand& x, const Tensor& source);

// The `out=` forms. An `out` without elements is resized.
Tensor addOut(const Operand& out, const Tensor& a, const Tensor& b);
Tensor mulOut(const Operand& out, const Tensor& a, const Tensor& b);
Tensor matmulOut(const Operand& out, const Tensor& a, const Tensor& b);

/// A model's tensors by name.
class Parameters {
 public:
  /// Maps a safetensors or .npz file. Writing to a tensor never changes the file.
  static Parameters load(const std::string& path);

  /// Throws Error for an unknown name.
  const Tensor& at(const std::string& name) const;
  bool contains(const std::string& name) const { return tensors_.contains(name); }
  void set(const std::string& name, Tensor tensor) { tensors_[name] = std::move(tensor); }

  auto begin() const { return tensors_.begin(); }
  auto end() const { return tensors_.end(); }

 private:
  std::map<std::string, Tensor> tensors_;
};

}  // namespace ingot
