#include "tests/cuda/gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "tests/cuda/settings.h"

namespace ingot::emulation {
namespace {

/// What cuMemAlloc promises.
constexpr size_t kAlignment = 256;
/// NaN in every float type.
constexpr int kPoison = 0xff;

struct Block {
  size_t bytes = 0;
  /// Without the guard page at each end.
  std::span<char> pages;
};

struct Gpu {
  std::recursive_mutex mutex;
  std::map<char*, Block, std::less<>> blocks;
  size_t bytesInUse = 0;
  CUstream_st defaultStream;
  std::set<CUstream> streams;
  std::map<std::string, long long> counts;
};

/// Never destroyed, because a program may be freed while the process exits.
Gpu& gpu() {
  static auto* const kOnly = new Gpu;
  return *kOnly;
}

size_t pageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }
size_t roundUp(size_t value, size_t multiple) { return (value + multiple - 1) / multiple * multiple; }

void protectAll(int protection) {
  for (const auto& [start, block] : gpu().blocks)
    mprotect(block.pages.data(), block.pages.size(), protection);
}

}  // namespace

Call::Call(bool needsContext) : lock_(gpu().mutex) {
  require(!needsContext || contextDepth() > 0, "no context is current");
}

int& contextDepth() {
  thread_local int depth = 0;
  return depth;
}

void* allocate(size_t bytes) {
  const size_t limit = std::strtoull(setting("MEMORY", "17179869184").c_str(), nullptr, 10);
  if (bytes > limit || gpu().bytesInUse > limit - bytes) return nullptr;
  const size_t size = roundUp(bytes, pageBytes());
  void* mapping = mmap(nullptr, size + (2 * pageBytes()), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const std::span pages(static_cast<char*>(mapping) + pageBytes(), size);
  mprotect(pages.data(), size, PROT_READ | PROT_WRITE);
  std::memset(pages.data(), kPoison, size);
  mprotect(pages.data(), size, PROT_NONE);
  char* start = pages.data() + size - roundUp(bytes, kAlignment);
  gpu().blocks[start] = {bytes, pages};
  gpu().bytesInUse += bytes;
  count("blocks");
  return start;
}

void release(void* block) {
  const auto found = gpu().blocks.find(static_cast<char*>(block));
  require(found != gpu().blocks.end(), "only the start of a live block may be freed");
  const auto [bytes, pages] = found->second;
  mprotect(pages.data(), pages.size(), PROT_READ);
  require(std::all_of(found->first + bytes, pages.data() + pages.size(),
                      [](char byte) { return byte == static_cast<char>(kPoison); }),
          "something wrote past the end of a block");
  munmap(pages.data() - pageBytes(), pages.size() + (2 * pageBytes()));
  gpu().bytesInUse -= bytes;
  gpu().blocks.erase(found);
  count("blocks", -1);
}

bool isOnDevice(const void* start, size_t bytes) {
  const char* first = static_cast<const char*>(start);
  const auto next = gpu().blocks.upper_bound(first);
  if (next == gpu().blocks.begin()) return false;
  const auto& [base, block] = *std::prev(next);
  const auto offset = static_cast<size_t>(first - base);
  return offset <= block.bytes && bytes <= block.bytes - offset;
}

CUstream createStream() { return *gpu().streams.insert(new CUstream_st).first; }

void destroyStream(CUstream stream) {
  require(stream != nullptr && !streamOf(stream).isCapturing, "this stream cannot be destroyed");
  if (!stream->queued.empty()) synchronize(stream);
  gpu().streams.erase(stream);
  delete stream;
}

bool exists(CUstream stream) { return stream == nullptr || gpu().streams.contains(stream); }

CUstream_st& streamOf(CUstream stream) {
  require(exists(stream), "the stream does not exist");
  return stream != nullptr ? *stream : gpu().defaultStream;
}

void synchronize(CUstream stream) {
  require(!streamOf(stream).isCapturing, "a stream that is being captured cannot be waited for");
  if (streamOf(stream).queued.empty()) return;
  protectAll(PROT_READ | PROT_WRITE);
  for (const auto& work : std::exchange(streamOf(stream).queued, {})) work();
  protectAll(PROT_NONE);
}

void count(const char* event, long long change) { gpu().counts[event] += change; }

}  // namespace ingot::emulation

long long emulatedCount(const char* event) {
  const ingot::emulation::Call call(false);
  return ingot::emulation::gpu().counts[event];
}
