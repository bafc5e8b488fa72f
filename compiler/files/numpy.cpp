#include "compiler/files/numpy.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "compiler/files/limits.h"
#include "compiler/files/strided_copy.h"
#include "compiler/files/zip_archive.h"
#include "ir/formats/text/python_syntax.h"
#include "ir/support/error_context.h"

namespace ingot {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kExtension = ".npy";

constexpr auto kTypeCodes = std::to_array<std::pair<DType, std::string_view>>({{DType::Bool, "b1"},
                                                                               {DType::U8, "u1"},
                                                                               {DType::I8, "i1"},
                                                                               {DType::I16, "i2"},
                                                                               {DType::I32, "i4"},
                                                                               {DType::I64, "i8"},
                                                                               {DType::F16, "f2"},
                                                                               {DType::F32, "f4"},
                                                                               {DType::F64, "f8"},
                                                                               {DType::U16, "u2"},
                                                                               {DType::U32, "u4"},
                                                                               {DType::U64, "u8"},
                                                                               {DType::C64, "c8"},
                                                                               {DType::C128, "c16"}});

struct Header {
  std::string description;
  bool isFortranOrder = false;
  std::optional<Shape> sizes;
};

Header parseHeader(std::string_view text) {
  Header header;
  python::Reader reader(text);
  reader.expect("{");
  reader.bracketed("}", [&] {
    const std::string key = reader.expression().toString();
    reader.expect(":");
    const python::Expr value = reader.expression();
    if (key == "descr") {
      if (value.kind != python::Expr::Kind::String) fail("structured arrays are not tensors");
      header.description = value.text;
    } else if (key == "fortran_order") {
      header.isFortranOrder = value.isName("True");
    } else if (key == "shape" && value.kind == python::Expr::Kind::Sequence) {
      limits::check(value.operands.size(), limits::kRank, "the array", "dimensions");
      header.sizes.emplace();
      for (const python::Expr& size : value.operands) {
        if (size.toInt() < 0) fail("a size is negative");
        header.sizes->emplace_back(size.toInt());
      }
    }
  });
  return header;
}

DType typeDescribed(std::string_view description) {
  for (const auto& [type, code] : kTypeCodes) {
    if (!description.empty() && description.substr(1) == code) return type;
  }
  if (description == "|O") fail("the array holds pickled Python objects, which Ingot never executes");
  fail("the NumPy dtype '{}' is not a tensor's", description);
}

std::string_view codeOf(DType dtype) {
  for (const auto& [type, code] : kTypeCodes) {
    if (type == dtype) return code;
  }
  fail("NumPy has no dtype {}; write a .safetensors file instead", torchName(dtype));
}

std::shared_ptr<Storage> withBytesSwapped(std::span<const std::byte> bytes, DType dtype) {
  const auto width = static_cast<size_t>(byteSize(partType(dtype)));
  std::shared_ptr<Storage> storage = Storage::allocate(static_cast<int64_t>(bytes.size()));
  for (size_t i = 0; i < bytes.size(); i += width) {
    std::ranges::reverse_copy(bytes.subspan(i, width), storage->bytes.subspan(i).begin());
  }
  return storage;
}

}  // namespace

Tensor readNpy(const InputFile& file) {
  if (!file.text().starts_with(kMagic)) fail("this is not a .npy array");
  const auto version = std::to_integer<int>(file.slice(kMagic.size(), 2).bytes()[0]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  const size_t lengthStart = kMagic.size() + 2;
  const size_t lengthBytes = version == 1 ? 2 : 4;
  uint32_t headerBytes = 0;
  std::memcpy(&headerBytes, file.slice(lengthStart, lengthBytes).bytes().data(), lengthBytes);
  limits::check(headerBytes, limits::kNpyHeaderBytes, "the .npy header", "bytes");
  const std::string_view headerText = file.slice(lengthStart + lengthBytes, headerBytes).text();
  const Header header = withContext("the .npy header", [&] { return parseHeader(headerText); });
  if (!header.sizes) fail("the .npy header gives no shape");

  TensorMeta meta = TensorMeta::contiguous(typeDescribed(header.description), *header.sizes);
  if (header.isFortranOrder) {
    meta.strides = contiguousStrides(Shape(meta.sizes.rbegin(), meta.sizes.rend()));
    std::ranges::reverse(meta.strides);
  }
  const int64_t width = byteSize(meta.dtype);
  const InputFile data = file.slice(lengthStart + lengthBytes + headerBytes,
                                    static_cast<uint64_t>((meta.numel() * width).value()));
  const bool isBigEndian = header.description.starts_with('>');
  return toRowMajor(Tensor::fromStorage(
      meta, isBigEndian ? withBytesSwapped(data.bytes(), meta.dtype) : data.toStorage(width)));
}

NamedTensors readNpz(const InputFile& file) {
  const ZipArchive archive(file);
  NamedTensors tensors;
  for (const std::string& name : archive.names()) {
    const InputFile entry = archive.read(name);
    tensors.push_back(
        {name.substr(0, name.rfind(kExtension)), withContext(name, [&] { return readNpy(entry); })});
  }
  return tensors;
}

std::string encodeNpy(const Tensor& tensor) {
  std::string shape;
  for (const Sym& size : tensor.sizes()) shape += size.str() + ", ";
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", codeOf(tensor.dtype()), shape);
  // The data start on a multiple of 64 bytes, after a line break.
  const size_t prefixBytes = kMagic.size() + 4;
  header.resize((prefixBytes + header.size() + 64) / 64 * 64 - prefixBytes, ' ');
  header.back() = '\n';

  std::string encoded(kMagic);
  encoded += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  encoded += header;
  const Tensor rowMajor = toRowMajor(tensor);
  return encoded.append(reinterpret_cast<const char*>(rowMajor.bytes().data()), rowMajor.bytes().size());
}

void writeNpz(OutputFile& file, const NamedTensors& tensors) {
  std::vector<ZipEntry> entries;
  for (const auto& [name, tensor] : tensors)
    entries.push_back({name + std::string(kExtension), encodeNpy(tensor)});
  writeZip(file, entries);
}

}  // namespace ingot
