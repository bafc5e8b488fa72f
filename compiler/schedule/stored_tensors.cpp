#include "compiler/schedule/stored_tensors.h"

#include <algorithm>
#include <cstring>

#include "ir/primitives/primitives.h"

namespace ingot {
namespace {

bool haveSameBytes(const Tensor& a, const Tensor& b) {
  const std::span<const std::byte> first = a.bytes();
  const std::span<const std::byte> second = b.bytes();
  return first.size() == second.size() &&
         (first.empty() || std::memcmp(first.data(), second.data(), first.size()) == 0);
}

std::string encodingOf(const loop::Buffer& buffer) {
  return buffer.encoding ? buffer.encoding->format.str() : "";
}

}  // namespace

void StoredTensors::nextProgram() {
  prepared_.clear();
  for (; indexedWeights_ < contents_->weights.size(); ++indexedWeights_) {
    const Tensor& tensor = contents_->weights[indexedWeights_].tensor;
    if (tensor.hasData()) earlierWeights_.emplace(tensor.bytes().size(), indexedWeights_);
  }
}

artifact::BufferRef StoredTensors::prepared(loop::BufferId id, const loop::Buffer& buffer) {
  const auto [place, isNew] = prepared_.try_emplace(id, contents_->weights.size());
  if (isNew)
    contents_->weights.push_back({buffer.name,
                                  Tensor::withoutData(TensorMeta::contiguous(buffer.dtype, {buffer.span()})),
                                  encodingOf(buffer)});
  return {.space = artifact::Space::Weight, .index = place->second};
}

artifact::BufferRef StoredTensors::weight(const loop::Buffer& buffer) {
  const Tensor& data = buffer.data;
  std::vector<artifact::Data>& weights = contents_->weights;
  for (auto [earlier, end] = earlierWeights_.equal_range(data.bytes().size()); earlier != end; ++earlier) {
    const size_t i = earlier->second;
    if (haveSameBytes(weights[i].tensor, data)) return {.space = artifact::Space::Weight, .index = i};
  }
  weights.push_back({buffer.name, data, encodingOf(buffer)});
  return {.space = artifact::Space::Weight, .index = weights.size() - 1};
}

artifact::BufferRef StoredTensors::state(const std::string& name, const Tensor& firstValue) {
  std::vector<artifact::Data>& states = contents_->states;
  const size_t index = std::ranges::find(states, name, &artifact::Data::name) - states.begin();
  if (index == states.size())
    states.push_back({name, prim::copy(firstValue, contiguousStrides(firstValue.sizes()))});
  return {.space = artifact::Space::State, .index = index};
}

}  // namespace ingot
