#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/cpu_share.h"
#include "runtime/lane.h"
#include "runtime/memory.h"
#include "runtime/processor.h"

namespace ingot::rt {

/// A place in a team. Handing a worker a step, and learning that it is done, touch this one cache line.
struct alignas(kNoFalseSharing) Seat {
  Lane lane;
  /// Changes with each step that the seat's worker has tiles in.
  Signal steps;
};
static_assert(sizeof(Lane) + sizeof(Signal) <= abi::kAlignment);

/// A team's seats. A late worker may read it after the team has changed, which only changes whom it helps.
struct Roster {
  Seat caller;
  std::atomic<uint32_t> size{0};
  std::array<std::atomic<Seat*>, kMaxThreads> seats{};

  Seat& operator[](uint32_t position) const { return *seats[position].load(std::memory_order_acquire); }
};

namespace {

constexpr std::memory_order kRelaxed = std::memory_order_relaxed;

/// Runs what is left in the other seats among the first `count`. Neighbours come first, so that thieves
/// spread out.
template <typename Scratch>
void helpOthers(const Roster& roster, uint32_t position, uint32_t count, Scratch scratch) {
  for (uint32_t other = position + 1; other < count; ++other)
    roster[other].lane.drain(Lane::End::Back, scratch);
  for (uint32_t other = 0; other < std::min(position, count); ++other) {
    roster[other].lane.drain(Lane::End::Back, scratch);
  }
}

struct Worker {
  Seat seat;
  std::atomic<const Roster*> roster{nullptr};
  std::atomic<uint32_t> position{0};
  std::atomic<void*> scratch{nullptr};
  /// Guarded by the pool's mutex, and apart from what the worker reads.
  alignas(kNoFalseSharing) const Roster* borrower = nullptr;

  [[noreturn]] void serve() {
    const DefaultFloatMode mode;
    const auto ownScratch = [this] { return scratch.load(std::memory_order_acquire); };
    for (uint32_t step = 0;;) {
      step = seat.steps.awaitChange(step);
      seat.lane.drain(Lane::End::Front, ownScratch);
      const Roster& team = *roster.load(std::memory_order_acquire);
      helpOthers(team, position.load(kRelaxed), team.size.load(std::memory_order_acquire), ownScratch);
    }
  }

  bool start() {
    const auto body = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    return startDetached(body, this, "ingot-worker");
  }
};

/// Stores only a change, so that repeated calls leave the line in the readers' caches.
template <typename T>
void update(std::atomic<T>& target, std::type_identity_t<T> value) {
  if (target.load(kRelaxed) != value) target.store(value, std::memory_order_release);
}

}  // namespace

/// Never destroyed: its threads end with the process.
class Pool {
 public:
  static Pool& instance();

  int cpus() const { return cpus_; }

  /// Null where the caller has to work alone. Each call is followed by one `release`, unless it throws.
  Roster* borrow(int threads, size_t scratchBytes) {
    const std::scoped_lock lock(mutex_);
    const int wanted = std::min(threads, std::max(threads, cpus_) - busyThreads_) - 1;
    Roster* roster = wanted > 0 ? assemble(static_cast<size_t>(wanted), scratchBytes) : nullptr;
    busyThreads_ += roster != nullptr ? static_cast<int>(roster->size.load(kRelaxed)) : 1;
    return roster;
  }

  void release(Roster* roster) {
    const std::scoped_lock lock(mutex_);
    if (roster == nullptr) {
      --busyThreads_;
      return;
    }
    busyThreads_ -= static_cast<int>(roster->size.load(kRelaxed));
    for (const auto& worker : workers_) {
      if (worker->borrower == roster) worker->borrower = nullptr;
    }
    idleRosters_.push_back(roster);
  }

 private:
  /// Takes the first free workers, so that successive calls put the same thread in the same seat.
  Roster* assemble(size_t wanted, size_t scratchBytes) {
    growScratch(scratchBytes);
    auto idle =
        static_cast<size_t>(std::ranges::count_if(workers_, [](const auto& w) { return !w->borrower; }));
    while (idle < wanted && addWorker()) ++idle;
    if (idle == 0) return nullptr;
    Roster* roster = takeRoster();
    uint32_t size = 1;
    for (const auto& worker : workers_) {
      if (size > wanted) break;
      if (worker->borrower != nullptr) continue;
      worker->borrower = roster;
      update(worker->roster, roster);
      update(worker->position, size);
      update(roster->seats[size++], &worker->seat);
    }
    update(roster->size, size);
    return roster;
  }

