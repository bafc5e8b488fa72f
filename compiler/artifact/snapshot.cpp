#include "compiler/artifact/snapshot.h"

#include <cstring>

#include "runtime/handles.h"

namespace ingot::artifact {
namespace {

using Bytes = Layout::Bytes;

/// Empty for null, which stands for zeros.
Bytes valueAt(const void* value, const format::Data& data) {
  return value == nullptr ? Bytes() : Bytes(static_cast<const std::byte*>(value), data.bytes);
}

bool areEqual(Bytes a, Bytes b) {
  if (!a.empty() && !b.empty()) return std::memcmp(a.data(), b.data(), a.size()) == 0;
  return std::ranges::all_of(a.empty() ? b : a, [](std::byte byte) { return byte == std::byte{0}; });
}

}  // namespace

Snapshot::Snapshot(runtime::Context& context) : program_(context.program()) {
  const rt::Program& program = *program_.get()->shared;
  rt::Context& inside = context.get()->context;
  program.requireIntact();
  const rt::Manifest& loaded = program.manifest();

  std::vector<format::Data> records = loaded.states;
  std::vector<Bytes> states;
  std::vector<Bytes> firstStates;
  bool hasChanged = program.wasGivenWeights();
  bool isAtFirst = true;
  for (size_t i = 0; i < records.size(); ++i) {
    // What an unseeded model has drawn is not kept, because its copy must draw other numbers.
    const bool isKept = !program.isGenerator(i) || inside.isSeeded();
    firstStates.push_back(valueAt(program.firstValue(i), records[i]));
    states.push_back(isKept ? valueAt(context.state(i).data, records[i]) : firstStates.back());
    if (program.isGenerator(i) && isKept) records[i].flags |= format::Data::kSeeded;
    hasChanged = hasChanged || records[i].flags != loaded.states[i].flags ||
                 !areEqual(states.back(), valueAt(program.startingValue(i), records[i]));
    isAtFirst = isAtFirst && areEqual(states.back(), firstStates.back());
  }
  if (!hasChanged) return;

  rt::Manifest tables = loaded;
  std::vector<Bytes> tensors;
  for (format::Data& weight : tables.weights) {
    if (weight.isStored() || !program.wasGivenWeights()) {
      tensors.push_back(valueAt(weight.isStored() ? program.bytesOf(weight) : nullptr, weight));
      continue;
    }
    weight.flags = format::Data::kGiven;
    const auto size = static_cast<int64_t>(weight.bytes);
    const Bytes bytes =
        valueAt(inside.onHost({program.weight(tensors.size()), INGOT_U8, 1, &size}).data, weight);
    tensors.push_back(inside.isOnDevice() ? fetched_.emplace_back(bytes.begin(), bytes.end()) : bytes);
  }
  tables.states = records;
  tensors.insert(tensors.end(), states.begin(), states.end());
  tables.firstStates.clear();
  for (size_t i = 0; !isAtFirst && i < records.size(); ++i) {
    tables.firstStates.push_back({.port = records[i].port, .bytes = records[i].bytes});
    tensors.push_back(firstStates[i]);
  }
  std::vector<Bytes> images;
  for (const format::Variant& variant : loaded.variants)
    images.push_back(program.source().bytes.subspan(variant.imageOffset, variant.imageBytes));
  layout_.emplace(std::move(tables), images, tensors);
}

void Snapshot::write(const ByteSink& sink) const {
  const rt::Program& program = *program_.get()->shared;
  layout_ ? layout_->write(sink) : sink(program.source().bytes);
  program.requireIntact();
}

std::pair<Bytes, std::shared_ptr<const void>> Snapshot::toMemory() const {
  if (!layout_) return {program_.get()->shared->source().bytes, std::make_shared<runtime::Program>(program_)};
  const std::shared_ptr<rt::Memory> memory = layout_->toMemory();
  return {memory->bytes(), memory};
}

}  // namespace ingot::artifact
