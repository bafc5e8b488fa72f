// ScalarOps on scalars and vectors, with PyTorch's rules.
#pragma once

#include "compiler/backends/cpu/builder.h"
#include "ir/loop/target.h"
#include "ir/tensor/dtype.h"
#include "ir/tensor/scalar_op.h"

namespace ingot::cpu {

using loop::kPanelWidth;
using loop::Target;

/// How a value of this type is held in registers.
Element elementOf(DType dtype);

class Arithmetic {
 public:
  /// `call` points to the kernel's abi::KernelCall.
  Arithmetic(Builder& builder, const Target& target, Value call)
      : builder_(builder), target_(target), call_(call) {}

  /// `dtype` is the operands'. An integer division by zero gives an arbitrary value.
  Value compute(ScalarOp op, DType dtype, const Values& operands);
  Value cast(Value value, DType from, DType to);
  /// Reports `fault` with the first lane of `value` for which `failed` holds, if there is one.
  void report(Value failed, int fault, Value value, Value limit);
  /// Reads a pointer that lies `byteOffset` into a structure of the runtime's.
  Value pointerField(Value structure, size_t byteOffset);
  /// A member of abi::Helpers.
  Value helper(size_t byteOffset);

 private:
  Value onFloats(ScalarOp op, const Values& x);
  Value onIntegers(ScalarOp op, DType dtype, const Values& x);
  Value divide(ScalarOp op, DType dtype, Value a, Value b);
  Value signedQuotient(Value a, Value b);
  /// `quick`, except in the lanes that `isHard` leaves to the C library.
  Value unlessHard(ScalarOp op, const Values& x, Value quick, Value isHard);
  /// Calls the C library's function for each lane.
  Value viaLibrary(ScalarOp op, const Values& x);

  Builder& builder_;
  const Target& target_;
  Value call_;
};

}  // namespace ingot::cpu
