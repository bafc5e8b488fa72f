#include "runtime/program.h"

#include <string>

#include <algorithm>
#include "runtime/failure.h"
#include "runtime/perf_map.h"
#include "runtime/processor.h"

namespace ingot::rt {
namespace {

const format::Variant& chooseVariant(const Manifest& manifest) {
  std::string needs;
  for (const format::Variant& variant : manifest.variants) {
    const std::string missing = missingFor(manifest, variant);
    if (missing.empty()) return variant;
    needs.append("the code for ")
        .append(manifest.text(variant.cpu))
        .append(" needs ")
        .append(missing)
        .append("; ");
  }
  fail(INGOT_ERROR_UNSUPPORTED,
       "this machine cannot run the artifact: %scompile it here, or with another --cpu", needs.c_str());
}

}  // namespace

Program::Program(Source source, bool withWeightCheck)
    : source_(std::move(source)),
      manifest_(readManifest(source_.bytes)),
      givenStates_(manifest_.states.size()) {
  if (withWeightCheck) checkWeights(manifest_, source_.bytes);
  info_.cpu = "";
  info_.device = manifest_.isForCuda() ? "cuda" : "cpu";
  for (const format::Data& weight : manifest_.weights)
    weights_.push_back(weight.isStored() ? const_cast<std::byte*>(bytesOf(weight)) : nullptr);
  if (manifest_.isForCuda()) {
    loadOnDevice();
  } else if (!manifest_.variants.empty()) {
    loadCode();
  }
  describePorts();
  describeEntries();
  describeNotes();
  hostKernels_ = manifest_.hostKernels();
  info_.host_kernel_count = hostKernels_.size();
  info_.host_kernels = hostKernels_.data();
  const bool isWhole = std::ranges::all_of(manifest_.weights, &format::Data::isStored);
  info_.lacks_weights = !externalPointers_.empty() && !isWhole ? 1 : 0;
}

const std::byte* Program::valueOf(size_t state, std::span<const format::Data> table) const {
  if (wasGivenState(state)) return givenStates_[state]->data();
  return table[state].isStored() ? bytesOf(table[state]) : nullptr;
}

/// As ir/dispatch/generator.h has it: two i64 values, the seed and the count of draws.
bool Program::isGenerator(size_t state) const {
  const ingot_port_info& port = *info_.states[state];
  return std::string_view(port.name).starts_with("_random_generator") && port.dtype == INGOT_I64 &&
         port.rank == 1 && port.min_sizes[0] == 2;
}

void Program::loadCode() {
  const format::Variant& variant = chooseVariant(manifest_);
  // A copy, unlike a mapping, also runs from a file system that is mounted noexec.
  if (source_.code == nullptr)
    code_ = Memory::executable(source_.bytes.subspan(variant.imageOffset, variant.imageBytes));
  auto* const code =
      source_.code == nullptr
          ? code_.data()
          : static_cast<std::byte*>(const_cast<void*>(source_.code[&variant - manifest_.variants.data()]));
  for (const uint64_t offset : format::part(manifest_.kernelOffsets, variant.kernelOffsets)) {
    kernels_.push_back(reinterpret_cast<abi::Kernel>(code + offset));
  }
  announceToPerf(manifest_, variant, code);
  scratchBytes_ = variant.scratchBytes;
  info_.cpu = manifest_.text(variant.cpu);
}

void Program::loadOnDevice() {
  onDevice_ = std::make_unique<cuda::Loaded>(manifest_, source_.bytes, weights_);
  kernels_.resize(manifest_.kernels.size());
  info_.cpu = manifest_.text(onDevice_->variant().cpu);
}

void Program::describePorts() {
  for (const format::Dimension& dimension : manifest_.dimensions) {
    minSizes_.push_back(dimension.min);
    maxSizes_.push_back(dimension.max);
    sizeFormulas_.push_back(manifest_.text(dimension.formula));
  }
  for (const format::Port& port : manifest_.ports) {
    ports_.push_back({.name = manifest_.text(port.name),
                      .dtype = static_cast<ingot_dtype>(port.dtype),
                      .rank = port.dimensions.count,
                      .min_sizes = minSizes_.data() + port.dimensions.first,
                      .max_sizes = maxSizes_.data() + port.dimensions.first,
                      .size_formulas = sizeFormulas_.data() + port.dimensions.first,
                      .written = (port.flags & format::Port::kWritten) != 0 ? 1 : 0,
                      .depends_on_data =
                          std::ranges::any_of(format::part(manifest_.dimensions, port.dimensions),
                                              [](const format::Dimension& size) {
                                                return (size.flags & format::Dimension::kDependsOnData) != 0;
                                              })
                              ? 1
                              : 0});
  }
  for (const ingot_port_info& port : ports_) portPointers_.push_back(&port);
  for (const format::Data& state : manifest_.states) statePointers_.push_back(&ports_[state.port]);
  for (const uint32_t port : manifest_.externalWeights()) externalPointers_.push_back(&ports_[port]);
  info_.external_weight_count = externalPointers_.size();
  info_.external_weights = externalPointers_.data();
  info_.state_count = statePointers_.size();
  info_.states = statePointers_.data();
}

void Program::describeEntries() {
  for (const format::Entry& entry : manifest_.entries) {
    entries_.push_back({.name = manifest_.text(entry.name),
                        .input_count = entry.inputs.count,
                        .inputs = portPointers_.data() + entry.inputs.first,
                        .output_count = entry.outputs.count,
                        .outputs = portPointers_.data() + entry.outputs.first,
                        .input_tree = manifest_.text(entry.inputTree),
                        .output_tree = manifest_.text(entry.outputTree)});
  }
  for (const ingot_entry_info& entry : entries_) entryPointers_.push_back(&entry);
  info_.entry_count =
      std::ranges::count(manifest_.entries, format::Entry::Kind::Public, &format::Entry::kind);
  info_.entries = entryPointers_.data();
}

void Program::describeNotes() {
  for (const auto* table : {&manifest_.metadata, &manifest_.provenance}) {
    for (const format::Note& note : *table)
      notes_.push_back({manifest_.text(note.key), manifest_.text(note.value)});
  }
  info_.metadata_count = manifest_.metadata.size();
  info_.metadata = notes_.data();
  info_.provenance_count = manifest_.provenance.size();
  info_.provenance = notes_.data() + info_.metadata_count;
}

}  // namespace ingot::rt
