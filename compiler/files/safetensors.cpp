#include "compiler/files/safetensors.h"

#include <algorithm>

#include "compiler/files/safetensors_index.h"
#include "compiler/files/strided_copy.h"
#include "ir/formats/json/json.h"
#include "ir/support/error.h"

namespace ingot {

NamedTensors readSafetensors(const InputFile& file) {
  NamedTensors tensors;
  for (const auto& [name, typeName, dtype, sizes, bytes] : readSafetensorsIndex(file.bytes())) {
    if (!dtype) fail("tensor {}: the dtype {} is not supported", name, typeName);
    const InputFile data =
        file.slice(static_cast<uint64_t>(bytes.data() - file.bytes().data()), bytes.size());
    const TensorMeta meta = TensorMeta::contiguous(*dtype, Shape(sizes.begin(), sizes.end()));
    tensors.push_back({name, Tensor::fromStorage(meta, data.toStorage(byteSize(*dtype)))});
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
    entries.emplace_back(name, jsonObject({{"dtype", jsonString(safetensorsName(tensor.dtype()))},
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
