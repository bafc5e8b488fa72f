#include "tools/cli/shared_flags.h"

namespace ingot::cli {
namespace {

void addGraphChoice(Subcommand& command, Options& options) {
  command.addInteger("--graph", options.graph, 1, 1'000'000, "Which of the graphs in a log to read, from 1");
}

}  // namespace

void addModel(Subcommand& command, Options& options, bool required) {
  command.addArgument("MODEL", options.file, "A .pt2 file, graph text or graph JSON", required);
  addGraphChoice(command, options);
}

void addModelOrArtifact(Subcommand& command, Options& options) {
  command.addArgument("FILE", options.file, "An artifact or a model", /*required=*/true);
  addGraphChoice(command, options);
}

void addRules(Subcommand& command, Options& options) {
  command.addRepeated("--rules", "FILE", options.rules,
                      "Apply these rewrites first: graph text, or Python functions in a .py file");
}

void addExampleInputs(Subcommand& command, Options& options) {
  command.addText("--inputs", "FILE", options.inputs,
                  "Tensors whose dtypes and sizes stand for those that a dump does not give");
}

void addJson(Subcommand& command, Options& options) {
  command.addSwitch("--json", options.json, "Report as JSON");
}

void addRandomWeights(Subcommand& command, Options& options) {
  command.addSwitch("--random-weights", options.randomWeights,
                    "Make up seeded values for weights that the model lacks");
}

void addNoCache(Subcommand& command, Options& options) {
  command.addSwitch("--no-cache", options.noCache, "Neither read nor write the compile cache");
}

void addThreads(Subcommand& command, Options& options) {
  command.addInteger("--threads", options.threads, 1, 4096,
                     "The most threads to use (default: all that the process may)");
}

void addPrecision(Subcommand& command, Options& options) {
  command.addChoice(
      "--quantize", {"int8", "int4"}, options.quantize,
      "Round the weights and activations of matmuls and convolutions, which changes the results");
  command.addChoice(
      "--precision", {"f32", "bf16"}, options.precision,
      "What matmuls, convolutions and attention may round their operands to (default: as the model says)");
  command.addRepeated("--calibrate", "SAMPLES", options.calibrate,
                      "With --quantize, a file of typical inputs to take scales from; may be repeated");
  command.addSwitch(
      "--tune", options.tune,
      "Time several plans for each matmul and convolution on this machine, and keep the fastest");
}

void addEntryAndWeights(Subcommand& command, Options& options) {
  command.addText("--entry", "NAME", options.entry,
                  "The artifact's entry point to call (default: its first)");
  command.addText("--weights", "FILE", options.weights,
                  "The weights for an artifact that was compiled with --external-weights");
}

void addInputs(Subcommand& command, Options& options) {
  command.addText("--inputs", "FILE", options.inputs, "The inputs by name, as safetensors, .npz or .npy");
}

void addInputsOrSeed(Subcommand& command, Options& options) {
  addInputs(command, options);
  command.addUnsigned("--seed", options.seed,
                      "Seeds the inputs that are made up without --inputs (default: 0)");
  command.exclude("--seed", "--inputs");
}

void checkStandardInput(const Options& options) {
  if (options.file == "-" && options.inputs == "-")
    throw UsageError("the model and --inputs cannot both come from standard input");
}

}  // namespace ingot::cli
