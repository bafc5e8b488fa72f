#include "compiler/backends/cuda/storage.h"

#include <algorithm>
#include <utility>

#include "compiler/backends/cuda/evaluator.h"
#include "ir/support/error.h"
#include "runtime/cuda/abi.h"

namespace ingot::cuda {
namespace {

int64_t inWholePacks(int64_t bytes) { return (bytes + kPackBytes - 1) / kPackBytes * kPackBytes; }

}  // namespace

Element Element::row(DType dtype, int64_t length) {
  return {fmt::format("Row<{}, {}>", typeName(dtype), length), (length * byteSize(dtype)) + kPackBytes};
}

int64_t Storage::takeShared(int64_t bytes) {
  const int64_t offset = std::exchange(taken_, taken_ + inWholePacks(bytes));
  sharedBytes_ = std::max(sharedBytes_, taken_);
  INGOT_ASSERT(sharedBytes_ <= kMostSharedBytes);
  return offset;
}

std::string Storage::shared(std::string_view prefix, const Element& element, int64_t count) {
  std::string name = writer_.fresh(prefix);
  writer_.line("auto* const {} = sharedAt<{}>({});", name, element.name, takeShared(element.bytes * count));
  return name;
}

void Storage::makeLocal(loop::BufferId buffer, DType dtype, int64_t count, int64_t copies,
                        const std::string& team) {
  const int64_t bytes = inWholePacks(count * byteSize(dtype));
  writer_.line("auto* const b{} = sharedAt<{}>({}{});", buffer, storedTypeName(dtype),
               takeShared(bytes * copies), copies == 1 ? "" : fmt::format(" + {} * {}", team, bytes));
  locals_.insert(buffer);
}

std::string Storage::workspace(std::string_view prefix, const Element& element, int64_t count) {
  std::string name = writer_.fresh(prefix);
  writer_.line("auto* const {} = reinterpret_cast<{}*>(workspace + {});", name, element.name,
               workspaceBytes_);
  workspaceBytes_ += inWholePacks(element.bytes * count);
  return name;
}

std::string Storage::counters(int64_t count) {
  std::string name = writer_.fresh("counters");
  writer_.line("u32* const {} = arrivals + {};", name, counters_);
  counters_ += count;
  INGOT_ASSERT(std::cmp_less_equal(counters_, abi::cuda::kCounters));
  return name;
}

}  // namespace ingot::cuda
