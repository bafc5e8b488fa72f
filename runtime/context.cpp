#include "runtime/context.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "runtime/failure.h"
#include "runtime/processor.h"

namespace ingot::rt {

Context::Entry::Entry(const Program& program, size_t index, std::span<std::byte* const> states,
                      std::span<const HostKernel> kernels)
    : bindings(program.manifest(), program.manifest().entries[index], *program.info().entries[index]),
      schedule(program, program.manifest().entries[index], states, kernels) {}

Context::Context(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      scratch_(Memory::allocate(program_->scratchBytes())),
      entries_(program_->info().entry_count) {
  for (size_t i = 0; i < program_->info().host_kernel_count; ++i)
    kernels_.push_back({.name = program_->info().host_kernels[i]});
  allocateState();
  reset();
  selectIndex(0);
}

void Context::allocateState() {
  const std::vector<format::Data>& states = program_->manifest().states;
  size_t total = 0;
  for (const format::Data& state : states) {
    if (__builtin_add_overflow(total, roundUp(state.bytes, abi::kAlignment), &total)) {
      fail(INGOT_ERROR_MEMORY, "the program's state is too large");
    }
  }
  state_ = Memory::allocate(total);
  std::byte* next = state_.data();
  for (const format::Data& state : states) {
    stateTensors_.push_back(next);
    next += roundUp(state.bytes, abi::kAlignment);
  }
}

void Context::reset() {
  for (size_t i = 0; i < stateTensors_.size(); ++i) {
    const format::Data& state = program_->manifest().states[i];
    if ((state.flags & format::Data::kZeros) != 0) {
      std::memset(stateTensors_[i], 0, state.bytes);
    } else {
      std::memcpy(stateTensors_[i], program_->bytesOf(state), state.bytes);
    }
  }
}

ingot_tensor Context::state(size_t index) const {
  if (index >= stateTensors_.size()) {
    fail(INGOT_ERROR_ARGUMENT, "there is no state tensor %zu; the program has %zu", index,
         stateTensors_.size());
  }
  const ingot_port_info& port = *program_->info().states[index];
  return {.data = stateTensors_[index], .dtype = port.dtype, .rank = port.rank, .sizes = port.min_sizes};
}

void Context::select(const char* name) {
  if (name == nullptr) fail(INGOT_ERROR_ARGUMENT, "the entry point's name is null");
  const std::span entries(program_->info().entries, entries_.size());
  for (size_t index = 0; index < entries.size(); ++index) {
    if (std::strcmp(entries[index]->name, name) != 0) continue;
    selectIndex(index);
    return;
  }
  std::string known;
  for (const ingot_entry_info* entry : entries) known.append(known.empty() ? "" : ", ").append(entry->name);
  fail(INGOT_ERROR_ARGUMENT, "there is no entry point named '%s'; the entry points are: %s", name,
       known.c_str());
}

void Context::selectIndex(size_t index) {
  if (!entries_[index]) entries_[index] = std::make_unique<Entry>(*program_, index, stateTensors_, kernels_);
  selected_ = entries_[index].get();
}

void Context::setThreads(int count) {
  if (count < 0 || count > kMaxThreads) {
    fail(INGOT_ERROR_ARGUMENT, "the thread count is %d, but must be from 1 to %d, or 0 for the default",
         count, kMaxThreads);
  }
  threads_ = count;
}

void Context::setKernel(const char* name, ingot_kernel function, void* user) {
  for (HostKernel& kernel : kernels_) {
    if (std::strcmp(kernel.name, name) == 0)
      kernel = {.name = kernel.name, .function = function, .user = user};
  }
}

void Context::setProfiling(bool enabled) {
  profiling_ = enabled;
  if (!enabled) return;
  for (const std::unique_ptr<Entry>& entry : entries_) {
    if (entry) entry->schedule.clearProfile();
  }
}

void Context::run() {
  Schedule& schedule = selected_->schedule;
  selected_->bindings.prepare(state_.bytes());
  schedule.update(selected_->bindings, arena_);

  const int64_t widest = schedule.widestStep();
  Team team(widest > 1 ? static_cast<int>(std::min<int64_t>(threads(), widest)) : 1, scratch_.data(),
            scratch_.size());
  const DefaultFloatMode mode;
  if (profiling_) {
    schedule.runTimed(team);
  } else {
    schedule.run(team);
  }
}

}  // namespace ingot::rt
