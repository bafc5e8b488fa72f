#include "compiler/files/safetensors_index.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "compiler/files/limits.h"
#include "ir/formats/json/json.h"
#include "ir/support/error_context.h"

namespace ingot {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr auto kTypeNames =
    std::to_array<std::pair<DType, std::string_view>>({{DType::Bool, "BOOL"},
                                                       {DType::U8, "U8"},
                                                       {DType::I8, "I8"},
                                                       {DType::I16, "I16"},
                                                       {DType::I32, "I32"},
                                                       {DType::I64, "I64"},
                                                       {DType::F16, "F16"},
                                                       {DType::BF16, "BF16"},
                                                       {DType::F32, "F32"},
                                                       {DType::F64, "F64"},
                                                       {DType::U16, "U16"},
                                                       {DType::U32, "U32"},
                                                       {DType::U64, "U64"},
                                                       {DType::C64, "C64"},
                                                       {DType::F8E4M3FN, "F8_E4M3"},
                                                       {DType::F8E5M2, "F8_E5M2"},
                                                       {DType::F8E4M3FNUZ, "F8_E4M3FNUZ"},
                                                       {DType::F8E5M2FNUZ, "F8_E5M2FNUZ"},
                                                       {DType::F8E8M0FNU, "F8_E8M0"}});

SafetensorsEntry readEntry(const Json& json, std::span<const std::byte> data) {
  SafetensorsEntry entry{std::string(json.key()), json["dtype"].toString()};
  for (const auto& [type, spelling] : kTypeNames) {
    if (spelling == entry.typeName) entry.dtype = type;
  }
  const std::vector<Json> shape = json["shape"].items();
  limits::check(shape.size(), limits::kRank, "the shape", "dimensions");
  int64_t needed = entry.dtype ? byteSize(*entry.dtype) : 0;
  for (const Json& size : shape) {
    if (entry.sizes.emplace_back(size.toInt()) < 0) fail("a size is negative");
    if (__builtin_mul_overflow(needed, size.toInt(), &needed)) fail("the size overflows 64 bits");
  }
  const std::vector<Json> offsets = json["data_offsets"].items();
  if (offsets.size() != 2 || offsets[0].toInt() < 0 || offsets[1].toInt() < offsets[0].toInt()) {
    fail("data_offsets must be a start and an end");
  }
  const int64_t stored = offsets[1].toInt() - offsets[0].toInt();
  if (entry.dtype && stored != needed) {
    fail("{}[{}] takes {} bytes, but {} are stored", shortName(*entry.dtype), fmt::join(entry.sizes, ", "),
         needed, stored);
  }
  entry.bytes =
      limits::partOf(data, static_cast<uint64_t>(offsets[0].toInt()), static_cast<uint64_t>(stored));
  return entry;
}

}  // namespace

std::vector<SafetensorsEntry> readSafetensorsIndex(std::span<const std::byte> file) {
  uint64_t indexBytes = 0;
  std::memcpy(&indexBytes, limits::partOf(file, 0, sizeof(indexBytes)).data(), sizeof(indexBytes));
  limits::check(indexBytes, limits::kSafetensorsHeaderBytes, "the safetensors header", "bytes");
  const std::span text = limits::partOf(file, sizeof(indexBytes), indexBytes);
  const Json index = Json::parse({reinterpret_cast<const char*>(text.data()), text.size()});
  const std::span data = file.subspan(sizeof(indexBytes) + indexBytes);
  std::vector<SafetensorsEntry> entries;
  uint64_t total = 0;
  for (const Json& entry : index.members()) {
    if (entry.key() == "__metadata__") continue;
    entries.push_back(
        withContext(fmt::format("tensor {}", entry.key()), [&] { return readEntry(entry, data); }));
    // An unaligned tensor is copied, so entries that overlap could take any amount of memory.
    total += entries.back().bytes.size();
    if (total > data.size()) fail("the tensors overlap: together they are larger than the file's data");
  }
  return entries;
}

std::string_view safetensorsName(DType dtype) {
  for (const auto& [type, spelling] : kTypeNames) {
    if (type == dtype) return spelling;
  }
  fail("safetensors cannot hold the dtype {}", torchName(dtype));
}

}  // namespace ingot
