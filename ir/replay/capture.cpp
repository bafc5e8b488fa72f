#include "ir/replay/capture.h"

#include <algorithm>
#include <fstream>

#include "ir/dispatch/call_site.h"

namespace ingot {
namespace {

/// Without indentation. None where the source is not at hand.
std::vector<std::string> readLines(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    line.erase(line.find_last_not_of(" \t\r") + 1);
    lines.push_back(line.erase(0, line.find_first_not_of(" \t")));
  }
  return lines;
}

}  // namespace

void Capture::declareParameter(const std::string& name, const Tensor& tensor) {
  if (tensor.keys().empty()) fail("the parameter {} is None or a number", name);
  names_.emplace(tensor.impl(), name);
  if (!tensor.isSubclass()) {
    parameterStorages_.insert(tensor.storage().get());
    return;
  }
  const SubclassTensor& instance = SubclassTensor::of(tensor);
  for (size_t i = 0; i < instance.inner.size(); ++i) {
    declareParameter(name + "." + instance.subclass.definition().innerNames[i], instance.inner[i]);
  }
}

Tensor Capture::inputLike(const std::string& name, const Tensor& example) {
  if (example.keys().empty())
    fail("the input {} is None or a number; let the function capture it instead", name);
  const Tensor model =
      mapPlainTensors(example, [](const Tensor& plain) { return Tensor::withoutData(plain.meta()); });
  Node* node = add({.kind = Node::Kind::Placeholder,
                    .name = name,
                    .target = name,
                    .annotation = Annotation::of(Arg(model))});
  declaringInput_ = true;
  Tensor input = valueOf(node, model, false).toTensor();
  declaringInput_ = false;
  return input;
}

Graph Capture::finishCapture(const std::vector<Tensor>& results) {
  for (const auto& [original, tensor] : owned_) {
    if (tensor.isSubclass() || tensor.storage()->version == 0) continue;
    graph().attributes.at(nodeOf(tensor)->target).kind = Attribute::Kind::Buffer;
  }
  return finish(Args(results.begin(), results.end()));
}

void Capture::noteCall(const std::source_location& where) {
  lastCall_ = sourceOf(where);
  auto [file, isNew] = sourceLines_.try_emplace(lastCall_.file);
  if (isNew) file->second = readLines(lastCall_.file);
  if (where.line() <= file->second.size()) lastCall_.code = file->second[where.line() - 1];
  setSource(lastCall_);
}

Arg Capture::call(const Operator& op, const Args& args) {
  try {
    return recordChecked(op, args);
  } catch (const Error& error) {
    failInCall(op, args, error.what());
  }
}

Arg Capture::recordChecked(const Operator& op, const Args& args) {
  const Args owned = mapTensors(args, [&](const Tensor& tensor) { return own(tensor); });
  const Probe found = probe(op, owned);
  forEachPlainTensor(owned, [&](const Tensor& tensor) {
    // Compiled, it would be state that outlives the call, even if the function allocates it anew each time.
    if (tensor.storage()->version == 0 || !constantStorages_.contains(tensor.storage().get())) return;
    fail(
        "cannot write to a tensor from outside the trace; make it an input or a parameter, or create it with "
        "`zeros`");
  });
  const auto isThis = [&](const Operator& known) { return known.schema.target == op.schema.target; };
  if (!isBuiltIn(op) && std::ranges::none_of(definitions_.operators, isThis))
    definitions_.operators.push_back(op);
  Arg result = recordCall(op, owned, found);
  // As in eager execution there is one tensor, so later calls use this node, and see it if it is resized.
  if (!found.returnsSelf || handlerOf(args[0].toTensor()) != this) return result;
  args[0].toTensor().impl()->become(*result.toTensor().impl());
  return args[0];
}

void Capture::failInCall(const Operator& op, const Args& args, std::string_view message) const {
  std::string text = fmt::format("{}: {}: {}", lastCall_.str(), op.schema.target, message);
  for (size_t i = 0; i < args.size(); ++i) {
    forEachTensor(args[i], [&](const Tensor& tensor) {
      text += fmt::format("\n  {}  {}", op.schema.parameters[i].name, tensor.meta().str());
    });
  }
  throw LocatedError(text);
}

Tensor Capture::own(const Tensor& tensor) {
  if (handlerOf(tensor) == this || subclassNodes_.contains(tensor.impl())) return tensor;
  if (const auto found = owned_.find(tensor.impl()); found != owned_.end()) return found->second;
  return owned_.emplace(tensor.impl(), tensor.isSubclass() ? ownSubclass(tensor) : ownPlain(tensor))
      .first->second;
}

Tensor Capture::ownPlain(const Tensor& tensor) {
  const auto name = names_.find(tensor.impl());
  Tensor lifted = lift(tensor, name == names_.end() ? "constant" : name->second);
  if (name != names_.end()) graph().attributes.at(nodeOf(lifted)->target).kind = Attribute::Kind::Parameter;
  if (!parameterStorages_.contains(tensor.storage().get())) constantStorages_.insert(lifted.storage().get());
  return lifted;
}

Tensor Capture::ownSubclass(const Tensor& tensor) {
  const SubclassTensor& instance = SubclassTensor::of(tensor);
  noteSubclass(instance.subclass);
  std::vector<Tensor> inner;
  for (const Tensor& part : instance.inner) inner.push_back(own(part));
  const auto name = names_.find(tensor.impl());
  Node* node = add({.name = name == names_.end() ? "" : name->second,
                    .target = std::string(kWrapTarget),
                    .args = {Arg(inner)},
                    .keywords = instance.attributes,
                    .annotation = Annotation::of(Arg(tensor))});
  Tensor wrapped = instance.around(std::move(inner));
  subclassNodes_.emplace(wrapped.impl(), node);
  return wrapped;
}

void Capture::noteSubclass(const Subclass& subclass) {
  for (const Subclass& known : definitions_.subclasses) {
    if (known == subclass) return;
    if (known.definition().name == subclass.definition().name) {
      fail("two subclasses in one trace are named {}; define it once", known.definition().name);
    }
  }
  definitions_.subclasses.push_back(subclass);
}

Node* Capture::nodeOf(const Tensor& tensor) {
  const Tensor value = own(tensor);
  return value.isSubclass() ? subclassNodes_.at(value.impl()) : Tracer::nodeOf(value);
}

Arg Capture::valueOf(Node* node, const Arg& result, bool fresh) {
  if (!result.is<Tensor>() || !result.toTensor().isSubclass()) return Tracer::valueOf(node, result, fresh);
  const Tensor model = result.toTensor();
  const SubclassTensor& instance = SubclassTensor::of(model);
  noteSubclass(instance.subclass);
  const Arg inner = instance.inner;
  Node* parts = add({.name = declaringInput_ ? "inner" : "",
                     .target = std::string(kInnerTarget),
                     .args = {node},
                     .keywords = instance.attributes,
                     .annotation = Annotation::of(inner)});
  const Tensor traced = instance.around(valueOf(parts, inner, false).toTensors());
  subclassNodes_.emplace(traced.impl(), node);
  return traced;
}

}  // namespace ingot
