// Giving a program the weights that its artifact leaves out.
#include <string_view>

#include "runtime/context.h"
#include "runtime/failure.h"

namespace ingot::rt {
namespace {

const ingot_tensor& findWeight(const Manifest& manifest, const format::Port& port,
                               std::span<const ingot_named_tensor> weights) {
  for (const ingot_named_tensor& weight : weights) {
    if (weight.name == nullptr) fail(INGOT_ERROR_ARGUMENT, "a weight's name is null");
    const auto matches = [&](format::Text name) {
      return std::string_view(weight.name) == manifest.text(name);
    };
    if (matches(port.name) || std::ranges::any_of(format::part(manifest.texts, port.aliases), matches))
      return weight.tensor;
  }
  fail(INGOT_ERROR_ARGUMENT, "the weight '%s' is missing", manifest.text(port.name));
}

}  // namespace

void Program::placePreparedWeights() {
  hasPreparedWeights_ = true;
  if (onDevice_) {
    onDevice_->placePreparedWeights(weights_);
    return;
  }
  size_t total = 0;
  for (const format::Data& weight : manifest_.weights) {
    if (!weight.isStored() && __builtin_add_overflow(total, roundUp(weight.bytes, abi::kAlignment), &total))
      fail(INGOT_ERROR_MEMORY, "the program's weights are too large");
  }
  prepared_ = Memory::allocate(total);
  std::byte* next = prepared_.data();
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (manifest_.weights[i].isStored()) continue;
    weights_[i] = next;
    next += roundUp(manifest_.weights[i].bytes, abi::kAlignment);
  }
}

std::shared_ptr<const Program> Program::withWeights(std::span<const ingot_named_tensor> weights) const {
  if (externalPointers_.empty())
    fail(INGOT_ERROR_ARGUMENT,
         "the artifact holds its own weights; compile it with --external-weights to give others");
  const auto program = std::make_shared<Program>(file_, owner_, false);
  program->placePreparedWeights();
  Context context(program);
  for (size_t index = 0; index < manifest_.entries.size(); ++index) {
    const format::Entry& entry = manifest_.entries[index];
    if (entry.kind != format::Entry::Kind::Preparation) continue;
    Routine& routine = context.routine(index);
    for (size_t i = 0; i < entry.inputs.count; ++i)
      routine.bindings.bindInput(
          i, findWeight(manifest_, format::part(manifest_.ports, entry.inputs)[i], weights));
    context.execute(routine);
  }
  return program;
}

}  // namespace ingot::rt
