#include "ir/formats/digest.h"

#include <algorithm>
#include <map>
#include <vector>

#include "ir/dispatch/subclass_handler.h"
#include "ir/formats/json/graph_json.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/support/error.h"
#include "ir/support/hasher.h"

// NOLINTBEGIN(misc-no-recursion): the depth is a tensor's rank, or the nesting of subclasses or subgraphs.
namespace ingot {
namespace {

/// Hashes elements in row-major order, whatever their strides.
class ElementWalk {
 public:
  ElementWalk(Hasher& hasher, const Tensor& tensor)
      : hasher_(hasher), meta_(tensor.meta()), width_(byteSize(tensor.dtype())) {}

  void run(const std::byte* first) {
    walk(first, 0);
    flush();
  }

 private:
  static constexpr size_t kBatchBytes = size_t{1} << 16U;

  void walk(const std::byte* at, size_t dim) {
    if (dim == meta_.sizes.size()) {
      batch_.insert(batch_.end(), at, at + width_);
      if (batch_.size() >= kBatchBytes) flush();
      return;
    }
    const int64_t step = meta_.strides[dim].value() * width_;
    for (int64_t i = 0, size = meta_.sizes[dim].value(); i < size; ++i) walk(at + (i * step), dim + 1);
  }

  void flush() {
    // Any byte but zero is true.
    if (meta_.dtype == DType::Bool) {
      for (std::byte& value : batch_) value = std::min(value, std::byte{1});
    }
    hasher_.addBytes(batch_);
    batch_.clear();
  }

  Hasher& hasher_;
  const TensorMeta& meta_;
  int64_t width_;
  std::vector<std::byte> batch_;
};

void addElements(Hasher& hasher, const Tensor& tensor) {
  if (tensor.numel() == 0) return;
  if (tensor.meta().isContiguous() && tensor.dtype() != DType::Bool) {
    hasher.addBytes(tensor.bytes());
  } else {
    ElementWalk(hasher, tensor).run(tensor.rawData());
  }
}

void addContents(Hasher& hasher, const SubclassTensor& instance) {
  for (size_t i = 0; i < instance.inner.size(); ++i) {
    hasher.addField(instance.subclass.definition().innerNames[i]);
    hasher.addField(digest(instance.inner[i]));
  }
  std::map<std::string, std::string> sorted;
  for (const Keyword& attribute : instance.attributes)
    sorted.emplace(attribute.name, printArg(attribute.value));
  for (const auto& [name, value] : sorted) {
    hasher.addField(name);
    hasher.addField(value);
  }
}

/// An expanded or unfolded tensor can have far more elements than memory. Its strides are in the graph.
Tensor withoutRepeats(const Tensor& tensor) {
  if (!tensor.hasData() || tensor.numel() == 0) return tensor;
  Sym span = 1;
  for (int64_t dim = 0; dim < tensor.rank(); ++dim) {
    if (tensor.strides()[dim].value() < 0) return tensor;
    span += (tensor.size(dim) - 1) * tensor.strides()[dim];
  }
  if (span.value() >= tensor.numel().value()) return tensor;
  TensorMeta flat = TensorMeta::contiguous(tensor.dtype(), {span}, tensor.device());
  flat.offset = tensor.meta().offset;
  return Tensor::fromStorage(std::move(flat), tensor.storage());
}

void addAttributes(Hasher& hasher, const Graph& graph) {
  for (const auto& [name, attribute] : graph.attributes) {
    const bool missing = attribute.tensor.keys().highest() == DispatchKey::Meta;
    hasher.addField(missing ? "" : digest(withoutRepeats(attribute.tensor)));
  }
  for (const auto& [name, subgraph] : graph.subgraphs) addAttributes(hasher, *subgraph);
}

}  // namespace

// ingot/_digest.py hashes the same fields.
std::string digest(const Tensor& tensor) {
  if (!tensor.defined()) fail("an undefined tensor has no digest");
  if (!tensor.hasData() && !tensor.isSubclass())
    fail("{} has no data, so it has no digest", tensor.meta().str());
  Hasher hasher;
  hasher.addField("tensor");
  hasher.addField(tensor.meta().subclass);
  hasher.addField(torchName(tensor.dtype()));
  hasher.addField(toString(tensor.sizes()));
  if (tensor.isSubclass()) {
    addContents(hasher, SubclassTensor::of(tensor));
  } else {
    addElements(hasher, tensor);
  }
  return hasher.finish();
}

std::string digest(const Graph& graph) {
  Hasher hasher;
  hasher.addField("graph");
  // Whatever is added to graphs must survive saving, and so is covered here without more ado.
  hasher.addField(printJson(graph));
  addAttributes(hasher, graph);
  return hasher.finish();
}

}  // namespace ingot
// NOLINTEND(misc-no-recursion)
