#include "tools/python/native/contexts.h"

#include <nanobind/nanobind.h>

namespace ingot::python {

Contexts::Contexts(runtime::Program program, int threads) : program_(std::move(program)), threads_(threads) {
  std::unique_ptr<runtime::Context> first = create();
  idle_.push_back(std::move(first));
}

std::unique_ptr<runtime::Context> Contexts::create() {
  // So that returning a context never allocates.
  idle_.reserve(++created_);
  auto context = std::make_unique<runtime::Context>(program_);
  context->setThreads(threads_);
  return context;
}

Contexts::Lease::Lease(Contexts& owner) : owner_(owner), turn_(owner.stateMutex_, std::defer_lock) {
  if (!owner.program_.states().empty() && !turn_.try_lock()) {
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
}

}  // namespace ingot::python
