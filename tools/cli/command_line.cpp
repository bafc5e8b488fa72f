// Every flag and its help. CLI11 is slow to compile, so no other file includes it.
#include <fmt/format.h>
#include <ingot/runtime.h>

#include <CLI/CLI.hpp>

#include "compiler/files/output_file.h"
#include "tools/cli/commands.h"

namespace ingot::cli {
namespace {

class CommandLine {
 public:
  CommandLine()
      : app_("Ingot compiles a PyTorch model into one native file, and prints and optimizes its graph.",
             "ingot") {
    app_.set_version_flag("--version", std::string("ingot ") + ingot_version());
    app_.require_subcommand(0, 1);
    app_.footer(
        "A MODEL is a .pt2 file from torch.export.save, graph text or graph JSON; - is standard input or "
        "output.\n\n"
        "Example:\n  ingot compile model.pt2 -o model.ingot\n"
        "  ingot run model.ingot --inputs inputs.safetensors --outputs outputs.safetensors");
    addCompile();
    addRun();
    addPrint();
    addOpt();
    addVerify();
    addBench();
    addInspect();
    addJson(add("ops", "List the supported operators", "ingot ops | grep conv", opsCommand));
  }

  void run(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion&) {
      writeFile("-", app_.version() + "\n");
      return;
    } catch (const CLI::CallForHelp&) {
      writeFile("-", app_.help());
      return;
    } catch (const CLI::ParseError& error) {
      const std::string command =
          app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name() + " ";
      throw UsageError(std::string(error.what()) + "\nSee `ingot " + command + "--help`.");
    }
    if (chosen_ == nullptr) throw UsageError("a subcommand is required\n\n" + app_.help());
    if (options_.file == "-" && options_.inputs == "-")
      throw UsageError("the model and --inputs cannot both come from standard input");
    chosen_(options_);
  }

 private:
  using Command = void (*)(const Options&);

  CLI::App& add(const std::string& name, const std::string& summary, const std::string& example,
                Command command) {
    return *app_.add_subcommand(name, summary)->footer("Example:\n  " + example)->callback([this, command] {
      chosen_ = command;
    });
  }

  CLI::Option* addModel(CLI::App& command) {
    return command.add_option("MODEL", options_.file, "A .pt2 file, graph text or graph JSON")->type_name("");
  }
  void addModelOrArtifact(CLI::App& command) {
    command.add_option("FILE", options_.file, "An artifact or a model")->type_name("")->required();
  }
  void addJson(CLI::App& command) { command.add_flag("--json", options_.json, "Report as JSON"); }
  void addRandomWeights(CLI::App& command) {
    command.add_flag("--random-weights", options_.randomWeights,
                     "Make up seeded values for weights that the model lacks");
  }
  void addNoCache(CLI::App& command) {
    command.add_flag("--no-cache", options_.noCache, "Neither read nor write the compile cache");
  }
  void addThreads(CLI::App& command) {
    command
        .add_option("--threads", options_.threads,
                    "The most threads to use (default: all that the process may)")
        ->check(CLI::Range(1, 4096).description(""))
        ->type_name("N");
  }
  CLI::Option* addInputs(CLI::App& command) {
    return command
        .add_option("--inputs", options_.inputs, "The inputs by name, as safetensors, .npz or .npy")
        ->type_name("FILE");
  }
  void addInputsOrSeed(CLI::App& command) {
    CLI::Option* inputs = addInputs(command);
    command
        .add_option("--seed", options_.seed,
                    "Seeds the inputs that are made up without --inputs (default: 0)")
        ->type_name("N")
        ->excludes(inputs);
  }
  static void addList(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                      const std::string& help) {
    command.add_option(flag, values, help)->delimiter(',')->allow_extra_args(false)->type_name("LIST");
  }
  static void addChoice(CLI::App& command, const std::string& flag, std::string& value,
                        const std::string& help, const std::vector<std::string>& choices) {
    command.add_option(flag, value, help)
        ->type_name(fmt::to_string(fmt::join(choices, "|")))
        ->check(CLI::IsMember(choices).description(""));
  }

