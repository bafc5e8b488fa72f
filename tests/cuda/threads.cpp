#include "tests/cuda/threads.h"

#include <algorithm>
#include <array>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <deque>
#include <numeric>
#include <random>
#include <vector>

#include "tests/cuda/settings.h"

namespace ingot::emulation {
namespace {

using boost::context::fiber;

constexpr unsigned kWarp = 32;
constexpr size_t kStackBytes = size_t{256} * 1024;

struct Thread {
  enum class State : uint8_t { AtMeeting, AtBarrier, Done };
  State state = State::Done;
  /// The barrier's line, or the meeting's instruction.
  int reason = 0;
  unsigned meetings = 0;
  fiber self;
  fiber scheduler;
};

using State = Thread::State;

class Scheduler {
 public:
  void run(Machine& machine, const Entry& entry, const unsigned long long* arguments, unsigned blocks,
           unsigned threads) {
    require(threads % kWarp == 0, "a block must be whole warps, since every shuffle names all lanes");
    machine_ = &machine;
    entry_ = &entry;
    arguments_ = arguments;
    order_ = setting("ORDER", "forward");
    require(order_ == "forward" || order_ == "backward" || order_ == "shuffled",
            "the order must be forward, backward or shuffled");
    while (threads_.size() < threads) addThread();
    for (const unsigned block : ordered(blocks)) {
      machine.block.x = block;
      std::fill_n(machine.shared, machine.sharedBytes, 0xff);
      runBlock(threads);
    }
  }

  void barrier(int line) { suspend(State::AtBarrier, line); }

  const Offer* meet(const Offer& offer, int instruction) {
    const unsigned index = machine_->thread.x;
    // A lane may reach the next meeting while others still read this one's offers.
    auto& offers = offers_[threads_[index].meetings++ % 2];
    offers[index % kWarp] = offer;
    suspend(State::AtMeeting, instruction);
    return offers.data();
  }

 private:
  void addThread() {
    Thread& thread = threads_.emplace_back();
    thread.self = fiber(std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes),
                        [this, &thread](fiber&& scheduler) -> fiber {
                          thread.scheduler = std::move(scheduler);
                          while (true) {
                            entry_->run(arguments_);
                            suspend(State::Done, 0);
                          }
                        });
  }

  void suspend(State state, int reason) {
    Thread& thread = *running_;
    thread.state = state;
    thread.reason = reason;
    thread.scheduler = std::move(thread.scheduler).resume();
  }

  std::vector<unsigned> ordered(unsigned count) {
    std::vector<unsigned> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    if (order_ == "backward") std::ranges::reverse(numbers);
    if (order_ == "shuffled") std::ranges::shuffle(numbers, random_);
    return numbers;
  }

  /// Gives the state that the threads in a range have in common.
  State commonState(unsigned first, unsigned count, const char* rule) const {
    for (unsigned i = first; i < first + count; ++i)
      require(threads_[i].state == threads_[first].state && threads_[i].reason == threads_[first].reason,
              rule);
    return threads_[first].state;
  }

  void runWarp(unsigned first, const std::vector<unsigned>& lanes) {
    do {
      for (const unsigned lane : lanes) {
        running_ = &threads_[first + lane];
        machine_->thread.x = first + lane;
        running_->self = std::move(running_->self).resume();
      }
    } while (commonState(first, kWarp, "the lanes of a warp must reach the same shuffles and barriers") ==
             State::AtMeeting);
  }

  void runBlock(unsigned count) {
    for (unsigned i = 0; i < count; ++i) threads_[i].meetings = 0;
    do {
      const std::vector<unsigned> lanes = ordered(kWarp);
      for (const unsigned warp : ordered(count / kWarp)) runWarp(warp * kWarp, lanes);
    } while (commonState(0, count, "the threads of a block must reach the same barriers") ==
             State::AtBarrier);
  }

  Machine* machine_ = nullptr;
  const Entry* entry_ = nullptr;
  const unsigned long long* arguments_ = nullptr;
  std::deque<Thread> threads_;
  Thread* running_ = nullptr;
  std::array<std::array<Offer, kWarp>, 2> offers_{};
  std::string order_;
  std::minstd_rand random_;
};

/// Never destroyed, because its fibers never end.
Scheduler& scheduler() {
  static auto* const kOnly = new Scheduler;
  return *kOnly;
}

}  // namespace

void runGrid(Machine& machine, const Entry& entry, const unsigned long long* arguments, unsigned blocks,
             unsigned threads, unsigned sharedBytes) {
  std::vector<unsigned char> shared(sharedBytes);
  machine.shared = shared.data();
  machine.sharedBytes = sharedBytes;
  machine.size.x = threads;
  machine.violation = [](const char* rule) { violation(rule); };
  machine.barrier = [](int line) { scheduler().barrier(line); };
  machine.meet = [](const Offer& offer, int instruction) { return scheduler().meet(offer, instruction); };
  scheduler().run(machine, entry, arguments, blocks, threads);
}

}  // namespace ingot::emulation
