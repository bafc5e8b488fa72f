#include "tools/python/native/contexts.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <deque>

#include "tools/python/native/signals.h"

namespace ingot::python {
namespace {

/// How many forks lie between the first process and this one.
size_t forks = 0;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { ++forks; });

/// What a handler raises, as for Ctrl-C, stays set for the caller to find.
int runSignalHandlers(void* /*user*/) {
  if (!takesSignals()) return 0;
  const nanobind::gil_scoped_acquire acquire;
  return PyErr_CheckSignals();
}

}  // namespace

Contexts::Contexts(runtime::Program program, int threads)
    : program_(std::move(program)),
      threads_(threads),
      isOnGpu_(std::string_view(program_.info().device) == "cuda") {
  std::unique_ptr<runtime::Context> first = create();
  idle_.push_back(std::move(first));
}

std::unique_ptr<runtime::Context> Contexts::create() {
  // So that returning a context never allocates.
  idle_.reserve(++created_);
  auto context = std::make_unique<runtime::Context>(program_);
  context->setThreads(threads_);
  context->setPoll(runSignalHandlers);
  return context;
}

void Contexts::reset() {
  const Lease context(*this);
  context->reset();
  for (const std::unique_ptr<runtime::Context>& other : idle_) other->reset();
}

void Contexts::wait() {
  std::deque<Lease> leases;
  do {
    leases.emplace_back(*this);
  } while (!idle_.empty());
  const nanobind::gil_scoped_release release;
  for (const Lease& context : leases) context->wait();
}

/// After a burst of concurrent calls, the contexts at the bottom would hold their memory for ever.
void Contexts::dropUnneeded() {
  constexpr size_t kLeasesBetweenDrops = 256;
  // One on a GPU may hold a failure to report, or the memory of a graph that the application captured.
  if (isOnGpu_) return;
  fewestIdle_ = std::min(fewestIdle_, idle_.size());
  if (++leases_ < kLeasesBetweenDrops) return;
  idle_.erase(idle_.begin(), idle_.begin() + static_cast<ptrdiff_t>(fewestIdle_));
  created_ -= fewestIdle_;
  leases_ = 0;
  fewestIdle_ = idle_.size();
}

Contexts::Lease::Lease(Contexts& owner) : owner_(owner), turn_(owner.stateMutex_, std::defer_lock) {
  if (owner.holder_ == std::this_thread::get_id()) {
    throw runtime::Error(
        INGOT_ERROR_ARGUMENT,
        "a model with state cannot be used from inside its own call, as by a signal handler");
  }
  if (!owner.program_.states().empty() && !turn_.try_lock()) {
    if (owner.holderForks_ != forks) {
      throw runtime::Error(
          INGOT_ERROR_ARGUMENT,
          "this process was forked while another thread was calling the model, so its state is "
          "half updated; load the model again, or fork between calls");
    }
    // The thread whose turn it is needs the GIL to finish.
    const nanobind::gil_scoped_release release;
    turn_.lock();
  }
  if (owner.idle_.empty()) {
    context_ = owner.create();
  } else {
    context_ = std::move(owner.idle_.back());
    owner.idle_.pop_back();
  }
  if (turn_.owns_lock()) {
    owner.holder_ = std::this_thread::get_id();
    owner.holderForks_ = forks;
  }
  owner.dropUnneeded();
}

Contexts::Lease::~Lease() {
  owner_.holder_ = {};
  owner_.idle_.push_back(std::move(context_));
}

}  // namespace ingot::python
