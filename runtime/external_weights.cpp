// Giving a program the weights that its artifact leaves out.
#include <malloc.h>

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

bool isNamedBy(const Manifest& manifest, const format::Port& port, std::string_view name) {
  const auto matches = [&](format::Text own) { return name == manifest.text(own); };
  return matches(port.name) || std::ranges::any_of(format::part(manifest.texts, port.aliases), matches);
}

/// Says so if the two names differ only by the modules that one of them starts with.
void refusePrefix(const char* given, const char* wanted) {
  const bool isLonger = std::strlen(given) > std::strlen(wanted);
  const std::string_view longer = isLonger ? given : wanted;
  const std::string_view shorter = isLonger ? wanted : given;
  const std::string_view prefix = longer.substr(0, longer.size() - shorter.size());
  if (!longer.ends_with(shorter) || !prefix.ends_with('.')) return;
  fail(INGOT_ERROR_ARGUMENT,
       "the weight '%s' is missing, but '%s' is given; if that is the same one, %s the prefix '%.*s' %s the "
       "names",
       wanted, given, isLonger ? "remove" : "add", static_cast<int>(prefix.size()), prefix.data(),
       isLonger ? "from" : "to");
}

/// Among a few weights, one that is ignored is most likely misspelt.
void refuseUnknownNames(const Manifest& manifest, std::span<const ingot_named_tensor> weights) {
  const std::vector<uint32_t> ports = manifest.externalWeights();
  for (const ingot_named_tensor& weight : weights) {
    const auto isPort = [&](uint32_t port) { return isNamedBy(manifest, manifest.ports[port], weight.name); };
    const auto isHeld = [&](format::Text name) { return std::strcmp(manifest.text(name), weight.name) == 0; };
    if (std::ranges::any_of(ports, isPort) || std::ranges::any_of(manifest.moduleTensors, isHeld)) continue;
    for (const uint32_t port : ports) refusePrefix(weight.name, manifest.text(manifest.ports[port].name));
    refuseUnusedWeights(manifest, weights);
    fail(INGOT_ERROR_ARGUMENT, "only some weights are given, and the model has none named '%s'", weight.name);
  }
}

void bindWeight(const Manifest& manifest, Routine& routine, size_t input,
                std::span<const ingot_named_tensor> weights, Context& context, std::vector<Memory>& copies) {
  const format::Port& port = format::part(manifest.ports, routine.entry.inputs)[input];
  const ingot_named_tensor* bound = nullptr;
  for (const ingot_named_tensor& weight : weights) {
    if (!isNamedBy(manifest, port, weight.name)) continue;
    if (bound == nullptr) {
      bound = &weight;
      routine.bindings.bindInput(
          input, asCompiled(weight.tensor, *routine.bindings.info().inputs[input], context, copies));
    } else if (bound->tensor.data != nullptr && !areEqual(bound->tensor, weight.tensor, context)) {
      fail(INGOT_ERROR_ARGUMENT, "'%s' and '%s' differ, but the model was compiled with them as one weight",
           bound->name, weight.name);
    }
  }
  if (bound != nullptr) return;
  const std::vector<uint32_t> ports = manifest.externalWeights();
  for (const ingot_named_tensor& weight : weights) {
    const auto isTaken = [&](uint32_t other) {
      return isNamedBy(manifest, manifest.ports[other], weight.name);
    };
    if (std::ranges::none_of(ports, isTaken)) refusePrefix(weight.name, manifest.text(port.name));
  }
  fail(INGOT_ERROR_ARGUMENT, "the weight '%s' is missing", manifest.text(port.name));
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
      givenStates_[i] = std::make_shared<const Memory>(copyOf(tensor, context));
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
  const auto block = std::make_shared<const Memory>(Memory::allocate(total));
  if (total < kHugePageBytes) std::ranges::fill(block->bytes(), std::byte{0});
  prepared_.assign(weights_.size(), block);
  std::byte* next = block->data();
  for (size_t i = 0; i < weights_.size(); ++i) {
    if (manifest_.weights[i].isStored()) continue;
    weights_[i] = next;
    next += roundUp(manifest_.weights[i].bytes, abi::kAlignment);
  }
}

