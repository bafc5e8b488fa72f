// Prints the machine's peak f32 arithmetic rate in GFLOP/s: fused multiply-adds on registers alone, with the
// widest vectors of the machine that it was built on.
//
//   ingot_fma_peak THREADS SECONDS
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

// There are enough independent chains to hide the instruction's latency, and few enough to stay in registers.
#ifdef __AVX512F__
constexpr int kLanes = 16, kChains = 24;
#elif defined(__AVX__)
constexpr int kLanes = 8, kChains = 12;
#elif defined(__aarch64__)
constexpr int kLanes = 4, kChains = 24;
#else
constexpr int kLanes = 4, kChains = 12;
#endif

constexpr int kStepsPerBurst = 20'000;
constexpr double kFlopsPerBurst = 2.0 * kLanes * kChains * kStepsPerBurst;
constexpr std::chrono::milliseconds kSlice{100};

using Vector [[gnu::vector_size(kLanes * sizeof(float))]] = float;
using Clock = std::chrono::steady_clock;

void burst() {
  // Volatile, so that the compiler can neither work out the result nor drop it.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  const Vector term = Vector{} + opaque;
  std::array<Vector, kChains> chains{};
#pragma GCC unroll 32
  for (Vector& chain : chains) chain += opaque;
  for (int step = 0; step < kStepsPerBurst; ++step) {
#pragma GCC unroll 32
    for (Vector& chain : chains) chain = chain * factor + term;
  }
  Vector total{};
#pragma GCC unroll 32
  for (const Vector& chain : chains) total += chain;
  volatile Vector result = total;
  static_cast<void>(result);
}

double measureSlice(long threads) {
  std::atomic<int64_t> bursts = 0;
  const Clock::time_point start = Clock::now();
  const auto work = [&] {
    for (; Clock::now() < start + kSlice; ++bursts) burst();
  };
  {
    std::vector<std::jthread> helpers;
    for (long thread = 1; thread < threads; ++thread) helpers.emplace_back(work);
    work();
  }
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  return static_cast<double>(bursts) * kFlopsPerBurst / elapsed.count() / 1e9;
}

}  // namespace

int main(int argc, char** argv) {
  const long threads = argc == 3 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (threads < 1) {
    std::fprintf(stderr, "usage: %s THREADS SECONDS\n", argv[0]);
    return 2;
  }
  const auto end = Clock::now() + std::chrono::duration<double>(std::strtod(argv[2], nullptr));
  std::vector<double> rates;
  do {
    rates.push_back(measureSlice(threads));
  } while (Clock::now() < end);
  // The median, as for the calls that it is compared with.
  std::sort(rates.begin(), rates.end());
  std::printf("%.1f\n", rates[rates.size() / 2]);
  return 0;
}
