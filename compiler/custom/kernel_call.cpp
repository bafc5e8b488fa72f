#include "compiler/custom/kernel_call.h"

#include <algorithm>

#include "compiler/artifact/writer.h"
#include "ir/dispatch/dispatcher.h"
#include "ir/support/error.h"
#include "ir/support/error_context.h"
#include "runtime/failure.h"
#include "runtime/host_call.h"

namespace ingot {
namespace {

/// The schema decides a parameter's dtype, not the value: a `float` given as 2 arrives as 2.0.
std::optional<DType> elementType(std::string_view type) {
  type = type.substr(0, type.find_first_of("[?"));
  if (type == "int" || type == "SymInt") return DType::I64;
  if (type == "float" || type == "Scalar") return DType::F64;
  if (type == "bool") return DType::Bool;
  return std::nullopt;
}

bool isTensor(std::string_view type) { return type == "Tensor" || type == "Tensor?"; }
bool isString(std::string_view type) { return type == "str" || type == "str?"; }

std::string kernelName(const Schema& schema) {
  const size_t start = schema.text.find_first_not_of(' ');
  return schema.text.substr(start, schema.text.find_first_of(" (", start) - start);
}

Tensor numberTensor(const Shape& sizes, const Arg& value, DType dtype, const Device& device) {
  if (!isFloat(dtype) && value.is<double>()) fail("expected an integer, but got {}", value.toDouble());
  return prim::full(sizes, value.toScalar(), dtype, device);
}

Tensor listTensor(const Args& items, DType dtype, const Device& device) {
  if (items.empty()) return prim::full({0}, 0, dtype, device);
  std::vector<Tensor> parts;
  for (const Arg& item : items) parts.push_back(numberTensor({1}, item, dtype, device));
  return prim::concat(parts, 0);
}

Tensor asTensor(const Parameter& parameter, const Arg& value, const Device& device) {
  const std::string& type = parameter.type;
  if (value.isNone()) {
    if (!type.ends_with('?')) fail("expected a {}, but got None", type);
    return {};
  }
  if (isTensor(type)) {
    if (!value.is<Tensor>()) fail("expected a tensor");
    return value.toTensor();
  }
  if (isString(type)) {
    Args bytes;
    for (const char letter : value.toString()) bytes.emplace_back(static_cast<unsigned char>(letter));
    return listTensor(bytes, DType::U8, device);
  }
  const DType dtype = *elementType(type);
  return type.find('[') != std::string::npos ? listTensor(value.toList(), dtype, device)
                                             : numberTensor({}, value, dtype, device);
}

/// Dense, row-major tensors as the C API describes them.
class Described {
 public:
  explicit Described(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) {
      if (!tensor.defined()) {
        all_.emplace_back();
        continue;
      }
      std::vector<int64_t>& sizes = sizes_.emplace_back();
      for (const Sym& size : tensor.sizes()) sizes.push_back(size.value());
      all_.push_back({tensor.rawData(), artifact::toRuntime(tensor.dtype()), sizes.size(), sizes.data()});
    }
  }
  std::span<const ingot_tensor> all() const { return all_; }

 private:
  std::vector<std::vector<int64_t>> sizes_;
  std::vector<ingot_tensor> all_;
};

/// Computes the host calls of one use of an operator on dense tensors.
class EagerKernel {
 public:
  EagerKernel(rt::HostKernel kernel, const std::vector<ResultType>& results)
      : kernel_(kernel), results_(results) {}

  Tensor result(const Args& args) {
    // A subclass may make the call on several sets of inner tensors.
    auto run = std::ranges::find(runs_, args[1], &Run::inputs);
    if (run == runs_.end()) run = runs_.insert(runs_.end(), {args[1], compute(args[1].toTensors())});
    return run->results[args[4].toInt()];
  }

 private:
  struct Run {
    Arg inputs;
    std::vector<Tensor> results;
  };

  std::vector<Tensor> compute(std::vector<Tensor> inputs) const {
    if (kernel_.function == nullptr)
      fail("{} was defined without a kernel, so it cannot run eagerly", kernel_.name);
    for (Tensor& input : inputs) {
      if (input.defined() && !input.meta().isContiguous())
        input = prim::copy(input, contiguousStrides(input.sizes()));
    }
    std::vector<Tensor> outputs;
    for (const ResultType& type : results_) outputs.push_back(Tensor::allocate(type.dtype, type.sizes));
    try {
      kernel_.call("", Described(inputs).all(), Described(outputs).all());
    } catch (const rt::Failure& failure) {
      throw Error(failure.what());
    }
    return outputs;
  }

  rt::HostKernel kernel_;
  const std::vector<ResultType>& results_;
  std::vector<Run> runs_;
};

}  // namespace

void checkKernelSchema(const Schema& schema) {
  for (const Parameter& parameter : schema.parameters) {
    if (parameter.written) {
      fail("the kernel {} cannot write its parameter '{}': return the new value, or give a decomposition",
           kernelName(schema), parameter.name);
    }
    if (!isTensor(parameter.type) && !isString(parameter.type) && !elementType(parameter.type)) {
      fail(
          "the kernel {} cannot take the {} '{}': kernels take tensors, strings, numbers and lists of "
          "numbers",
          kernelName(schema), parameter.type, parameter.name);
    }
  }
}

std::vector<Tensor> callKernel(const Schema& schema, const Args& args, const std::vector<ResultType>& results,
                               ingot_kernel kernel, void* user) {
  const std::string name = kernelName(schema);
  if (results.empty()) fail("the kernel {} must have a result", name);
  Device device;
  forEachTensor(args, [&](const Tensor& tensor) { device = tensor.device(); });
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter& parameter = schema.parameters[i];
    inputs.push_back(withContext(fmt::format("argument '{}' of {}", parameter.name, name),
                                 [&] { return asTensor(parameter, args[i], device); }));
  }
  Args dtypes;
  Args sizes;
  for (const ResultType& type : results) {
    dtypes.emplace_back(type.dtype);
    sizes.emplace_back(type.sizes);
  }

  EagerKernel eager({.name = name.c_str(), .function = kernel, .user = user}, results);
  Operator hostCall = *OperatorTable::builtin().find(targetOf(Primitive::HostCall));
  hostCall.body = [&](const Args& dense) { return Arg(eager.result(dense)); };
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < results.size(); ++i)
    outputs.push_back(dispatch(hostCall, {name, inputs, dtypes, sizes, i}).toTensor());
  return outputs;
}

}  // namespace ingot
