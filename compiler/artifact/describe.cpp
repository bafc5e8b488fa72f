#include "compiler/artifact/describe.h"

#include "ir/support/error.h"
#include "runtime/cuda/device.h"
#include "runtime/failure.h"
#include "runtime/manifest.h"
#include "runtime/processor.h"
#include "runtime/sizes.h"

namespace ingot::artifact {
namespace {

using format::part;

Description::Value describePort(const rt::Manifest& m, const format::Port& port) {
  Description::Value value = {.name = m.text(port.name),
                              .dtype = static_cast<DType>(port.dtype),
                              .written = (port.flags & format::Port::kWritten) != 0};
  for (const format::Dimension& dimension : part(m.dimensions, port.dimensions)) {
    value.sizes.push_back({.formula = m.text(dimension.formula), .range = {dimension.min, dimension.max}});
  }
  return value;
}

Description::Value describeData(const rt::Manifest& m, const format::Data& data) {
  Description::Value value = describePort(m, m.ports[data.port]);
  value.bytes = data.bytes;
  value.encoding = m.text(data.encoding);
  return value;
}

Description::Entry describeEntry(const rt::Manifest& m, const format::Entry& record) {
  Description::Entry entry = {.name = m.text(record.name), .arenaBytes = m.text(record.arenaFormula)};
  for (const format::Port& port : part(m.ports, record.inputs)) entry.inputs.push_back(describePort(m, port));
  for (const format::Port& port : part(m.ports, record.outputs))
    entry.outputs.push_back(describePort(m, port));
  for (const format::Guard& guard : part(m.guards, record.guards)) {
    entry.guards.emplace_back(m.text(guard.message));
    entry.conditions.emplace_back(m.text(guard.formula != 0 ? guard.formula : guard.message));
  }
  if (!record.controls()) entry.steps = record.steps.count;
  for (const format::Step& step : part(m.steps, record.steps)) {
    if (step.kind == format::Step::Kind::Call) entry.steps += m.entries[step.kernel].steps.count;
  }
  if (record.controls()) entry.arenaBytes = "(depends on the data)";
  return entry;
}

Description::Variant describeVariant(const rt::Manifest& m, const format::Variant& record) {
  Description::Variant variant = {
      .architecture = m.text(record.architecture),
      .cpu = m.text(record.cpu),
      .codeBytes = record.imageBytes,
      .runsHere = m.isForCuda() ? rt::cuda::runsHere(m, record) : rt::missingFor(m, record).empty()};
  for (const format::Text feature : part(m.texts, record.features))
    variant.features.emplace_back(m.text(feature));
  return variant;
}

rt::Manifest read(std::span<const std::byte> bytes, bool checkWeights) {
  try {
    rt::Manifest manifest = rt::readManifest(bytes);
    if (checkWeights) rt::checkWeights(manifest, bytes);
    return manifest;
  } catch (const rt::Failure& failure) {
    throw Error(failure.what());
  }
}

}  // namespace

bool looksLikeArtifact(std::span<const std::byte> bytes) { return rt::hasMagic(bytes); }

Description describe(std::span<const std::byte> bytes, bool checkWeights) {
  const rt::Manifest m = read(bytes, checkWeights);
  Description all = {.formatVersion = m.header.version,
                     .producer = m.text(m.header.producer),
                     .fileBytes = m.header.fileBytes,
                     .weightBytes = m.header.fileBytes - m.header.weightsOffset};
  for (const format::Device& device : m.devices) all.devices.emplace_back(m.text(device.type));
  for (const format::Entry& entry : m.entries) {
    if (entry.kind == format::Entry::Kind::Public) all.entries.push_back(describeEntry(m, entry));
  }
  for (const uint32_t port : m.externalWeights())
    all.externalWeights.push_back(describePort(m, m.ports[port]));
  for (const format::Variant& variant : m.variants) all.variants.push_back(describeVariant(m, variant));
  for (const format::Kernel& kernel : m.kernels) {
    all.kernels.emplace_back(m.text(kernel.name));
    all.arithmetic.emplace_back(m.text(kernel.arithmetic));
  }
  for (const char* name : m.hostKernels()) all.hostKernels.emplace_back(name);
  for (const format::Data& weight : m.weights) all.weights.push_back(describeData(m, weight));
  for (const format::Data& state : m.states) all.states.push_back(describePort(m, m.ports[state.port]));
  for (const format::Note& note : m.metadata) all.metadata.emplace(m.text(note.key), m.text(note.value));
  for (const format::Note& note : m.provenance) all.provenance.emplace(m.text(note.key), m.text(note.value));
  return all;
}

CallMemory memoryOfCall(std::span<const std::byte> bytes, size_t entry,
                        const std::vector<std::vector<int64_t>>& inputSizes) {
  const rt::Manifest m = read(bytes, false);
  const format::Entry& record = m.entries[entry];
  if (record.controls()) fail("the memory that {} needs depends on the data", m.text(record.name));
  rt::Sizes sizes(m, record);
  for (size_t i = 0; i < inputSizes.size(); ++i) {
    const format::Port& port = part(m.ports, record.inputs)[i];
    if ((port.flags & format::Port::kNumber) != 0)
      fail("the memory that {} needs depends on the value of {}", m.text(record.name), m.text(port.name));
    std::ranges::copy(inputSizes[i], sizes.input(i).begin());
  }
  try {
    sizes.solve();
  } catch (const rt::Failure& failure) {
    throw Error(failure.what());
  }
  const auto bytesOf = [&](format::Slice ports) {
    Sym total = 0;
    for (const format::Port& port : part(m.ports, ports)) {
      Sym count = byteSize(static_cast<DType>(port.dtype));
      for (const format::Dimension& size : part(m.dimensions, port.dimensions)) count *= sizes[size.value];
      total += count;
    }
    return total.value();
  };
  CallMemory memory{.inputs = bytesOf(record.inputs), .outputs = bytesOf(record.outputs)};
  memory.arena = sizes[record.arenaBytes];
  for (const format::Data& state : m.states) memory.state += static_cast<int64_t>(state.bytes);
  return memory;
}

std::vector<std::span<const std::byte>> codeOf(std::span<const std::byte> bytes) {
  const rt::Manifest m = read(bytes, false);
  std::vector<std::span<const std::byte>> images;
  for (const format::Variant& variant : m.variants)
    images.push_back(bytes.subspan(variant.imageOffset, variant.imageBytes));
  return images;
}

}  // namespace ingot::artifact
