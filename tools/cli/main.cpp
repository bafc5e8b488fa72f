// Turns each kind of failure into its message and exit status.
#include <cstdio>
#include <ingot/runtime.hpp>
#include <new>

#include "ir/error.h"
#include "tools/cli/commands.h"

namespace {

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
  try {
    ingot::cli::runCommandLine(argc, argv);
    return 0;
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
