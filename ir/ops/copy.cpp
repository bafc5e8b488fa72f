// Copies, conversions and fills.
#include "ir/ops/families.h"
#include "ir/ops/uncertain_copy.h"

namespace ingot::ops {
namespace {

using MaybeFormat = std::optional<MemoryFormat>;

Tensor copyAs(const Tensor& self, DType dtype, MaybeFormat format) {
  if (self.dtype() == dtype && !self.isNumber()) return fresh(self, format.value_or(MemoryFormat::Preserve));
  return withStrides(convert(self, dtype), stridesLike(self, format.value_or(MemoryFormat::Preserve)));
}

void requireStaysInPlace(const Tensor& self, std::optional<Layout> layout,
                         const std::optional<Device>& device) {
  if (layout && layout != Layout::Strided) fail("only the strided layout is supported");
  if (device && (device->type != self.device().type ||
                 (device->index && self.device().index && device != self.device()))) {
    fail("moving a tensor from {} to {} is not supported; export the model on one device",
         self.device().str(), device->str());
  }
}

Tensor toType(const Tensor& self, DType dtype, Ignored /*nonBlocking*/, bool copy, MaybeFormat format) {
  const bool keepsFormat = !format || format == MemoryFormat::Preserve || format == suggestedFormat(self);
  return !copy && keepsFormat ? convert(self, dtype) : copyAs(self, dtype, format);
}

Tensor toOptions(const Tensor& self, std::optional<DType> dtype, std::optional<Layout> layout,
                 const std::optional<Device>& device, Ignored /*pinMemory*/, Ignored nonBlocking, bool copy,
                 MaybeFormat format) {
  requireStaysInPlace(self, layout, device);
  return toType(self, dtype.value_or(self.dtype()), nonBlocking, copy, format);
}

Tensor makeContiguous(const Tensor& self, MemoryFormat format) {
  if (format == MemoryFormat::Preserve) fail("contiguous does not accept preserve_format");
  if (self.meta().isContiguous(format)) return self;
  return guardingContiguous(self, fresh(self, format));
}

/// The value that `self` has after `source` is assigned to it.
Tensor assigned(const Tensor& self, const Tensor& source) {
  return expanded(convert(source, self.dtype()), self.sizes());
}

Tensor fill(const Tensor& self, const Tensor& value) {
  requireRank(value, 0, "the value");
  if (!value.isNumber()) return prim::copy(assigned(self, value), stridesLike(self));
  requireFits(value.number(), self.dtype());
  return fullLike(self, value.number());
}

void addConversions(OperatorTable& table) {
  table.add(
      "aten::to.dtype(Tensor(a) self, ScalarType dtype, bool non_blocking=False, bool copy=False, "
      "MemoryFormat? memory_format=None) -> Tensor(a)",
      toType);
  table.add(
      "aten::to.dtype_layout(Tensor(a) self, *, ScalarType? dtype=None, Layout? layout=None, Device? "
      "device=None, bool? pin_memory=None, bool non_blocking=False, bool copy=False, MemoryFormat? "
      "memory_format=None) -> Tensor(a)",
      toOptions);
  table.add(
      "aten::to.device(Tensor(a) self, Device device, ScalarType dtype, bool non_blocking=False, bool "
      "copy=False, MemoryFormat? memory_format=None) -> Tensor(a)",
      [](const Tensor& x, const Device& device, DType dtype, Ignored nonBlocking, bool copy,
         MaybeFormat format) { return toOptions(x, dtype, {}, device, {}, nonBlocking, copy, format); });
  table.add(
      "aten::to.other(Tensor(a) self, Tensor other, bool non_blocking=False, bool copy=False, MemoryFormat? "
      "memory_format=None) -> Tensor(a)",
      [](const Tensor& x, const Tensor& other, Ignored nonBlocking, bool copy, MaybeFormat format) {
        return toOptions(x, other.dtype(), {}, other.device(), {}, nonBlocking, copy, format);
      });
  table.add(
      "aten::_to_copy(Tensor self, *, ScalarType? dtype=None, Layout? layout=None, Device? device=None, "
      "bool? pin_memory=None, bool non_blocking=False, MemoryFormat? memory_format=None) -> Tensor",
      [](const Tensor& x, std::optional<DType> dtype, std::optional<Layout> layout,
         const std::optional<Device>& device, Ignored pinMemory, Ignored nonBlocking, MaybeFormat format) {
        return toOptions(x, dtype, layout, device, pinMemory, nonBlocking, true, format);
      });
  addBinary(table, "type_as", [](const Tensor& x, const Tensor& other) { return convert(x, other.dtype()); });
}

}  // namespace

void addCopyOperators(OperatorTable& table) {
  addConversions(table);
  table.add("aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor",
            [](const Tensor& x, MaybeFormat format) { return copyAs(x, x.dtype(), format); });
  table.add("aten::contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)",
            makeContiguous);
  addUnary(table, "lift_fresh_copy", [](const Tensor& x) { return fresh(x, MemoryFormat::Contiguous); });
  table.add("aten::copy(Tensor self, Tensor src, bool non_blocking=False) -> Tensor",
            [](const Tensor& self, const Tensor& source, Ignored /*nonBlocking*/) {
              return prim::copy(assigned(self, source), stridesLike(self));
            });
  table.add("aten::copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)",
            [](const Tensor& self, const Tensor& source, Ignored /*nonBlocking*/) {
              return prim::write(self, assigned(self, source));
            });
  table.add("aten::fill.Scalar(Tensor self, Scalar value) -> Tensor", fill).inPlace();
  table.add("aten::fill.Tensor(Tensor self, Tensor value) -> Tensor", fill).inPlace();
  addUnary(table, "zero", [](const Tensor& x) { return fullLike(x, 0); }).inPlace();
}

}  // namespace ingot::ops
