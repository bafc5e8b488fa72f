// Compares stored tensors with their checksums, on enough threads to keep the memory busy.
#include <pthread.h>

#include <atomic>

#include "runtime/cpu_share.h"
#include "runtime/failure.h"
#include "runtime/manifest.h"

namespace ingot::rt {
namespace {

/// Less than this is read in about the time that starting a thread takes.
constexpr size_t kBytesForThread = size_t{8} << 20U;
constexpr size_t kMostThreads = 8;

struct Check {
  std::span<const std::byte> section;
  std::vector<const format::Data*> tensors;
  std::vector<char> isDamaged;
  std::atomic<size_t> next = 0;

  static void* work(void* state) {
    Check& check = *static_cast<Check*>(state);
    for (size_t i = check.next++; i < check.tensors.size(); i = check.next++) {
      const format::Data& data = *check.tensors[i];
      if (data.checksum != format::checksum(check.section.subspan(data.offset, data.bytes)))
        check.isDamaged[i] = 1;
    }
    return nullptr;
  }
};

}  // namespace

void checkWeights(const Manifest& manifest, std::span<const std::byte> file) {
  Check check{.section = file.subspan(manifest.header.weightsOffset)};
  for (const auto* table : {&manifest.weights, &manifest.states, &manifest.firstStates}) {
    for (const format::Data& data : *table) {
      if (data.isStored()) check.tensors.push_back(&data);
    }
  }
  check.isDamaged.resize(check.tensors.size());

  // Threads of its own, because loading should not start the pool for a caller that will never use it.
  size_t threads = std::min(check.section.size() / kBytesForThread, kMostThreads);
  if (threads > 1) threads = std::min(threads, static_cast<size_t>(availableCpus()));
  std::array<pthread_t, kMostThreads> helpers{};
  size_t started = 0;
  while (started + 1 < threads && pthread_create(&helpers[started], nullptr, Check::work, &check) == 0)
    ++started;
  Check::work(&check);
  for (const pthread_t helper : std::span(helpers).first(started)) pthread_join(helper, nullptr);

  const auto damaged = std::ranges::find(check.isDamaged, 1);
  if (damaged == check.isDamaged.end()) return;
  fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: bad checksum of weight '%s'",
       manifest.text(manifest.ports[check.tensors[damaged - check.isDamaged.begin()]->port].name));
}

}  // namespace ingot::rt
