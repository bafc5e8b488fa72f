// Giving a program the weights that its artifact leaves out.
#include <bit>
#include <cstring>
#include <ingot/runtime.hpp>
#include <string_view>

#include "runtime/context.h"
#include "runtime/failure.h"
#include "runtime/unused_weights.h"

namespace ingot::rt {
namespace {

bool hasType(const ingot_tensor& tensor, ingot_dtype dtype, std::span<const int64_t> sizes) {
  return tensor.dtype == dtype && (tensor.rank == 0 || tensor.sizes != nullptr) &&
         std::ranges::equal(runtime::sizes(tensor), sizes) &&
         (tensor.data != nullptr || runtime::byteSize(tensor) == 0);
}

Memory copyOf(const ingot_tensor& tensor, Context& context) {
  Memory copy = Memory::allocate(runtime::byteSize(tensor));
  std::copy_n(static_cast<const std::byte*>(context.onHost(tensor).data), copy.size(), copy.data());
  return copy;
}

/// `known` has been checked.
bool areEqual(ingot_tensor known, const ingot_tensor& other, Context& context) {
  if (!hasType(other, known.dtype, runtime::sizes(known))) return false;
  if (known.data == other.data) return true;
  const Memory fetched = context.isOnDevice() ? copyOf(known, context) : Memory();
  if (context.isOnDevice()) known.data = fetched.data();
  return std::memcmp(known.data, context.onHost(other).data, runtime::byteSize(known)) == 0;
}

float widened(uint16_t bits, ingot_dtype dtype) {
  if (dtype == INGOT_BF16) return std::bit_cast<float>(uint32_t{bits} << 16U);
  const uint32_t exponent = (bits >> 10U) & 31U;
  const uint32_t fraction = bits & 1023U;
  const float size =
      exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                    : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23U | fraction << 13U);
  return (bits >> 15U) != 0 ? -size : size;
}

/// A checkpoint in 16 bits serves a model in f32, since that changes no value. `copies` keeps the data.
ingot_tensor asCompiled(ingot_tensor tensor, const ingot_port_info& port, Context& context,
                        std::vector<Memory>& copies) {
  if (port.dtype != INGOT_F32 || (tensor.dtype != INGOT_BF16 && tensor.dtype != INGOT_F16) ||
      !hasType(tensor, tensor.dtype, {port.min_sizes, port.rank}))
    return tensor;
  const size_t count = runtime::byteSize(tensor) / sizeof(uint16_t);
  const auto* from = static_cast<const std::byte*>(context.onHost(tensor).data);
  auto* to = reinterpret_cast<float*>(copies.emplace_back(Memory::allocate(count * sizeof(float))).data());
  for (size_t i = 0; i < count; ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, from + (i * sizeof(bits)), sizeof(bits));
    to[i] = widened(bits, tensor.dtype);
  }
  tensor.data = to;
  tensor.dtype = INGOT_F32;
  return tensor;
}

void bindWeight(const Manifest& manifest, Routine& routine, size_t input,
                std::span<const ingot_named_tensor> weights, Context& context, std::vector<Memory>& copies) {
  const format::Port& port = format::part(manifest.ports, routine.entry.inputs)[input];
  const ingot_named_tensor* bound = nullptr;
  for (const ingot_named_tensor& weight : weights) {
    const auto matches = [&](format::Text name) {
      return std::string_view(weight.name) == manifest.text(name);
    };
    if (!matches(port.name) && std::ranges::none_of(format::part(manifest.texts, port.aliases), matches))
      continue;
    if (bound == nullptr) {
      bound = &weight;
      routine.bindings.bindInput(
          input, asCompiled(weight.tensor, *routine.bindings.info().inputs[input], context, copies));
    } else if (bound->tensor.data != nullptr && !areEqual(bound->tensor, weight.tensor, context)) {
      fail(INGOT_ERROR_ARGUMENT, "'%s' and '%s' differ, but the model was compiled with them as one weight",
           bound->name, weight.name);
    }
  }
  if (bound == nullptr) fail(INGOT_ERROR_ARGUMENT, "the weight '%s' is missing", manifest.text(port.name));
}

}  // namespace

void Program::takeStates(std::span<const ingot_named_tensor> weights, Context& context) {
  for (size_t i = 0; i < givenStates_.size(); ++i) {
    const ingot_port_info& state = *info_.states[i];
    for (const auto& [name, given] : weights) {
      if (std::strcmp(name, state.name) != 0) continue;
      std::vector<Memory> copies;
      const ingot_tensor tensor = asCompiled(given, state, context, copies);
      if (!hasType(tensor, state.dtype, {state.min_sizes, state.rank}))
        fail(INGOT_ERROR_ARGUMENT, "the weight '%s' lacks the dtype or the sizes of the state of that name",
             name);
      givenStates_[i] = copyOf(tensor, context);
    }
  }
}

void Program::placePreparedWeights() {
  wasGivenWeights_ = true;
  info_.lacks_weights = 0;
  for (format::Data& weight : manifest_.weights) {
    if ((weight.flags & format::Data::kGiven) != 0) weight.flags = format::Data::kPrepared;
  }
  if (onDevice_) {
    onDevice_->placePreparedWeights(weights_);
    return;
  }
  size_t total = 0;
  for (const format::Data& weight : manifest_.weights) {
    if (!weight.isStored() && __builtin_add_overflow(total, roundUp(weight.bytes, abi::kAlignment), &total))
      fail(INGOT_ERROR_MEMORY, "the program's weights are too large");
  }
  // Saving stores the gaps that a layout leaves, too. Larger blocks come zeroed.
  prepared_ = Memory::allocate(total);
  if (total < kHugePageBytes) std::ranges::fill(prepared_.bytes(), std::byte{0});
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
  for (const ingot_named_tensor& weight : weights) {
    if (weight.name == nullptr) fail(INGOT_ERROR_ARGUMENT, "a weight's name is null");
  }
  requireIntact();
  const auto program = std::make_shared<Program>(source_, false);
  program->placePreparedWeights();
  Context context(program);
  for (size_t index = 0; index < manifest_.entries.size(); ++index) {
    const format::Entry& entry = manifest_.entries[index];
    if (entry.kind != format::Entry::Kind::Preparation) continue;
    Routine& routine = context.routine(index);
    std::vector<Memory> copies;
    for (size_t i = 0; i < entry.inputs.count; ++i)
      bindWeight(manifest_, routine, i, weights, context, copies);
    context.execute(routine);
  }
  // After the missing ones, which a checkpoint with another prefix is better told of.
  refuseUnusedWeights(manifest_, weights);
  program->takeStates(weights, context);
  return program;
}

}  // namespace ingot::rt
