// Lends a program's contexts to the Python threads that call it.
#pragma once

#include <ingot/runtime.hpp>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace ingot::python {

/// A program without state gets a context for each concurrent call. One with state has a single context, and
/// calls take turns. Everything here needs the GIL, which also guards the list of idle contexts.
class Contexts {
 public:
  class Lease {
   public:
    explicit Lease(Contexts& owner);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    runtime::Context& operator*() const { return *context_; }
    runtime::Context* operator->() const { return context_.get(); }

   private:
    Contexts& owner_;
    std::unique_lock<std::mutex> turn_;
    std::unique_ptr<runtime::Context> context_;
  };

  Contexts(runtime::Program program, int threads);

  const runtime::Program& program() const { return program_; }
  bool isOnGpu() const { return isOnGpu_; }
  void reset();
  void wait();

 private:
  std::unique_ptr<runtime::Context> create();
  void dropUnneeded();

  runtime::Program program_;
  int threads_;
  bool isOnGpu_;
  std::mutex stateMutex_;
  /// The thread whose turn it is.
  std::thread::id holder_;
  /// Tells whether the latest turn was taken in this process. A parent's thread never ends its turn here.
  size_t holderForks_ = 0;
  /// Since `dropUnneeded` last dropped, the leases and the fewest contexts that were idle.
  size_t leases_ = 0;
  size_t fewestIdle_ = 0;
  size_t created_ = 0;
  std::vector<std::unique_ptr<runtime::Context>> idle_;
};

}  // namespace ingot::python
