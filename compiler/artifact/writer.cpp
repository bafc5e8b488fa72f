#include "compiler/artifact/writer.h"

#include "compiler/artifact/tabulate.h"
#include "ir/support/error.h"

namespace ingot::artifact {
namespace {

/// It refers to the contents' code and weights.
Layout layoutOf(const Contents& contents) {
  std::vector<Layout::Bytes> images;
  for (const CodeVariant& variant : contents.variants) images.emplace_back(variant.image);
  std::vector<Layout::Bytes> tensors;
  for (const std::vector<Data>* table : {&contents.weights, &contents.states}) {
    for (const Data& data : *table)
      tensors.push_back(data.tensor.hasData() ? Layout::Bytes(data.tensor.bytes()) : Layout::Bytes());
  }
  return {tabulate(contents), images, tensors};
}

}  // namespace

void write(const Contents& contents, const ByteSink& sink) { layoutOf(contents).write(sink); }

std::vector<std::byte> serialize(const Contents& contents) {
  const Layout layout = layoutOf(contents);
  std::vector<std::byte> bytes(layout.size());
  layout.read(0, bytes);
  return bytes;
}

std::shared_ptr<rt::Memory> toMemory(const Contents& contents) { return layoutOf(contents).toMemory(); }

runtime::Program load(const Contents& contents) {
  const std::shared_ptr<rt::Memory> memory = toMemory(contents);
  return runtime::Program::fromMemory(memory->bytes(), memory, INGOT_LOAD_TRUST_WEIGHTS);
}

static_assert(static_cast<int>(DType::Bool) == INGOT_BOOL && static_cast<int>(DType::C128) == INGOT_C128);

ingot_dtype toRuntime(DType dtype) {
  if (!isSupported(dtype)) fail("a compiled program cannot take or hold {} tensors", torchName(dtype));
  return static_cast<ingot_dtype>(dtype);
}

DType fromRuntime(ingot_dtype dtype) { return static_cast<DType>(dtype); }

}  // namespace ingot::artifact
