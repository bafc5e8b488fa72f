#include "compiler/api/plain_inputs.h"

#include "ir/dispatch/subclass_handler.h"
#include "ir/primitives/shape_rules.h"
#include "ir/support/error.h"
#include "ir/tensor/overlap.h"

namespace ingot {

void PlainInputs::add(const std::string& name, const Tensor& input) {
  if (input.keys().empty()) fail("input '{}' is None or a number, but must be a tensor", name);
  forEachPlainTensor(name, input, [&](const std::string& path, const Tensor& plain) {
    entries_.push_back({path, plain, plain.meta(), plain.storage()});
  });
}

void PlainInputs::checkUnchanged() const {
  for (const Entry& entry : entries_) {
    if (entry.tensor.meta() == entry.meta && entry.tensor.storage() == entry.storage) continue;
    fail(
        "the function changes the sizes, strides or storage of input '{}', but a graph can change only its "
        "values",
        entry.name);
  }
}

void PlainInputs::checkWritable(const Entry& written) const {
  if (mayOverlapItself(written.meta)) {
    fail("input '{}' is written by the call, but its elements may share memory: {}", written.name,
         written.meta.str());
  }
  for (const Entry& other : entries_) {
    if (&other != &written) checkWrittenInputIsApart(written.name, written.tensor, other.name, other.tensor);
  }
}

}  // namespace ingot
