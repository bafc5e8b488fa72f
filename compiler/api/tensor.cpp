#include <ingot/tensor.h>

#include "compiler/files/tensor_file.h"
#include "ir/dispatch/call_site.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/kernels/elements.h"

namespace ingot {
namespace {

Tensor callOn(const Operand& first, std::string_view target, Args rest) {
  rest.insert(rest.begin(), first);
  return call(target, std::move(rest), {}, first.where).toTensor();
}

Tensor callOut(const Operand& out, std::string_view target, Args args) {
  return call(target, std::move(args), {{"out", out}}, out.where).toTensor();
}

}  // namespace

Tensor fromValues(DType dtype, const Shape& sizes, const std::vector<double>& values) {
  if (product(sizes) != values.size())
    fail("{} values do not fill the sizes {}", values.size(), toString(sizes));
  if (!isComputable(dtype)) fail("the dtype {} is not supported", torchName(dtype));
  Tensor tensor = Tensor::allocate(dtype, sizes);
  kernels::writeAll(tensor, values);
  return tensor;
}

std::vector<double> toValues(const Operand& x) { return kernels::readAll<double>(dataOf(x, x.where)); }

Tensor metaTensor(DType dtype, const Shape& sizes, const Device& device) {
  for (const Sym& size : sizes) {
    if (provenLess(size, 0)) fail("one of the sizes {} is negative", toString(sizes));
  }
  return Tensor::withoutData(TensorMeta::contiguous(dtype, sizes, device));
}

Tensor full(const Shape& sizes, const Scalar& value, DType dtype, const Device& device,
            const std::source_location& where) {
  return call("aten.full.default", {sizes, value}, {{"dtype", dtype}, {"device", device}}, where).toTensor();
}

Tensor zeros(const Shape& sizes, DType dtype, const Device& device, const std::source_location& where) {
  return call("aten.zeros.default", {sizes}, {{"dtype", dtype}, {"device", device}}, where).toTensor();
}

Tensor view(const Operand& x, const Shape& sizes) { return callOn(x, "aten.view.default", {sizes}); }
Tensor squeeze(const Operand& x, int64_t dim) { return callOn(x, "aten.squeeze.dim", {dim}); }
Tensor slice(const Operand& x, int64_t dim, const Sym& start, const Sym& end, const Sym& step) {
  return callOn(x, "aten.slice.Tensor", {dim, start, end, step});
}

Tensor add_(const Operand& x, const Tensor& other) { return callOn(x, "aten.add_.Tensor", {other}); }
Tensor sub_(const Operand& x, const Tensor& other) { return callOn(x, "aten.sub_.Tensor", {other}); }
Tensor mul_(const Operand& x, const Tensor& other) { return callOn(x, "aten.mul_.Tensor", {other}); }
Tensor div_(const Operand& x, const Tensor& other) { return callOn(x, "aten.div_.Tensor", {other}); }
Tensor relu_(const Operand& x) { return callOn(x, "aten.relu_.default", {}); }
Tensor fill_(const Operand& x, const Scalar& value) { return callOn(x, "aten.fill_.Scalar", {value}); }
Tensor copy_(const Operand& x, const Tensor& source) { return callOn(x, "aten.copy_.default", {source}); }
Tensor resize_(const Operand& x, const Shape& sizes) { return callOn(x, "aten.resize_.default", {sizes}); }
Tensor set_(const Operand& x, const Tensor& source) { return callOn(x, "aten.set_.source_Tensor", {source}); }

Tensor addOut(const Operand& out, const Tensor& a, const Tensor& b) {
  return callOut(out, "aten.add.out", {a, b});
}
Tensor mulOut(const Operand& out, const Tensor& a, const Tensor& b) {
  return callOut(out, "aten.mul.out", {a, b});
}
Tensor matmulOut(const Operand& out, const Tensor& a, const Tensor& b) {
  return callOut(out, "aten.matmul.out", {a, b});
}

Parameters Parameters::load(const std::string& path) {
  Parameters parameters;
  for (const auto& [name, tensor] : readTensors(InputFile::read(path))) parameters.set(name, tensor);
  return parameters;
}

const Tensor& Parameters::at(const std::string& name) const {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return found->second;
  if (tensors_.empty()) fail("there is no parameter '{}', nor any other", name);
  const auto next = tensors_.lower_bound(name);
  fail("there is no parameter '{}'; a nearby name is '{}'", name,
       (next == tensors_.end() ? std::prev(next) : next)->first);
}

}  // namespace ingot
