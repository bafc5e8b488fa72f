#include "tools/cli/model.h"

#include <unordered_set>

#include <fmt/format.h>
#include "compiler/files/file_kind.h"
#include "compiler/model/model_file.h"
#include "ir/formats/text/pasted.h"
#include "ir/replay/verifier.h"
#include "ir/support/error_context.h"
#include "tools/cli/progress.h"
#include "tools/cli/report.h"

namespace ingot::cli {
namespace {

void warnOfUnusedInputs(const Model& model) {
  std::unordered_set<const Node*> used;
  for (const auto& node : model.graph.nodes())
    node->forEachInput([&](const Node* input) { used.insert(input); });
  for (const Node* input : model.graph.placeholders()) {
    if (used.contains(input)) continue;
    warn(fmt::format(
        "{}: the input {} is unused; if export was given one example tensor for two inputs, it merged them",
        model.name, input->target));
  }
}

template <typename Action>
auto withCompileOptions(const std::string& subject, const Options& options, const Action& action) {
  Progress progress(subject);
  CompileOptions chosen = compileOptionsOf(options);
  chosen.progress = [&](std::string_view stage) { progress.setStage(stage); };
  return withContext(subject, [&] { return action(chosen); });
}

}  // namespace

InputFile chosenGraph(const InputFile& file, const Options& options) {
  if (options.graph == 0) return file;
  return withContext(file.name(), [&] {
    if (identify(file) != FileKind::Text)
      fail("--graph chooses among the graphs in a text, but this is no text");
    return InputFile::fromText(file.name(), isolateGraph(file.text(), options.graph));
  });
}

Model openModel(const InputFile& file, const Options& options) {
  Model model{file.name(), loadModel(chosenGraph(file, options),
                                     options.randomWeights ? WeightPolicy::LoadOrInvent : WeightPolicy::Load)
                               .graph};
  model.notes = ModelNotes::of(file);
  withContext(model.name, [&] { verifyStructure(model.graph); });
  return model;
}

CompileOptions compileOptionsOf(const Options& options) {
  using loop::Quantization;
  const Quantization bits = options.quantize == "int8" ? Quantization::Int8 : Quantization::Int4;
  std::vector<NamedTensors> samples;
  for (const std::string& path : options.calibrate) samples.push_back(readTensors(InputFile::open(path)));
  std::map<std::string, std::string> metadata;
  for (const std::string& note : options.metadata) {
    const size_t sign = note.find('=');
    if (sign == 0 || sign == std::string::npos)
      throw UsageError(fmt::format("--metadata takes KEY=VALUE, but got '{}'", note));
    if (!metadata.emplace(note.substr(0, sign), note.substr(sign + 1)).second)
      throw UsageError(fmt::format("--metadata gives '{}' twice", note.substr(0, sign)));
  }
  return {.cpus = options.cpus,
          .device = options.target == "cuda" ? DeviceKind::Cuda : DeviceKind::Cpu,
          .architectures = options.architectures,
          .allowsTf32 = options.allowsTf32,
          .externalWeights = options.externalWeights,
          .quantization = options.quantize.empty() ? Quantization::None : bits,
          .precision = options.precision == "bf16" ? loop::Precision::Bf16 : loop::Precision::F32,
          .samples = std::move(samples),
          .tunes = options.tune,
          .metadata = std::move(metadata)};
}

std::optional<EmitStage> stageNamed(const std::string& name) {
  if (name == "loops") return EmitStage::Loops;
  if (name == "mlir") return EmitStage::Mlir;
  if (name == "llvm") return EmitStage::Llvm;
  if (name == "asm") return EmitStage::Asm;
  if (name == "cuda") return EmitStage::Cuda;
  if (name == "ptx") return EmitStage::Ptx;
  return std::nullopt;
}

CompileResult compileModels(std::span<const Model> models, const Options& options) {
  std::vector<EntryGraph> entries;
  std::vector<std::string> names;
  for (const Model& model : models) {
    warnOfUnusedInputs(model);
    entries.push_back({model.entry, &model.graph, model.notes.torchVersion});
    names.push_back(model.name);
  }
  const auto cache = options.noCache ? std::nullopt : CacheFolder::fromEnvironment();
  return withCompileOptions(fmt::to_string(fmt::join(names, ", ")), options, [&](CompileOptions& chosen) {
    for (const Model& model : models)
      chosen.metadata.insert(model.notes.metadata.begin(), model.notes.metadata.end());
    return compileCached(entries, chosen, cache);
  });
}

std::string emitStage(const Model& model, EmitStage stage, const Options& options) {
  warnOfUnusedInputs(model);
  return withCompileOptions(model.name, options,
                            [&](const CompileOptions& chosen) { return emit(model.graph, stage, chosen); });
}

}  // namespace ingot::cli
