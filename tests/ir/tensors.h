// Making and reading small tensors and graphs in tests.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "ir/dispatch/functions.h"
#include "ir/kernels/elements.h"
#include "ir/replay/tracer.h"
#include "ir/support/error.h"

namespace ingot::test {

using Values = std::vector<double>;
using Tensors = std::vector<Tensor>;

inline Tensor tensorOf(const Shape& sizes, const Values& values, DType dtype = DType::F32) {
  Tensor tensor = Tensor::allocate(dtype, sizes);
  kernels::writeAll(tensor, values);
  return tensor;
}

/// `first`, `first + 1`, ...
inline Tensor counting(const Shape& sizes, double first = 0, DType dtype = DType::F32) {
  Values values(product(sizes).value());
  std::iota(values.begin(), values.end(), first);
  return tensorOf(sizes, values, dtype);
}

inline Values valuesOf(const Tensor& tensor) { return kernels::readAll<double>(tensor); }

inline TensorMeta f32(Shape sizes) { return TensorMeta::contiguous(DType::F32, std::move(sizes)); }

/// The message of the Error that `action` throws.
inline std::string errorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

/// Inputs are named x0, x1, ... and results out.0, out.1, ...
inline Graph traceOf(const std::vector<TensorMeta>& metas,
                     const std::function<Args(Tracer&, const Tensors&)>& function) {
  Tracer tracer(Tracer::Level::Operators);
  const HandlerScope scope(tracer);
  Tensors inputs;
  for (const TensorMeta& meta : metas)
    inputs.push_back(tracer.input(fmt::format("x{}", inputs.size()), meta));
  const Args results = function(tracer, inputs);
  for (size_t i = 0; i < results.size(); ++i)
    tracer.graph().outputs.push_back({.name = fmt::format("out.{}", i)});
  return tracer.finish(results);
}

inline std::vector<std::string> callsOf(const Graph& graph) {
  std::vector<std::string> targets;
  for (const auto& node : graph.nodes()) {
    if (node->kind == Node::Kind::CallFunction) targets.push_back(node->target);
  }
  return targets;
}

}  // namespace ingot::test
