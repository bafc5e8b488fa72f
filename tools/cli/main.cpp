// Lists the subcommands, and turns each kind of failure into its message and exit status.
#include <csignal>
#include <cstdio>
#include <ingot/runtime.hpp>
#include <new>

#include "compiler/files/output_file.h"
#include "compiler/files/protected_inputs.h"
#include "ir/support/error.h"
#include "tools/cli/commands.h"

namespace {

ingot::cli::Tool ingotTool() {
  using namespace ingot::cli;
  return {
      .name = "ingot",
      .version = ingot_version(),
      .summary = "Ingot compiles a PyTorch model into one native file, and prints and optimizes its graph.",
      .notes =
          "A MODEL is a .pt2 file from torch.export.save, graph text or graph JSON; - is standard input or "
          "output.",
      .examples = {"ingot compile model.pt2 -o model.ingot",
                   "ingot run model.ingot --inputs inputs.safetensors --outputs outputs.safetensors"},
      .subcommands = {{"compile", declareCompile},
                      {"run", declareRun},
                      {"print", declarePrint},
                      {"opt", declareOpt},
                      {"diff", declareDiff},
                      {"verify", declareVerify},
                      {"bench", declareBench},
                      {"inspect", declareInspect},
                      {"ops", declareOps}},
      .print = [](std::string_view text) { ingot::writeFile("-", text); }};
}

enum class Status : uint8_t { Refused = 1, Usage = 2, Bug = 3 };

int report(Status status, const char* message) {
  std::fputs(status == Status::Bug ? "internal error: " : "error: ", stderr);
  std::fputs(message, stderr);
  std::fputs(status == Status::Bug
                 ? "\nThis is a bug in Ingot. Please report it with the model and the command line.\n"
                 : "\n",
             stderr);
  return static_cast<int>(status);
}

}  // namespace

int main(int argc, char** argv) {
  // A limit on file sizes then fails the write with a message, as a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const ingot::ProtectedInputs inputs;
    ingot::cli::runCommandLine(ingotTool(), argc, argv);
    return 0;
  } catch (const ingot::cli::Differs&) {
    return 1;
  } catch (const ingot::cli::UsageError& error) {
    return report(Status::Usage, error.what());
  } catch (const ingot::Error& error) {
    return report(Status::Refused, error.what());
  } catch (const ingot::runtime::Error& error) {
    return report(Status::Refused, error.what());
  } catch (const std::bad_alloc&) {
    return report(Status::Refused, "not enough memory");
  } catch (const std::exception& error) {
    return report(Status::Bug, error.what());
  }
}
