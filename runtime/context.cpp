#include "runtime/context.h"

#include <pthread.h>
#include <sys/random.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <string>

#include "runtime/failure.h"
#include "runtime/processor.h"

namespace ingot::rt {

namespace {

std::atomic<unsigned> forks{0};
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++forks; });

}  // namespace

Routine::Routine(const Program& program, size_t index, std::span<std::byte* const> states,
                 std::span<const HostKernel> kernels)
    : entry(program.manifest().entries[index]),
      bindings(program.manifest(), entry, program.entryInfo(index),
               program.onDevice() != nullptr ? &program.onDevice()->device() : nullptr) {
  if (entry.controls()) {
    control.emplace(program.manifest(), entry);
  } else {
    schedule.emplace(program, entry, states, kernels);
  }
}

Context::Context(std::shared_ptr<const Program> program)
    : program_(std::move(program)),
      scratch_(Memory::allocate(program_->scratchBytes())),
      routines_(program_->manifest().entries.size()) {
  for (size_t i = 0; i < program_->info().host_kernel_count; ++i)
    kernels_.push_back({.name = program_->info().host_kernels[i]});
  allocateState();
  if (program_->onDevice() != nullptr) device_ = std::make_unique<cuda::Session>(*program_, stateTensors_);
  for (size_t i = 0; i < stateTensors_.size(); ++i) {
    setState(i, program_->startingValue(i));
    if (!program_->isGenerator(i)) continue;
    generators_.push_back(i);
    isSeeded_ = (program_->manifest().states[i].flags & format::Data::kSeeded) != 0;
    std::memcpy(&seed_, stateTensors_[i], sizeof seed_);
  }
  if (!generators_.empty() && !isSeeded_) drawSeed();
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

void Context::setState(size_t index, const std::byte* value) {
  const size_t bytes = program_->manifest().states[index].bytes;
  if (value != nullptr) {
    std::memcpy(stateTensors_[index], value, bytes);
  } else {
    std::memset(stateTensors_[index], 0, bytes);
  }
  if (device_) device_->stateChanged(index);
}

void Context::restartGenerators() {
  for (const size_t index : generators_) {
    // The first count is what keeps the draws of branches and loops apart.
    setState(index, program_->firstValue(index));
    std::memcpy(stateTensors_[index], &seed_, sizeof seed_);
  }
}

void Context::drawSeed() {
  // A sandbox may forbid the system call.
  if (getentropy(&seed_, sizeof seed_) != 0) {
    seed_ = static_cast<uint64_t>(std::chrono::system_clock::now().time_since_epoch().count()) ^
            (reinterpret_cast<uintptr_t>(this) << 16U);
  }
  seedForks_ = forks;
  restartGenerators();
}

void Context::reset() {
  for (size_t i = 0; i < stateTensors_.size(); ++i) setState(i, program_->firstValue(i));
  restartGenerators();
  if (device_) device_->shareStateWithGraphs();
  if (footprint_.reset()) releaseMemory();
}

void Context::seed(uint64_t seed) {
  seed_ = seed;
  isSeeded_ = true;
  restartGenerators();
  if (device_) device_->shareStateWithGraphs();
}

void Context::takeStateOf(Context& other) {
  isSeeded_ = other.isSeeded_;
  if (isSeeded_) {
    seed_ = other.seed_;
  } else {
    drawSeed();
  }
  for (size_t i = 0; i < stateTensors_.size(); ++i) {
    const bool isOwn = program_->hasOwnState(i, *other.program_);
    if (!isOwn && (isSeeded_ || !program_->isGenerator(i)))
      setState(i, static_cast<const std::byte*>(other.state(i).data));
  }
}

void Context::releaseMemory() {
  arena_ = Memory();
  if (device_) device_->releaseMemory();
  for (const std::unique_ptr<Routine>& routine : routines_) {
    if (!routine) continue;
    routine->bindings.releaseMemory();
    if (routine->control) routine->control->releaseMemory();
  }
}

ingot_tensor Context::state(size_t index) {
  if (index >= stateTensors_.size()) {
    fail(INGOT_ERROR_ARGUMENT, "there is no state tensor %zu; the program has %zu", index,
         stateTensors_.size());
  }
  if (device_) device_->fetchState(index);
  const ingot_port_info& port = *program_->info().states[index];
  return {.data = stateTensors_[index], .dtype = port.dtype, .rank = port.rank, .sizes = port.min_sizes};
}

void Context::select(const char* name) {
  if (name == nullptr) fail(INGOT_ERROR_ARGUMENT, "the entry point's name is null");
  const std::span entries(program_->info().entries, program_->info().entry_count);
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

Routine& Context::routine(size_t index) {
  if (!routines_[index])
    routines_[index] = std::make_unique<Routine>(
        *program_, index, device_ ? device_->states() : std::span<std::byte* const>(stateTensors_), kernels_);
  return *routines_[index];
}

void Context::selectIndex(size_t index) {
  Routine& chosen = routine(index);
  // So that a profile lists the parts that no call has reached, too.
  for (const format::Step& step : format::part(program_->manifest().steps, chosen.entry.steps)) {
    if (step.kind == format::Step::Kind::Call) routine(step.kernel);
  }
  selected_ = &chosen;
}

void Context::setThreads(int count) {
  if (count < 0 || count > kMaxThreads) {
    fail(INGOT_ERROR_ARGUMENT, "the thread count is %d, but must be from 1 to %d, or 0 for the default",
         count, kMaxThreads);
  }
  threads_ = count;
}

void Context::setStream(void* stream) {
  if (!device_) fail(INGOT_ERROR_ARGUMENT, "the program is for the CPU, so it takes no CUDA stream");
  device_->setStream(stream);
}

void Context::wait() {
  if (device_) device_->finish();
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
  for (const std::unique_ptr<Routine>& routine : routines_) {
    if (routine && routine->schedule) routine->schedule->clearProfile();
  }
}

const ingot_step_info* Context::step(size_t index) const {
  if (selected_->schedule)
    return index < selected_->schedule->profile().size() ? &selected_->schedule->profile()[index] : nullptr;
  for (const format::Step& step : format::part(program_->manifest().steps, selected_->entry.steps)) {
    if (step.kind != format::Step::Kind::Call) continue;
    const std::span profile = routines_[step.kernel]->schedule->profile();
    if (index < profile.size()) return &profile[index];
    index -= profile.size();
  }
  return nullptr;
}

void Context::run() {
  if (program_->info().lacks_weights != 0) {
    fail(INGOT_ERROR_ARGUMENT, "the program's weights are external and have not been given, such as '%s'",
         program_->info().external_weights[0]->name);
  }
  if (!generators_.empty() && !isSeeded_ && seedForks_ != forks) drawSeed();
  program_->requireIntact();
  poll_.startCall();
  execute(*selected_);
  program_->requireIntact();
  if (footprint_.endCall()) releaseMemory();
}

void Context::execute(Routine& routine) {
  routine.bindings.prepare(state_.bytes());
  const size_t arenaBytes = routine.schedule ? routine.schedule->arenaBytes(routine.bindings.sizes()) : 0;
  footprint_.use(arenaBytes + routine.bindings.totalBytes());
  if (routine.control) {
    routine.control->run(*this, routine.bindings);
  } else if (device_) {
    device_->run(routine.entry, *routine.schedule, routine.bindings, profiling_);
  } else {
    Schedule& schedule = *routine.schedule;
    arena_.reserve(arenaBytes);
    schedule.update(routine.bindings, arena_.bytes(), [&](const format::Buffer& buffer) {
      return buffer.space == format::Buffer::Space::Input ? routine.bindings.inputData(buffer.index)
                                                          : routine.bindings.outputData(buffer.index);
    });
    const int64_t widest = schedule.widestStep();
    Team team(widest > 1 ? static_cast<int>(std::min<int64_t>(threads(), widest)) : 1, scratch_.data(),
              scratch_.size());
    const DefaultFloatMode mode;
    profiling_ ? schedule.runTimed(team, poll_, routine.bindings.sizes()) : schedule.run(team, poll_);
  }
  routine.bindings.finish();
}

}  // namespace ingot::rt
