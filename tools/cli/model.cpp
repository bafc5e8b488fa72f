#include "tools/cli/model.h"

#include <unordered_set>

#include "compiler/import/model_file.h"
#include "ir/error_context.h"
#include "ir/verifier.h"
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
auto withCompileOptions(const Model& model, const Options& options, const Action& action) {
  warnOfUnusedInputs(model);
  Progress progress(model.name);
  const CompileOptions compileOptions{.cpus = options.cpus,
                                      .progress = [&](std::string_view stage) { progress.setStage(stage); }};
  return withContext(model.name, [&] { return action(compileOptions); });
}

}  // namespace

Model openModel(const InputFile& file, const Options& options) {
  Model model{file.name(),
              loadModel(file, options.randomWeights ? WeightPolicy::LoadOrInvent : WeightPolicy::Load).graph};
  withContext(model.name, [&] { verifyStructure(model.graph); });
  return model;
}

CompileResult compileModel(const Model& model, const Options& options) {
  const auto cache = options.noCache ? std::nullopt : CacheFolder::fromEnvironment();
  return withCompileOptions(model, options, [&](const CompileOptions& chosen) {
    return compileCached(model.graph, chosen, cache);
  });
}

std::string emitStage(const Model& model, EmitStage stage, const Options& options) {
  return withCompileOptions(model, options,
                            [&](const CompileOptions& chosen) { return emit(model.graph, stage, chosen); });
}

}  // namespace ingot::cli
