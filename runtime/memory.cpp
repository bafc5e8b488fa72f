#include "runtime/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <tuple>

#include "runtime/failure.h"
#include "runtime/kernel_abi.h"

namespace ingot::rt {
namespace {

[[noreturn]] void outOfMemory(size_t size) { fail(INGOT_ERROR_MEMORY, "cannot allocate %zu bytes", size); }

}  // namespace

Memory::~Memory() {
  if (mappedBytes_ != 0) {
    munmap(data_, mappedBytes_);
  } else {
    std::free(data_);
  }
}

Memory Memory::mapPages(size_t size, int protection) {
  if (size > PTRDIFF_MAX) outOfMemory(size);
  const size_t length = roundUp(std::max<size_t>(size, 1), static_cast<size_t>(sysconf(_SC_PAGESIZE)));
  // Only aligned stretches can become huge pages, so map more than needed and trim both ends.
  const size_t slack = size >= kHugePageBytes ? kHugePageBytes : 0;
  void* mapped = mmap(nullptr, length + slack, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) outOfMemory(size);
  Memory memory;
  memory.data_ = static_cast<std::byte*>(mapped);
  memory.size_ = size;
  memory.mappedBytes_ = length;
  if (slack != 0) {
    const auto address = reinterpret_cast<uintptr_t>(mapped);
    const size_t head = roundUp(address, kHugePageBytes) - address;
    memory.data_ += head;
    if (head != 0) munmap(mapped, head);
    munmap(memory.data_ + length, slack - head);
  }
  return memory;
}

Memory Memory::allocate(size_t size) {
  if (size >= kHugePageBytes) {
    Memory memory = mapPages(size, PROT_READ | PROT_WRITE);
    madvise(memory.data_, memory.mappedBytes_, MADV_HUGEPAGE);
    return memory;
  }
  Memory memory;
  memory.data_ = static_cast<std::byte*>(
      std::aligned_alloc(abi::kAlignment, roundUp(std::max<size_t>(size, 1), abi::kAlignment)));
  if (memory.data_ == nullptr) outOfMemory(size);
  memory.size_ = size;
  return memory;
}

Memory Memory::mapFile(int descriptor, size_t size, bool isWritable) {
  // The page cache's huge pages are mapped whole only where addresses and file offsets are aligned alike.
  Memory memory = mapPages(size, PROT_NONE);
  if (mmap(memory.data_, size, PROT_READ | (isWritable ? PROT_WRITE : 0),
           MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, descriptor, 0) == MAP_FAILED) {
    failWithErrno(INGOT_ERROR_FILE, "map the file");
  }
  madvise(memory.data_, memory.mappedBytes_, MADV_HUGEPAGE);
  return memory;
}

bool Memory::replaceWithCopy() {
  try {
    Memory copy = mapPages(size_, PROT_READ | PROT_WRITE);
    madvise(copy.data_, mappedBytes_, MADV_HUGEPAGE);
    std::ranges::copy(bytes(), copy.data_);
    if (mremap(copy.data_, mappedBytes_, mappedBytes_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) == MAP_FAILED)
      return false;
    copy.data_ = nullptr;
    copy.mappedBytes_ = 0;
    return true;
  } catch (const Failure&) {
    return false;
  }
}

void Memory::replaceWithZeros() {
  std::ignore = mmap(data_, mappedBytes_, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
}

Memory Memory::executable(std::span<const std::byte> image) {
  Memory memory = mapPages(image.size(), PROT_READ | PROT_WRITE);
  std::ranges::copy(image, memory.data_);
  auto* const start = reinterpret_cast<char*>(memory.data_);
  __builtin___clear_cache(start, start + image.size());
  if (mprotect(memory.data_, memory.mappedBytes_, PROT_READ | PROT_EXEC) == 0) return memory;
  // A host that denies execution to memory that was once writable still maps files, as it does libraries.
  const int file = memfd_create("ingot", MFD_CLOEXEC);
  const bool isMapped = file >= 0 && write(file, image.data(), image.size()) == std::ssize(image) &&
                        mmap(memory.data_, memory.mappedBytes_, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_FIXED, file, 0) != MAP_FAILED;
  if (file >= 0) close(file);
  if (!isMapped) {
    fail(INGOT_ERROR_UNSUPPORTED,
         "this host forbids executable memory, as systemd's MemoryDenyWriteExecute does, so the artifact's "
         "code cannot run; link it into the program with `ingot compile --emit static`");
  }
  return memory;
}

void Memory::grow(size_t size) {
  // Sizes that creep upward, as a sequence's do, would otherwise fault in fresh pages on every call.
  const size_t wanted = std::max(size, size_ + (size_ / 2));
  *this = Memory();
  *this = allocate(wanted);
}

}  // namespace ingot::rt
