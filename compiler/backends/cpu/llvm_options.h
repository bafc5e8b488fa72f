// LLVM's process-wide options, which code generation needs set and which LLD resets whenever it runs.
#pragma once

#include <functional>
#include <shared_mutex>

namespace ingot::cpu {

/// While this is held, the options stay as code generation needs them.
std::shared_lock<std::shared_mutex> holdLlvmOptions();
/// Runs `action` alone, and sets the options afterwards.
void resettingLlvmOptions(const std::function<void()>& action);

}  // namespace ingot::cpu
