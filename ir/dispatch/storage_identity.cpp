#include "ir/dispatch/storage_identity.h"

#include <algorithm>
#include <cstdlib>

#include "ir/dispatch/subclass_handler.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

/// The parameters that the schema promises to return, in the order of its results.
std::vector<size_t> returnedParameters(const Schema& schema) {
  std::vector<size_t> returned;
  for (size_t i = 0; i < schema.parameters.size(); ++i) {
    if (schema.parameters[i].written && schema.parameters[i].type == "Tensor") returned.push_back(i);
  }
  if (!returned.empty() && schema.text.find('!', schema.text.rfind("->")) == std::string::npos)
    returned.clear();
  return returned;
}

std::vector<Tensor> plainTensorsOf(const Arg& value) {
  std::vector<Tensor> tensors;
  forEachPlainTensor({value}, [&](const Tensor& tensor) { tensors.push_back(tensor); });
  return tensors;
}

bool standsFor(const Tensor& returned, const Tensor& argument) {
  // A tracer or a functionalizer has a storage of its own for a tensor from outside, or for one that grew.
  if (handlerOf(returned) != handlerOf(argument)) return true;
  if (argument.keys().highest() > DispatchKey::Meta && argument.storage()->isEmpty) return true;
  return returned.storage() == argument.storage();
}

void checkReturned(const Operator& op, size_t parameter, const Arg& argument, const Arg& returned) {
  if (op.swapsStorage || !argument.is<Tensor>()) return;
  if (std::ranges::equal(plainTensorsOf(returned), plainTensorsOf(argument), standsFor)) return;
  fail("{} must write into its argument '{}' and return it, but returned a tensor with another storage",
       op.schema.target, op.schema.parameters[parameter].name);
}

/// Calls `settle` with each returned parameter and its part of the result, and gathers what it gives.
Arg mapReturned(const Operator& op, Arg result, const std::function<Arg(size_t, const Arg&)>& settle) {
  const std::vector<size_t> parameters = returnedParameters(op.schema);
  if (parameters.empty()) return result;
  if (!result.is<Arg::List>()) return settle(parameters.front(), result);
  Arg::List items = result.toList();
  for (size_t i = 0; i < std::min(items.size(), parameters.size()); ++i)
    items[i] = settle(parameters[i], items[i]);
  return items;
}

void become(const Operator& op, const Tensor& argument, const Tensor& returned) {
  if (argument.isSubclass() || handlerOf(argument) != handlerOf(returned)) {
    fail("{} cannot turn {} into {} in place, because it is {}", op.schema.target, argument.meta().str(),
         returned.meta().str(), argument.isSubclass() ? "a subclass" : "a tensor of another kind");
  }
  const std::shared_ptr<Storage> storage = op.swapsStorage ? returned.storage() : argument.storage();
  argument.impl()->become(*returned.impl());
  argument.impl()->storage = storage;
  storage->isEmpty = storage->isEmpty && argument.numel() == 0;
}

}  // namespace

bool StorageChecks::byDefault() {
  static const char* const setting = std::getenv("INGOT_CHECK_STORAGE");
  if (setting != nullptr && *setting != '\0') return std::string_view(setting) != "0";
#ifdef NDEBUG
  return false;
#else
  return true;
#endif
}

StorageWatch::StorageWatch(const Operator& op, const Args& args) : op_(&op), args_(&args) {
  for (size_t parameter = 0; parameter < args.size(); ++parameter) {
    size_t item = 0;
    forEachTensor(args[parameter], [&](const Tensor& tensor) {
      for (const Tensor& plain : plainTensorsOf(tensor)) {
        places_.push_back({parameter, item, plain, plain.storage(), plain.storage()->bytes, plain.sizes(),
                           plain.meta().offset});
      }
      ++item;
    });
  }
}

void StorageWatch::check(const Arg& result) const {
  for (const Place& place : places_) {
    const Tensor& now = place.tensor;
    const bool swapped = now.storage() != place.storage;
    const bool moved = place.storage->bytes.data() != place.bytes.data() || now.meta().offset != place.offset;
    const bool resized = now.sizes() != place.sizes || place.storage->bytes.size() > place.bytes.size();
    if (!swapped && (!moved || resized)) continue;
    std::string name = op_->schema.parameters[place.parameter].name;
    if ((*args_)[place.parameter].is<Arg::List>()) name += fmt::format("[{}]", place.item);
    if (!swapped)
      fail("{} moved the data of its argument '{}' without resizing it", op_->schema.target, name);
    fail(
        "{} gave its argument '{}' another storage; write into it with copy_, or declare that the operator "
        "swaps storage",
        op_->schema.target, name);
  }
  mapReturned(*op_, result, [&](size_t parameter, const Arg& returned) {
    checkReturned(*op_, parameter, (*args_)[parameter], returned);
    return returned;
  });
}

Arg withWrittenArguments(const Operator& op, const Args& args, Arg result) {
  return mapReturned(op, std::move(result), [&](size_t parameter, const Arg& returned) {
    const Arg& argument = args[parameter];
    if (!argument.is<Tensor>() || returned == argument) return returned;
    checkReturned(op, parameter, argument, returned);
    if (op.swapsStorage || returned.toTensor().meta() != argument.toTensor().meta()) {
      become(op, argument.toTensor(), returned.toTensor());
    }
    return argument;
  });
}

}  // namespace ingot
