#include "tools/cli/pytorch.h"

#include <cstdlib>

#include "compiler/files/subprocess.h"
#include "in_pytorch.h"
#include "ir/support/error.h"

namespace ingot::cli {

std::string askPyTorch(const std::string& action, const std::vector<std::string>& paths) {
  const char* chosen = std::getenv("INGOT_PYTHON");
  // With -P, a torch.py that lies beside a downloaded model is not imported.
  std::vector<std::string> arguments = {chosen != nullptr && *chosen != '\0' ? chosen : "python3", "-P", "-",
                                        action};
  arguments.insert(arguments.end(), paths.begin(), paths.end());
  constexpr std::string_view kAdvice =
      "this needs a Python with PyTorch, on PATH as python3 or named by INGOT_PYTHON";
  try {
    if (auto answer = runProgram(arguments, kInPyTorch)) return std::move(*answer);
  } catch (const Error& error) {
    fail("{}: {}, as it says above ({})", paths.front(), error.what(), kAdvice);
  }
  fail("{}: cannot run {}; {}", paths.front(), arguments.front(), kAdvice);
}

}  // namespace ingot::cli
