// User-defined operators (docs/custom-operators.md).
#pragma once

#include <ingot/runtime.h>

#include <functional>
#include <string>
#include <vector>

#include "ir/dispatch/operator.h"
#include "ir/graph/graph.h"

namespace ingot {

struct ResultType {
  DType dtype = DType::F32;
  Shape sizes;
};

/// The functions take one argument for each of the schema's parameters.
struct OperatorDefinition {
  /// "mylib::clip(Tensor x, float limit) -> Tensor". An artifact calls the kernel by the name before the "(".
  std::string schema;
  /// Sees tensors without data, whose sizes may be symbolic. Optional beside a decomposition, which it
  /// checks.
  std::function<std::vector<ResultType>(const Args&)> shape;
  /// The operator in terms of others. Without one, the operator is computed by a kernel.
  std::function<Arg(const Args&)> decomposition;
  /// For eager calls. A compiled program uses the kernel that its context is given.
  ingot_kernel kernel = nullptr;
  void* user = nullptr;
};

/// An operator for `call`, eagerly, on meta tensors or in a trace. Throws Error for a faulty definition.
Operator defineOperator(OperatorDefinition definition);

/// Replaces the operators' nodes by their decompositions or by calls of their kernels. The result can be
/// compiled, or saved and compiled elsewhere.
Graph expandOperators(const Graph& graph, const std::vector<Operator>& operators);

/// Does so for operators that are known only by their schemas, such as PyTorch's custom ones. Each node calls
/// a kernel, and its annotation stands in for the shape function.
Graph callKernels(const Graph& graph, const std::vector<std::string>& schemas);

}  // namespace ingot
