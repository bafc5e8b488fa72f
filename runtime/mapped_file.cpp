#include "runtime/mapped_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <mutex>
#include <vector>

#include "runtime/failure.h"
#include "runtime/thread_pool.h"

namespace ingot::rt {
namespace {

/// Reading less than this takes under a millisecond, and needs no thread.
constexpr size_t kLeastMappedBytes = size_t{4} << 20U;
/// Only the keeper's thread is sent it, and by default it does nothing.
constexpr int kBreakSignal = SIGURG;

int openOwn(const char* folder, int descriptor) {
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/self/%s/%d", folder, descriptor);
  return ::open(path.data(), O_RDONLY | O_CLOEXEC);
}

/// A lease knows nothing of another machine's writes, or of a virtual machine's host's.
bool isLocal(int descriptor) {
  constexpr auto kLocal = std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                                   F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC});
  struct statfs system{};
  return fstatfs(descriptor, &system) == 0 &&
         std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) > 0;
}

/// F_GETLEASE cannot tell a lease that holds back a writer from one that the kernel has taken away.
bool isStillHeld(int lease) {
  std::array<char, 512> text{};
  const int info = openOwn("fdinfo", lease);
  const bool isHeld =
      read(info, text.data(), text.size() - 1) > 0 && std::strstr(text.data(), "LEASE") != nullptr;
  close(info);
  return isHeld;
}

struct stat statusOf(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) failWithErrno(INGOT_ERROR_FILE, "read the file");
  return status;
}

Memory readWhole(int descriptor) {
  const struct stat before = statusOf(descriptor);
  Memory memory = Memory::allocate(static_cast<size_t>(before.st_size));
  size_t done = 0;
  while (done < memory.size()) {
    const ssize_t count =
        pread(descriptor, memory.data() + done, memory.size() - done, static_cast<off_t>(done));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) failWithErrno(INGOT_ERROR_FILE, "read the file");
    if (count > 0) done += static_cast<size_t>(count);
  }
  const struct stat after = statusOf(descriptor);
  if (done != memory.size() || after.st_size != before.st_size ||
      after.st_mtim.tv_sec != before.st_mtim.tv_sec || after.st_mtim.tv_nsec != before.st_mtim.tv_nsec) {
    fail(INGOT_ERROR_FILE, "the file changed while it was being read");
  }
  return memory;
}

}  // namespace

/// Never destroyed: its thread ends with the process.
class LeaseKeeper {
 public:
  static LeaseKeeper& instance() {
    static LeaseKeeper& keeper = *new LeaseKeeper;
    return keeper;
  }

  /// Returns false, having done nothing, if the file cannot be leased.
  bool map(MappedFile& file, int descriptor, MappedFile::Access access) {
    const std::scoped_lock lock(mutex_);
    files_.reserve(files_.size() + 1);
    const int lease = takeLease(descriptor);
    if (lease < 0) return false;
    try {
      const auto size = static_cast<size_t>(statusOf(descriptor).st_size);
      file.memory_ = Memory::mapFile(descriptor, size, access == MappedFile::Access::Write);
    } catch (const Failure&) {
      close(lease);
      return false;
    }
    file.lease_ = lease;
    files_.push_back(&file);
    return true;
  }

  void forget(MappedFile& file) {
    const std::scoped_lock lock(mutex_);
    std::erase(files_, &file);
    if (file.lease_ >= 0) close(file.lease_);
  }

  void requireAllIntact() {
    const std::scoped_lock lock(mutex_);
    for (const MappedFile* file : files_) file->requireIntact();
  }

 private:
  LeaseKeeper() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().resumeInChild(); });
  }

  /// A lease lasts while anything refers to its open file, so it gets one that no mapping refers to.
  int takeLease(int descriptor) {
    const auto body = [](void* self) -> void* { static_cast<LeaseKeeper*>(self)->serve(); };
    if (thread_ == 0 && !startDetached(body, this, "ingot-files")) return -1;
    while (thread_ == 0) sched_yield();
    const f_owner_ex owner = {.type = F_OWNER_TID, .pid = thread_};
    const int lease = openOwn("fd", descriptor);
    if (lease < 0 || (fcntl(lease, F_SETOWN_EX, &owner) == 0 && fcntl(lease, F_SETSIG, kBreakSignal) == 0 &&
                      fcntl(lease, F_SETLEASE, F_RDLCK) == 0)) {
      return lease;
    }
    close(lease);
    return -1;
  }

  [[noreturn]] void serve() {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, kBreakSignal);
    thread_ = gettid();
    for (;;) {
      sigwaitinfo(&awaited, nullptr);
      const std::scoped_lock lock(mutex_);
      for (MappedFile* file : files_) {
        if (file->lease_ >= 0 && fcntl(file->lease_, F_GETLEASE) != F_RDLCK) detach(*file);
      }
    }
  }

  /// Closing, unlike unlocking, leaves the lease to a child that is being forked.
  static void detach(MappedFile& file) {
    if (!isStillHeld(file.lease_) || !file.memory_.replaceWithCopy() || !isStillHeld(file.lease_)) {
      file.isLost_ = true;
      file.memory_.replaceWithZeros();
    }
    close(std::exchange(file.lease_, -1));
  }

  /// The parent's leases signal the parent, but hold back writers until the child has its own.
  void resumeInChild() {
    thread_ = 0;
    for (MappedFile* file : files_) {
      if (file->lease_ < 0) continue;
      const int own = takeLease(file->lease_);
      if (own >= 0 && fcntl(file->lease_, F_GETLEASE) == F_RDLCK) {
        close(std::exchange(file->lease_, own));
        continue;
      }
      detach(*file);
      if (own >= 0) close(own);
    }
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::vector<MappedFile*> files_;
  std::atomic<pid_t> thread_ = 0;
};

MappedFile::MappedFile(int descriptor, Access access) {
  const struct stat status = statusOf(descriptor);
  if (!S_ISREG(status.st_mode))
    fail(INGOT_ERROR_FILE, S_ISDIR(status.st_mode) ? "is a directory" : "is not a regular file");
  if (std::cmp_less(status.st_size, kLeastMappedBytes) || !isLocal(descriptor) ||
      !LeaseKeeper::instance().map(*this, descriptor, access)) {
    memory_ = readWhole(descriptor);
  }
}

std::shared_ptr<MappedFile> MappedFile::open(const char* path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) failWithErrno(INGOT_ERROR_FILE, "open the file");
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor,
                                                                [](const int* open) { close(*open); });
  return std::make_shared<MappedFile>(descriptor, Access::Read);
}

MappedFile::~MappedFile() { LeaseKeeper::instance().forget(*this); }

void MappedFile::requireAllIntact() { LeaseKeeper::instance().requireAllIntact(); }

void MappedFile::failAsLost() {
  fail(INGOT_ERROR_FILE,
       "a loaded file was overwritten while the process was stopped or out of memory; load it again");
}

}  // namespace ingot::rt