  Roster* takeRoster() {
    if (!idleRosters_.empty()) {
      Roster* roster = idleRosters_.back();
      idleRosters_.pop_back();
      return roster;
    }
    // So that `release` never allocates.
    idleRosters_.reserve(rosters_.size() + 1);
    Roster* roster = rosters_.emplace_back(std::make_unique<Roster>()).get();
    roster->seats[0] = &roster->caller;
    return roster;
  }

  bool addWorker() {
    workers_.reserve(workers_.size() + 1);
    auto worker = std::make_unique<Worker>();
    Memory scratch = Memory::allocate(scratchBytes_);
    scratch_.reserve(scratch_.size() + 1);
    worker->scratch = scratch.data();
    if (!worker->start()) return false;
    scratch_.push_back(std::move(scratch));
    workers_.push_back(std::move(worker));
    return true;
  }

  /// A late worker may claim a tile of any call, so every worker has enough for all of them. The old blocks
  /// may still be in use and are kept; sizes double, so together they are smaller than the new ones.
  void growScratch(size_t bytes) {
    if (bytes <= scratchBytes_) return;
    const size_t size = std::bit_ceil(bytes);
    for (const auto& worker : workers_)
      worker->scratch = scratch_.emplace_back(Memory::allocate(size)).data();
    scratchBytes_ = size;
  }

  const int cpus_ = std::min(availableCpus(), kMaxThreads);
  std::mutex mutex_;
  /// Callers and borrowed workers.
  int busyThreads_ = 0;
  size_t scratchBytes_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::unique_ptr<Roster>> rosters_;
  std::vector<Roster*> idleRosters_;
  std::vector<Memory> scratch_;
};

namespace {

// The one global: threads belong to the process.
std::atomic<Pool*> processPool{nullptr};

// A forked child has none of the workers, and the mutex may be held, so it starts a pool of its own.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { processPool = nullptr; });

}  // namespace

Pool& Pool::instance() {
  Pool* pool = processPool.load(std::memory_order_acquire);
  if (pool != nullptr) return *pool;
  auto fresh = std::make_unique<Pool>();
  return processPool.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
}

bool startDetached(void* (*body)(void*), void* argument, const char* name) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const bool started = pthread_create(&thread, nullptr, body, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!started) return false;
  // A caller that is pinned to one processor must not pass that on to the whole pool.
  cpu_set_t allowed;
  if (sched_getaffinity(getpid(), sizeof allowed, &allowed) == 0)
    pthread_setaffinity_np(thread, sizeof allowed, &allowed);
  pthread_setname_np(thread, name);
  pthread_detach(thread);
  return true;
}

int defaultThreads() { return Pool::instance().cpus(); }

void Team::recruit(int threads, size_t scratchBytes) {
  Pool& pool = Pool::instance();
  roster_ = pool.borrow(std::min(threads, kMaxThreads), scratchBytes);
  pool_ = &pool;
  if (roster_ != nullptr) size_ = static_cast<int>(roster_->size.load(kRelaxed));
}

void Team::disband() { pool_->release(roster_); }

void Team::share(abi::Kernel kernel, const abi::KernelCall* call, int64_t first, int64_t end) {
  const Roster& roster = *roster_;
  const auto ownScratch = [this] { return scratch_; };
  // A lane counts its tiles in 32 bits.
  while (first < end) {
    const int64_t batch = std::min<int64_t>(end - first, UINT32_MAX);
    const auto seats = static_cast<uint32_t>(std::min<int64_t>(batch, size_));
    const auto each = static_cast<uint32_t>(batch) / seats;
    const auto longer = static_cast<uint32_t>(batch) % seats;
    for (uint32_t position = 0; position < seats; ++position) {
      const uint32_t count = each + (position < longer ? 1 : 0);
      Seat& seat = roster[position];
      seat.lane.fill({.kernel = kernel, .call = call, .firstTile = first}, count);
      seat.steps.value.store(seat.steps.value.load(kRelaxed) + 1, std::memory_order_release);
      first += count;
    }
    // One fence for all seats lets their cache misses overlap.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (uint32_t position = 1; position < seats; ++position) roster[position].steps.notify();

    roster[0].lane.drain(Lane::End::Front, ownScratch);
    helpOthers(roster, 0, seats, ownScratch);
    for (uint32_t position = 0; position < seats; ++position) roster[position].lane.awaitFinished();
  }
}

}  // namespace ingot::rt
