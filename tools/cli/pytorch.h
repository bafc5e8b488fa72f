// The two things for which the command needs PyTorch: tracing rules that are Python functions, and timing.
#pragma once

#include <string>
#include <vector>

namespace ingot::cli {

/// Runs an action of in_pytorch.py in the Python that INGOT_PYTHON names, or else in python3.
std::string askPyTorch(const std::string& action, const std::vector<std::string>& paths);

}  // namespace ingot::cli
