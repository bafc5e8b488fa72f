// Prints how many GB/s this machine reads from memory, for the roofline of models that wait for their
// weights.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

/// Far more than any cache holds.
constexpr size_t kBytes = size_t{1} << 30U;
/// One stream does not keep enough reads in flight.
constexpr size_t kStreams = 4;
constexpr size_t kWordsInLine = 8;

void readPart(const uint64_t* words, size_t count) {
  const size_t length = count / kStreams;
  uint64_t total = 0;
  for (size_t i = 0; i < length; i += kWordsInLine) {
    for (size_t stream = 0; stream < kStreams; ++stream) total += words[(stream * length) + i];
  }
  asm volatile("" : : "r"(total));
}

}  // namespace

int main(int argc, char** argv) {
  const size_t threads = argc == 3 ? std::strtoul(argv[1], nullptr, 10) : 0;
  if (threads < 1) {
    std::fprintf(stderr, "usage: %s THREADS SECONDS\n", argv[0]);
    return 2;
  }
  const std::vector<uint64_t> words(kBytes / sizeof(uint64_t), 1);
  const size_t share = words.size() / threads;
  const auto end = Clock::now() + std::chrono::duration<double>(std::strtod(argv[2], nullptr));
  double best = 0;
  do {
    const auto start = Clock::now();
    {
      std::vector<std::jthread> readers(threads);
      for (size_t i = 0; i < threads; ++i) readers[i] = std::jthread(readPart, &words[i * share], share);
    }
    best = std::max(best, kBytes / std::chrono::duration<double>(Clock::now() - start).count() / 1e9);
  } while (Clock::now() < end);
  std::printf("%.1f\n", best);
  return 0;
}
