#include <unistd.h>

#include <filesystem>

#include "compiler/files/output_file.h"
#include "compiler/static_library/static_library.h"
#include "ir/support/error.h"
#include "tools/cli/inputs.h"
#include "tools/cli/model.h"
#include "tools/cli/passes.h"
#include "tools/cli/report.h"
#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

void checkTarget(const Options& options) {
  const bool isCuda = options.target == "cuda";
  if (!isCuda && !options.architectures.empty())
    throw UsageError("--arch needs --target cuda; --cpu chooses processors");
  if (!isCuda && options.allowsTf32) throw UsageError("--tf32 needs --target cuda");
  if (isCuda && !options.cpus.empty()) throw UsageError("--cpu needs --target cpu; --arch chooses GPUs");
}

std::string outputPath(const Options& options) {
  if (!options.output.empty()) return options.output;
  if (options.emit == "static" && options.file != "-") {
    std::filesystem::path model(options.file);
    return model.replace_filename("lib" + model.stem().string() + ".a");
  }
  if (!options.emit.empty() || options.file == "-") return "-";
  return std::filesystem::path(options.file).replace_extension(".ingot");
}

// Before compiling, so that a wrong path does not cost a long wait.
void checkOutputPath(const std::string& path, const Options& options) {
  if (path == "-") {
    if (options.emit.empty() && ::isatty(STDOUT_FILENO) != 0)
      throw UsageError("an artifact is not for a terminal; give -o OUT");
    return;
  }
  std::error_code ignored;
  if (std::filesystem::equivalent(path, options.file, ignored))
    throw UsageError(path + " is the model itself; give another -o OUT");
  // Opening and closing a pipe would end its reader.
  if (!std::filesystem::is_other(path, ignored)) const OutputFile probe(path);
}

std::vector<Model> openEntries(const Options& options) {
  std::vector<Model> models;
  if (!options.file.empty()) models.push_back(openModel(InputFile::open(options.file), options));
  for (const std::string& entry : options.entries) {
    const size_t sign = entry.find('=');
    if (sign == 0 || sign == std::string::npos)
      throw UsageError(fmt::format("--entry takes NAME=MODEL, but got '{}'", entry));
    std::error_code ignored;
    if (std::filesystem::equivalent(options.output, entry.substr(sign + 1), ignored))
      throw UsageError(options.output + " is one of the models; give another -o OUT");
    models.push_back(openModel(InputFile::open(entry.substr(sign + 1)), options));
    models.back().entry = entry.substr(0, sign);
  }
  const std::vector<UserRule> rules = readRuleFiles(options.rules);
  std::vector<size_t> counts;
  for (Model& model : models) {
    if (!options.inputs.empty())
      annotateInputs(model.graph, readInputs(options.inputs, Signature::of(model.graph)));
    if (!rules.empty()) model.graph = runRules(rules, model, counts);
  }
  warnOfUnusedRules(rules, counts);
  return models;
}

void emitStatic(const std::string& path, const Options& options) {
  if (path == "-") throw UsageError("--emit static writes a library and a header; give -o libNAME.a");
  const StaticLibrary library(path, options.cpus);
  library.write(compileModels(openEntries(options), options).toMemory()->bytes());
  if (!library.holdsRuntime())
    warn(path + " is for another architecture, so it lacks the runtime; link one that is built there");
}

void compileCommand(const Options& options) {
  if (options.file.empty() && (options.entries.empty() || options.output.empty()))
    throw UsageError("MODEL is required, or --entry and -o\nSee `ingot compile --help`.");
  checkTarget(options);
  const std::optional<EmitStage> stage = stageNamed(options.emit);
  const std::string path = outputPath(options);
  checkOutputPath(path, options);
  if (options.emit == "static") {
    emitStatic(path, options);
    return;
  }
  const std::vector<Model> models = openEntries(options);
  const Model& model = models.front();
  if (stage && models.size() > 1) throw UsageError("--emit shows one model at a time");
  if (stage) {
    writeFile(path, emitStage(model, *stage, options));
    return;
  }
  const CompileResult compiled = compileModels(models, options);
  OutputFile file(path);
  compiled.write([&](std::span<const std::byte> bytes) { file.write(bytes); });
  file.commit();
  if (compiled.fromCache()) fmt::print(stderr, "{}: served from the cache\n", model.name);
}

}  // namespace

void declareCompile(Subcommand& command) {
  command.describe("Compile a model to an artifact",
                   {"ingot compile model.pt2 -o model.ingot --cpu x86-64-v3",
                    "ingot compile --entry prefill=prefill.pt2 --entry decode=decode.pt2 -o chat.ingot"});
  auto& options = command.keep<Options>();
  addModel(command, options, /*required=*/false);
  command.addRepeated("--entry", "NAME=MODEL", options.entries,
                      "Add an entry point, which shares weights and state with the others");
  command.addText("-o,--output", "OUT", options.output,
                  "Where to write (default: MODEL as .ingot; standard output for --emit)");
  command.addChoice("--target", {"cpu", "cuda"}, options.target, "The kind of device (default: cpu)");
  command.addList("--cpu", options.cpus, "Processors to compile for, by LLVM's names (default: native)");
  command.addList("--arch", options.architectures,
                  "GPU architectures, for --target cuda (default: sm_80,sm_90)");
  command.addSwitch("--tf32", options.allowsTf32,
                    "Let tensor cores round the operands of f32 products to 10 bits");
  command.addChoice("--emit", {"loops", "mlir", "llvm", "asm", "cuda", "ptx", "static"}, options.emit,
                    "Write this stage in place of an artifact; static is a library and a C header");
  addPrecision(command, options);
  addRules(command, options);
  addExampleInputs(command, options);
  command.addSwitch("--external-weights", options.externalWeights,
                    "Leave out the parameters and buffers, to be given at load");
  command.addRepeated("--metadata", "KEY=VALUE", options.metadata,
                      "Keep a note in the artifact, such as labels or a revision");
  addNoCache(command, options);
  addRandomWeights(command, options);
  command.onRun([&options] { compileCommand(options); });
}

}  // namespace ingot::cli
