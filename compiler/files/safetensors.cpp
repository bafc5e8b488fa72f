#include "compiler/files/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "compiler/files/limits.h"
#include "compiler/files/strided_copy.h"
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

DType typeNamed(std::string_view name) {
  for (const auto& [type, spelling] : kTypeNames) {
    if (spelling == name) return type;
  }
  fail("the dtype {} is not supported", name);
}

std::string_view nameOf(DType dtype) {
  for (const auto& [type, spelling] : kTypeNames) {
    if (type == dtype) return spelling;
  }
  fail("safetensors cannot hold the dtype {}", torchName(dtype));
}

Tensor readEntry(const Json& entry, const InputFile& data) {
  const DType dtype = typeNamed(entry["dtype"].toString());
  Shape sizes;
  const std::vector<Json> shape = entry["shape"].items();
  limits::check(shape.size(), limits::kRank, "the shape", "dimensions");
  for (const Json& size : shape) {
    if (size.toInt() < 0) fail("a size is negative");
    sizes.emplace_back(size.toInt());
  }
  const std::vector<Json> offsets = entry["data_offsets"].items();
  if (offsets.size() != 2 || offsets[0].toInt() < 0 || offsets[1].toInt() < offsets[0].toInt()) {
    fail("data_offsets must be a start and an end");
  }
  const int64_t stored = offsets[1].toInt() - offsets[0].toInt();
  const int64_t needed = (product(sizes) * byteSize(dtype)).value();
  if (stored != needed)
    fail("{}{} takes {} bytes, but {} are stored", shortName(dtype), toString(sizes), needed, stored);
  const InputFile bytes =
      data.slice(static_cast<uint64_t>(offsets[0].toInt()), static_cast<uint64_t>(stored));
  return Tensor::fromStorage(TensorMeta::contiguous(dtype, sizes), bytes.toStorage(byteSize(dtype)));
}

}  // namespace

NamedTensors readSafetensors(const InputFile& file) {
  uint64_t indexBytes = 0;
  std::memcpy(&indexBytes, file.slice(0, sizeof(indexBytes)).bytes().data(), sizeof(indexBytes));
  limits::check(indexBytes, limits::kSafetensorsHeaderBytes, "the safetensors header", "bytes");
  const Json index = Json::parse(file.slice(sizeof(indexBytes), indexBytes).text());
  const uint64_t dataStart = sizeof(indexBytes) + indexBytes;
  const InputFile data = file.slice(dataStart, file.size() - dataStart);
  NamedTensors tensors;
  uint64_t total = 0;
  for (const Json& entry : index.members()) {
    if (entry.key() == "__metadata__") continue;
    Tensor tensor =
        withContext(fmt::format("tensor {}", entry.key()), [&] { return readEntry(entry, data); });
    // An unaligned tensor is copied, so entries that overlap could take any amount of memory.
    total += tensor.bytes().size();
    if (total > data.size()) fail("the tensors overlap: together they are larger than the file's data");
    tensors.push_back({std::string(entry.key()), std::move(tensor)});
  }
  return tensors;
}

void writeSafetensors(OutputFile& file, const NamedTensors& tensors) {
  // The format allows no gaps, so wider elements go first to keep every tensor aligned.
  NamedTensors ordered = tensors;
  std::ranges::sort(ordered, {}, [](const NamedTensor& item) {
    return std::pair(-byteSize(item.tensor.dtype()), std::string_view(item.name));
  });
  JsonMembers entries;
  int64_t offset = 0;
  for (const auto& [name, tensor] : ordered) {
    const int64_t end = offset + tensor.numel().value() * byteSize(tensor.dtype());
    entries.emplace_back(name, jsonObject({{"dtype", jsonString(nameOf(tensor.dtype()))},
                                           {"shape", toString(tensor.sizes())},
                                           {"data_offsets", fmt::format("[{}, {}]", offset, end)}}));
    offset = end;
  }
  std::string index = jsonObject(entries);
  index.resize((index.size() + 7) / 8 * 8, ' ');
  const uint64_t indexBytes = index.size();
  file.write(std::as_bytes(std::span(&indexBytes, 1)));
  file.write(index);
  for (const NamedTensor& item : ordered) file.write(toRowMajor(item.tensor).bytes());
}

}  // namespace ingot
