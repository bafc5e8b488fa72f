#include "ir/dispatch/call_site.h"

#include "ir/dispatch/dispatcher.h"
#include "ir/kernels/elements.h"

namespace ingot {
namespace {

/// "attend" for "Tensor gpt::Model::attend(const Tensor &) const". A lambda takes its enclosing function's
/// name.
std::string bareName(std::string signature) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  for (size_t at = 0; (at = signature.find(kAnonymous)) != std::string::npos;)
    signature.erase(at, kAnonymous.size());
  signature.resize(std::min(signature.find('('), signature.size()));
  const std::string name = signature.substr(signature.find_last_of(" :*&") + 1);
  return name.empty() || name.front() == '<' ? "lambda" : name;
}

}  // namespace

SourceInfo sourceOf(const std::source_location& where) {
  return {.file = where.file_name(),
          .line = static_cast<int>(where.line()),
          .function = bareName(where.function_name())};
}

void failAt(const std::source_location& where, std::string_view message) {
  throw LocatedError(fmt::format("{}: {}", sourceOf(where).str(), message));
}

Tensor dataOf(const Tensor& tensor, const std::source_location& where) {
  const std::string described = tensor.meta().str();
  if (tensor.isSubclass() || tensor.isNumber())
    failAt(where, fmt::format("cannot read {}, which is not a plain tensor", described));
  Tensor value = handlerFor({tensor}).readable(tensor);
  if (value.keys().has(DispatchKey::Trace)) {
    failAt(where,
           fmt::format(
               "cannot read or branch on the traced value {}; compute both sides and choose with `where`",
               described));
  }
  if (!value.hasData())
    failAt(where, fmt::format("cannot read or branch on {}, which has no data", described));
  if (!isComputable(value.dtype())) failAt(where, fmt::format("cannot read the dtype of {}", described));
  return value;
}

Scalar Tensor::onlyElement(const std::source_location& where) const {
  if (isNumber()) {
    if (!number().isSymbolic()) return number();
    failAt(where, fmt::format("cannot read or branch on {}, which depends on a dynamic size",
                              number().toSym().str()));
  }
  if (numel() != 1) failAt(where, fmt::format("item needs one element, but the tensor is {}", meta().str()));
  const Tensor value = dataOf(*this, where);
  if (isFloat(dtype())) return kernels::readAll<double>(value).front();
  return kernels::readAll<int64_t>(value).front();
}

}  // namespace ingot
