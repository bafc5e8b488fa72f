#include "compiler/artifact/writer.h"

#include <algorithm>
#include <cstring>
#include <memory>

#include "compiler/artifact/tabulate.h"
#include "ir/error.h"
#include "runtime/failure.h"
#include "runtime/kernel_abi.h"
#include "runtime/memory.h"

namespace ingot::artifact {
namespace {

using Bytes = std::span<const std::byte>;
using rt::roundUp;

constexpr size_t kTableAlignment = 8;

/// The bytes that belong at an offset of the file. What lies between pieces is zero.
struct Piece {
  uint64_t offset = 0;
  Bytes bytes;
};

/// Where everything goes in the file. It refers to the contents' code and weights.
class Layout {
 public:
  explicit Layout(const Contents& contents) : tables_(tabulate(contents)) {
    placeTables();
    placeCode(contents);
    placeWeights(contents);
    encodeManifest();
  }
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() = default;

  size_t size() const { return end_; }

  /// Fills `window` with the file's bytes from `start` on.
  void read(uint64_t start, std::span<std::byte> window) const {
    const uint64_t end = start + window.size();
    auto piece = std::ranges::partition_point(
        pieces_, [&](const Piece& p) { return p.offset + p.bytes.size() <= start; });
    std::byte* next = window.data();
    for (; piece != pieces_.end() && piece->offset < end; ++piece) {
      const uint64_t from = std::max(piece->offset, start);
      const uint64_t to = std::min(piece->offset + piece->bytes.size(), end);
      std::byte* target = window.data() + (from - start);
      std::fill(next, target, std::byte{0});
      next = std::ranges::copy(piece->bytes.subspan(from - piece->offset, to - from), target).out;
    }
    std::fill(next, window.data() + window.size(), std::byte{0});
  }

 private:
  uint64_t take(uint64_t bytes, uint64_t alignment) {
    const uint64_t offset = roundUp(end_, alignment);
    end_ = offset + bytes;
    return offset;
  }

  void placeTables() {
    format::Header& header = tables_.header;
    tables_.forEach([&](const auto& /*table*/) { ++header.tableCount; });
    take(sizeof header, 1);
    header.directoryOffset =
        static_cast<uint32_t>(take(header.tableCount * sizeof(format::TableLocation), kTableAlignment));
    tables_.forEach([&]<typename Record>(const std::vector<Record>& table) {
      directory_.push_back({.offset = take(table.size() * sizeof(Record), kTableAlignment),
                            .count = static_cast<uint32_t>(table.size()),
                            .recordBytes = sizeof(Record)});
    });
    header.manifestBytes = end_;
    manifest_.resize(end_);
    pieces_.push_back({0, manifest_});
  }

  void placeCode(const Contents& contents) {
    for (size_t i = 0; i < contents.variants.size(); ++i) {
      const Bytes image = contents.variants[i].image;
      tables_.variants[i].imageOffset = take(image.size(), abi::kAlignment);
      pieces_.push_back({tables_.variants[i].imageOffset, image});
    }
  }

  void placeWeights(const Contents& contents) {
    const bool none = contents.weights.empty() && contents.states.empty();
    const uint64_t section = take(0, none ? abi::kAlignment : format::kWeightSectionAlignment);
    const auto place = [&](const std::vector<Data>& tensors, const std::vector<format::Data>& records) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (!records[i].isStored()) continue;
        pieces_.push_back({section + records[i].offset, tensors[i].tensor.bytes()});
        end_ = section + records[i].offset + roundUp(records[i].bytes, abi::kAlignment);
      }
    };
    place(contents.weights, tables_.weights);
    place(contents.states, tables_.states);
    tables_.header.weightsOffset = section;
    tables_.header.fileBytes = end_;
  }

  void encodeManifest() {
    const auto put = [&](uint64_t offset, auto records) {
      std::ranges::copy(std::as_bytes(records), manifest_.data() + offset);
    };
    format::Header& header = tables_.header;
    put(header.directoryOffset, std::span(directory_));
    size_t index = 0;
    tables_.forEach([&](const auto& table) { put(directory_[index++].offset, std::span(table)); });
    put(0, std::span(&header, 1));
    header.checksum = format::checksum(Bytes(manifest_).subspan(format::kChecksummedFrom));
    put(0, std::span(&header, 1));
  }

  rt::Manifest tables_;
  std::vector<format::TableLocation> directory_;
  std::vector<std::byte> manifest_;
  std::vector<Piece> pieces_;
  uint64_t end_ = 0;
};

}  // namespace

void write(const Contents& contents, const ByteSink& sink) {
  const Layout layout(contents);
  // Writes of whole, aligned huge pages let the page cache hold the weights in huge pages.
  std::vector<std::byte> chunk(std::min(layout.size(), rt::kHugePageBytes));
  for (uint64_t start = 0; start < layout.size(); start += chunk.size()) {
    const std::span window = std::span(chunk).first(std::min(chunk.size(), layout.size() - start));
    layout.read(start, window);
    sink(window);
  }
}

std::vector<std::byte> serialize(const Contents& contents) {
  const Layout layout(contents);
  std::vector<std::byte> bytes(layout.size());
  layout.read(0, bytes);
  return bytes;
}

std::shared_ptr<rt::Memory> toMemory(const Contents& contents) {
  const Layout layout(contents);
  try {
    auto memory = std::make_shared<rt::Memory>(rt::Memory::allocate(layout.size()));
    layout.read(0, memory->bytes());
    return memory;
  } catch (const rt::Failure& failure) {
    throw runtime::Error(failure.status, failure.what());
  }
}

runtime::Program load(const Contents& contents) {
  const std::shared_ptr<rt::Memory> memory = toMemory(contents);
  return runtime::Program::fromMemory(memory->bytes(), memory);
}

static_assert(static_cast<int>(DType::Bool) == INGOT_BOOL && static_cast<int>(DType::F64) == INGOT_F64);

ingot_dtype toRuntime(DType dtype) {
  if (!isComputable(dtype)) fail("a compiled program cannot take or hold {} tensors", torchName(dtype));
  return static_cast<ingot_dtype>(dtype);
}

DType fromRuntime(ingot_dtype dtype) { return static_cast<DType>(dtype); }

}  // namespace ingot::artifact
