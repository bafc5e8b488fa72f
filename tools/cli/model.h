// Loading and compiling a model, as several subcommands do.
#pragma once

#include "compiler/cache/cached_compile.h"
#include "compiler/driver/driver.h"
#include "compiler/files/input_file.h"
#include "compiler/model/model_file.h"
#include "ir/graph/graph.h"
#include "tools/cli/commands.h"

namespace ingot::cli {

struct Model {
  /// For messages.
  std::string name;
  Graph graph;
  std::string entry = "forward";
  ModelNotes notes;
  /// Of calls that passes leave alone, which each pass would otherwise repeat.
  mutable bool wasWarned = false;
};

/// The part of a log that --graph names, or else the file.
InputFile chosenGraph(const InputFile& file, const Options& options);
/// With its weights, and with its structure verified.
Model openModel(const InputFile& file, const Options& options);

CompileOptions compileOptionsOf(const Options& options);
std::optional<EmitStage> stageNamed(const std::string& name);

/// These report progress, and their errors name the model.
CompileResult compileModels(std::span<const Model> models, const Options& options);
inline CompileResult compileModel(const Model& model, const Options& options) {
  return compileModels({&model, 1}, options);
}
std::string emitStage(const Model& model, EmitStage stage, const Options& options);

}  // namespace ingot::cli
