// Prints the machine's peak arithmetic rate in GOP/s: multiply-adds on registers alone, with the widest
// vectors of the machine that it was built on. Prints 0 for a precision that has no instruction of its own
// there.
//
//   ingot_fma_peak THREADS SECONDS [f32|bf16|int8]
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

#ifdef __AVX512F__
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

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

template <typename Step>
void burst(Step multiplyAdd) {
  // Volatile, so that the compiler can neither work out the result nor drop it.
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  const Vector term = Vector{} + opaque;
  std::array<Vector, kChains> chains{};
#pragma GCC unroll 32
  for (Vector& chain : chains) chain += opaque;
  for (int step = 0; step < kStepsPerBurst; ++step) {
#pragma GCC unroll 32
    for (Vector& chain : chains) chain = multiplyAdd(chain, factor, term);
  }
  Vector total{};
#pragma GCC unroll 32
  for (const Vector& chain : chains) total += chain;
  volatile Vector result = total;
  static_cast<void>(result);
}

template <typename Burst>
double measureBursts(long threads, double flopsEach, Burst run) {
  std::atomic<int64_t> bursts = 0;
  const Clock::time_point start = Clock::now();
  const auto work = [&] {
    for (; Clock::now() < start + kSlice; ++bursts) run();
  };
  {
    std::vector<std::jthread> helpers;
    for (long thread = 1; thread < threads; ++thread) helpers.emplace_back(work);
    work();
  }
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  return static_cast<double>(bursts) * flopsEach / elapsed.count() / 1e9;
}

template <typename Step>
double measureSlice(long threads, int depth, Step multiplyAdd) {
  return measureBursts(threads, kFlopsPerBurst * depth, [&] { burst(multiplyAdd); });
}

#if defined(__AMX_BF16__) && defined(__AMX_INT8__)
bool mayUseMatrixUnit() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

void matrixBurst(bool isInteger) {
  struct alignas(64) {
    std::array<uint8_t, 16> palette{1};
    std::array<uint16_t, 16> rowBytes{64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
  } const shapes;
  _tile_loadconfig(&shapes);
  for (int step = 0; step < kStepsPerBurst; ++step) {
    if (isInteger) {
      _tile_dpbusd(0, 4, 6);
      _tile_dpbusd(1, 4, 7);
      _tile_dpbusd(2, 5, 6);
      _tile_dpbusd(3, 5, 7);
    } else {
      _tile_dpbf16ps(0, 4, 6);
      _tile_dpbf16ps(1, 4, 7);
      _tile_dpbf16ps(2, 5, 6);
      _tile_dpbf16ps(3, 5, 7);
    }
  }
  _tile_release();
}
#endif

double measureSlice(long threads, std::string_view precision) {
  if (precision == "f32")
    return measureSlice(threads, 1, [](Vector sum, Vector a, Vector b) { return sum * a + b; });
#if defined(__AMX_BF16__) && defined(__AMX_INT8__)
  if (mayUseMatrixUnit()) {
    constexpr double kWordsInStep = 4 * 16 * 16 * 16;
    const bool isInteger = precision == "int8";
    return measureBursts(threads, 2 * kWordsInStep * (isInteger ? 4 : 2) * kStepsPerBurst,
                         [&] { matrixBurst(isInteger); });
  }
#endif
#ifdef __AVX512BF16__
  if (precision == "bf16")
    return measureSlice(threads, 2, [](Vector sum, Vector a, Vector b) -> Vector {
      return _mm512_dpbf16_ps(sum, std::bit_cast<__m512bh>(a), std::bit_cast<__m512bh>(b));
    });
#endif
#ifdef __AVX512VNNI__
  if (precision == "int8")
    return measureSlice(threads, 4, [](Vector sum, Vector a, Vector b) -> Vector {
      return _mm512_castsi512_ps(
          _mm512_dpbusd_epi32(_mm512_castps_si512(sum), _mm512_castps_si512(a), _mm512_castps_si512(b)));
    });
#endif
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const long threads = argc == 3 || argc == 4 ? std::strtol(argv[1], nullptr, 10) : 0;
  if (threads < 1) {
    std::fprintf(stderr, "usage: %s THREADS SECONDS [f32|bf16|int8]\n", argv[0]);
    return 2;
  }
  const auto end = Clock::now() + std::chrono::duration<double>(std::strtod(argv[2], nullptr));
  std::vector<double> rates;
  do {
    rates.push_back(measureSlice(threads, argc == 4 ? argv[3] : "f32"));
  } while (Clock::now() < end);
  // The median, as for the calls that it is compared with.
  std::sort(rates.begin(), rates.end());
  std::printf("%.1f\n", rates[rates.size() / 2]);
  return 0;
}