/// Sharing keeps all of the other's block alive, so it must save at least half.
void Program::shareWeightsWith(const Program& other) {
  std::vector<size_t> equal;
  std::vector<size_t> own;
  size_t equalBytes = 0;
  size_t ownBytes = 0;
  for (size_t i = 0; i < weights_.size(); ++i) {
    const format::Data& weight = manifest_.weights[i];
    if (weight.isStored()) continue;
    const bool isEqual = std::memcmp(weights_[i], other.weights_[i], weight.bytes) == 0;
    (isEqual ? equal : own).push_back(i);
    (isEqual ? equalBytes : ownBytes) += roundUp(weight.bytes, abi::kAlignment);
  }
  if (equalBytes < ownBytes) return;
  const auto block = std::make_shared<const Memory>(Memory::allocate(ownBytes));
  std::byte* next = block->data();
  for (const size_t i : own) {
    std::copy_n(weights_[i], manifest_.weights[i].bytes, next);
    weights_[i] = next;
    next += roundUp(manifest_.weights[i].bytes, abi::kAlignment);
  }
  prepared_.assign(weights_.size(), block);
  for (const size_t i : equal) {
    weights_[i] = other.weights_[i];
    if (!other.prepared_.empty()) prepared_[i] = other.prepared_[i];
  }
}

std::vector<ingot_named_tensor> Program::recoverWeights(Context& context) const {
  std::vector<ingot_named_tensor> weights;
  for (size_t index = 0; info_.lacks_weights == 0 && index < manifest_.entries.size(); ++index) {
    if (manifest_.entries[index].kind != format::Entry::Kind::Recovery) continue;
    Routine& routine = context.routine(index);
    context.execute(routine);
    for (size_t i = 0; i < entries_[index].output_count; ++i)
      weights.push_back({entries_[index].outputs[i]->name, routine.bindings.output(i)});
  }
  return weights;
}

std::shared_ptr<const Program> Program::withWeights(std::span<const ingot_named_tensor> given) const {
  if (externalPointers_.empty())
    fail(INGOT_ERROR_ARGUMENT,
         "the artifact holds its own weights; compile it with --external-weights to give others");
  for (const ingot_named_tensor& weight : given) {
    if (weight.name == nullptr) fail(INGOT_ERROR_ARGUMENT, "a weight's name is null");
  }
  requireIntact();
  std::vector<ingot_named_tensor> weights(given.begin(), given.end());
  std::vector<uint32_t> missing = manifest_.externalWeights();
  std::erase_if(missing, [&](uint32_t port) {
    return std::ranges::any_of(given, [&](const ingot_named_tensor& weight) {
      return isNamedBy(manifest_, manifest_.ports[port], weight.name);
    });
  });
  std::optional<Context> present;
  if (!missing.empty() && info_.lacks_weights == 0) {
    refuseUnknownNames(manifest_, given);
    for (const ingot_named_tensor& weight : recoverWeights(present.emplace(shared_from_this()))) {
      const auto isIt = [&](uint32_t port) {
        return isNamedBy(manifest_, manifest_.ports[port], weight.name);
      };
      if (std::ranges::any_of(missing, isIt)) weights.push_back(weight);
    }
  }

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
  refuseUnusedWeights(manifest_, given);
  if (present) program->givenStates_ = givenStates_;
  program->takeStates(given, context);
  if (info_.lacks_weights == 0 && !onDevice_) program->shareWeightsWith(*this);
#ifdef __GLIBC__
  // The heap would otherwise keep the pages of the recovered weights.
  present.reset();
  malloc_trim(0);
#endif
  return program;
}

}  // namespace ingot::rt