  void addCompile() {
    CLI::App& command = add("compile", "Compile a model to an artifact",
                            "ingot compile model.pt2 -o model.ingot --cpu x86-64-v3", compileCommand);
    addModel(command)->required();
    command
        .add_option("-o,--output", options_.output,
                    "Where to write (default: MODEL as .ingot; standard output for --emit)")
        ->type_name("OUT");
    addChoice(command, "--target", options_.target,
              "The kind of device (default: cpu; cuda is not available yet)", {"cpu", "cuda"});
    addList(command, "--cpu", options_.cpus, "Processors to compile for, by LLVM's names (default: native)");
    addList(command, "--arch", options_.architectures, "GPU architectures, for --target cuda");
    addChoice(command, "--emit", options_.emit, "Write this stage in place of an artifact",
              {"loops", "mlir", "llvm", "asm", "cuda", "ptx", "static"});
    addNoCache(command);
    addRandomWeights(command);
  }

  void addRun() {
    CLI::App& command =
        add("run", "Run an artifact, or compile and run a model",
            "ingot run model.ingot --inputs inputs.safetensors --outputs outputs.npz", runCommand);
    addModelOrArtifact(command);
    addInputs(command);
    command.add_option("--outputs", options_.output, "Where to write the results (default: print a summary)")
        ->type_name("FILE");
    addThreads(command);
    command.add_flag("--interpret", options_.interpret, "Run a model in the slow reference interpreter");
    addNoCache(command);
    addRandomWeights(command);
    addJson(command);
  }

  void addPrint() {
    CLI::App& command = add("print", "Print a model's graph with dtypes, sizes, strides and devices",
                            "ingot print model.pt2 --format dot | dot -Tsvg > model.svg", printCommand);
    addModel(command)->required();
    addChoice(command, "--format", options_.format,
              "The form to print (default: text; html is not available yet)",
              {"text", "json", "dot", "html"});
    command.add_flag("--verbose", options_.verbose, "Show what each tensor subclass says of itself");
  }

  void addOpt() {
    CLI::App& command = add("opt", "Run passes over a model's graph",
                            "ingot opt model.pt2 --passes functionalize,cse,dce -o model.fx", optCommand);
    addModel(command);
    addList(command, "--passes", options_.passes, "The passes to run, in order (default: none)");
    command.add_flag("--list-passes", options_.listPasses, "List the passes and stop");
    addChoice(command, "--format", options_.format,
              "The form to write (default: by OUT's extension, or text; pt2 is not available yet)",
              {"text", "json", "pt2"});
    command
        .add_option("-o,--output", options_.output,
                    "Where to write; weights go to OUT.safetensors (default: -)")
        ->type_name("OUT");
    addRandomWeights(command);
  }

  void addVerify() {
    CLI::App& command =
        add("verify", "Check a model's graph, then compare compiled code with the reference interpreter",
            "ingot verify model.pt2 --inputs inputs.safetensors", verifyCommand);
    addModel(command)->required();
    addInputsOrSeed(command);
    command.add_flag("--graph-only", options_.graphOnly,
                     "Check the graph and its annotations, and run nothing");
    addNoCache(command);
    addRandomWeights(command);
    addJson(command);
  }

  void addBench() {
    CLI::App& command = add("bench", "Measure the latency of an artifact or a model",
                            "ingot bench model.ingot --threads 4 --json", benchCommand);
    addModelOrArtifact(command);
    addInputsOrSeed(command);
    addThreads(command);
    command
        .add_option("--runs", options_.runs,
                    "The number of timed calls (default: as many as fit in a second)")
        ->check(CLI::Range(1, 100'000'000).description(""))
        ->type_name("N");
    command.add_flag("--profile", options_.profile, "Also time each step and kernel, in as many calls again");
    addNoCache(command);
    addRandomWeights(command);
    addJson(command);
  }

  void addInspect() {
    CLI::App& command = add("inspect", "Describe an artifact or a model without running any of it",
                            "ingot inspect model.ingot --check", inspectCommand);
    addModelOrArtifact(command);
    command.add_flag("--check", options_.check, "Also read the weights and verify their checksums");
    addJson(command);
  }

  CLI::App app_;
  Options options_;
  Command chosen_ = nullptr;
};

}  // namespace

void runCommandLine(int argc, const char* const* argv) { CommandLine().run(argc, argv); }

}  // namespace ingot::cli
