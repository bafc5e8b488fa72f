#include "compiler/artifact/layout.h"

#include <algorithm>
#include <ingot/runtime.hpp>

#include "runtime/failure.h"
#include "runtime/kernel_abi.h"

namespace ingot::artifact {
namespace {

using rt::roundUp;

constexpr size_t kTableAlignment = 8;

}  // namespace

Layout::Layout(rt::Manifest tables, std::span<const Bytes> images, std::span<const Bytes> tensors)
    : tables_(std::move(tables)) {
  placeTables();
  for (size_t i = 0; i < images.size(); ++i) {
    tables_.variants[i].imageOffset = take(images[i].size(), abi::kAlignment);
    pieces_.push_back({tables_.variants[i].imageOffset, images[i]});
  }
  placeTensors(tensors);
  encodeManifest();
}

void Layout::read(uint64_t start, std::span<std::byte> window) const {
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

void Layout::write(const ByteSink& sink) const {
  // Writes of whole, aligned huge pages let the page cache hold the weights in huge pages.
  std::vector<std::byte> chunk(std::min(size(), rt::kHugePageBytes));
  for (uint64_t start = 0; start < size(); start += chunk.size()) {
    const std::span window = std::span(chunk).first(std::min(chunk.size(), size() - start));
    read(start, window);
    sink(window);
  }
}

std::shared_ptr<rt::Memory> Layout::toMemory() const {
  try {
    auto memory = std::make_shared<rt::Memory>(rt::Memory::allocate(size()));
    read(0, memory->bytes());
    return memory;
  } catch (const rt::Failure& failure) {
    throw runtime::Error(failure.status, failure.what());
  }
}

uint64_t Layout::take(uint64_t bytes, uint64_t alignment) {
  const uint64_t offset = roundUp(end_, alignment);
  end_ = offset + bytes;
  return offset;
}

void Layout::placeTables() {
  format::Header& header = tables_.header;
  header.tableCount = 0;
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

void Layout::placeTensors(std::span<const Bytes> tensors) {
  const uint64_t section = take(0, tensors.empty() ? abi::kAlignment : format::kWeightSectionAlignment);
  auto next = tensors.begin();
  for (std::vector<format::Data>* table : {&tables_.weights, &tables_.states, &tables_.firstStates}) {
    for (format::Data& record : *table) {
      const Bytes bytes = *next++;
      if (table != &tables_.weights) {
        const bool isZero = std::ranges::all_of(bytes, [](std::byte byte) { return byte == std::byte{0}; });
        record.flags = (record.flags & ~format::Data::kZeros) | (isZero ? format::Data::kZeros : 0);
      }
      record.offset = record.checksum = 0;
      if (!record.isStored()) continue;
      record.offset = take(roundUp(record.bytes, abi::kAlignment), abi::kAlignment) - section;
      record.checksum = format::checksum(bytes);
      pieces_.push_back({section + record.offset, bytes});
    }
  }
  tables_.header.weightsOffset = section;
  tables_.header.fileBytes = end_;
}

void Layout::encodeManifest() {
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

}  // namespace ingot::artifact
