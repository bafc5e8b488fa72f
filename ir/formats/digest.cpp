#include "ir/formats/digest.h"

#include <map>

#include "ir/dispatch/subclass_handler.h"
#include "ir/formats/json/graph_json.h"
#include "ir/formats/text/call_syntax.h"
#include "ir/support/element_digest.h"
#include "ir/support/error.h"
#include "ir/support/hasher.h"

// NOLINTBEGIN(misc-no-recursion): the depth is the nesting of subclasses or subgraphs.
namespace ingot {
namespace {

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

/// A weight without data may still hold the bytes that it was stored as, such as a pickle.
std::string digestOfStoredBytes(const Storage& storage) {
  if (storage.bytes.empty()) return "";
  Hasher hasher;
  hasher.addBytes(storage.bytes);
  return hasher.finish();
}

void addAttributes(Hasher& hasher, const Graph& graph) {
  for (const auto& [name, attribute] : graph.attributes) {
    const bool missing = attribute.tensor.keys().highest() == DispatchKey::Meta;
    hasher.addField(missing ? digestOfStoredBytes(*attribute.tensor.storage())
                            : digest(withoutRepeats(attribute.tensor)));
  }
  for (const auto& [name, subgraph] : graph.subgraphs) addAttributes(hasher, *subgraph);
}

}  // namespace

std::string digest(const Tensor& tensor) {
  if (!tensor.defined()) fail("an undefined tensor has no digest");
  if (!tensor.isSubclass()) {
    if (!tensor.hasData()) fail("{} has no data, so it has no digest", tensor.meta().str());
    StridedElements elements{tensor.rawData(), byteSize(tensor.dtype())};
    for (const Sym& size : tensor.sizes()) elements.sizes.push_back(size.value());
    for (const Sym& stride : tensor.strides()) elements.steps.push_back(stride.value() * elements.width);
    return digestElements(tensor.meta().subclass, torchName(tensor.dtype()), elements);
  }
  Hasher hasher;
  hasher.addField("tensor");
  hasher.addField(tensor.meta().subclass);
  hasher.addField(torchName(tensor.dtype()));
  hasher.addField(toString(tensor.sizes()));
  addContents(hasher, SubclassTensor::of(tensor));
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
