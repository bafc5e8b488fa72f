#include "compiler/model/weights.h"

#include <algorithm>
#include <cmath>

#include "compiler/files/strided_copy.h"
#include "compiler/model/random_tensor.h"
#include "ir/graph/stored_graph.h"
#include "ir/support/error_context.h"

// Recursion is bounded by kMaxSubgraphDepth.
namespace ingot {
namespace {

/// Attributes that share a storage.
using Group = std::vector<std::string>;
using GroupAction = std::function<void(Graph& graph, const Group& group, const std::string& prefix)>;

/// The bytes from the start of the storage to the end of the last element.
int64_t reach(const TensorMeta& meta) {
  if (meta.numel() == 0) return 0;
  Sym last = meta.offset;
  for (size_t dim = 0; dim < meta.sizes.size(); ++dim) last += (meta.sizes[dim] - 1) * meta.strides[dim];
  return ((last + 1) * byteSize(meta.dtype)).value();
}

int64_t reach(const Graph& graph, const Group& group) {
  int64_t bytes = 0;
  for (const std::string& name : group)
    bytes = std::max(bytes, reach(graph.attributes.at(name).tensor.meta()));
  return bytes;
}

/// Whether a row-major copy of the tensor is the first `bytes` of its storage.
bool spans(const TensorMeta& meta, int64_t bytes) {
  return meta.offset == 0 && meta.isContiguous() && reach(meta) == bytes;
}

/// The entry that holds the raw bytes of a group that none of its members spans.
std::string rawEntryName(const std::string& prefix, const Group& group) {
  return "storage:" + prefix + group[0];
}

void forEachGroup(Graph& graph, const std::string& prefix, const GroupAction& action) {
  for (const Group& group : attributesByStorage(graph)) action(graph, group, prefix);
  for (auto& [name, subgraph] : graph.subgraphs) {
    Graph copy = subgraph->clone();
    forEachGroup(copy, prefix + name + ".", action);
    subgraph = std::make_shared<const Graph>(std::move(copy));
  }
}

void giveStorage(Graph& graph, const Group& group, const std::shared_ptr<Storage>& storage) {
  for (const std::string& name : group) {
    Attribute& attribute = graph.attributes.at(name);
    attribute.tensor =
        withContext(name, [&] { return Tensor::fromStorage(attribute.tensor.meta(), storage); });
    attribute.whyMissing.clear();
  }
}

NamedTensor entryFor(const Graph& graph, const Group& group, const std::string& prefix) {
  const int64_t bytes = reach(graph, group);
  for (const std::string& name : group) {
    const Tensor& tensor = graph.attributes.at(name).tensor;
    // The elements of an expanded or unfolded tensor can be far more than its storage.
    const bool repeats = tensor.numel().value() > bytes / byteSize(tensor.dtype());
    if ((group.size() == 1 && !repeats) || spans(tensor.meta(), bytes)) return {prefix + name, tensor};
  }
  const std::shared_ptr<Storage>& storage = graph.attributes.at(group[0]).tensor.storage();
  return {rawEntryName(prefix, group),
          Tensor::fromStorage(TensorMeta::contiguous(DType::U8, {bytes}), storage)};
}

// An entry is aligned only for its own dtype, which is not enough for raw bytes or for wider partners.
std::shared_ptr<Storage> alignedFor(const Graph& graph, const Group& group, const Tensor& entry) {
  int64_t alignment = 1;
  for (const std::string& name : group)
    alignment = std::max(alignment, byteSize(graph.attributes.at(name).tensor.dtype()));
  return InputFile({}, entry.bytes(), entry.storage()).toStorage(alignment);
}

/// Null if the file has no entry for the group.
std::shared_ptr<Storage> findStorage(const Graph& graph, const Group& group, const std::string& prefix,
                                     const std::map<std::string, Tensor>& entries) {
  if (const auto raw = entries.find(rawEntryName(prefix, group)); raw != entries.end())
    return alignedFor(graph, group, raw->second);
  for (const std::string& name : group) {
    const auto found = entries.find(prefix + name);
    if (found == entries.end()) continue;
    const Tensor& entry = found->second;
    const TensorMeta& meta = graph.attributes.at(name).tensor.meta();
    if (entry.dtype() != meta.dtype || entry.sizes() != meta.sizes) {
      fail("{} is {}{}, but the graph expects {}{}", found->first, shortName(entry.dtype()),
           toString(entry.sizes()), shortName(meta.dtype), toString(meta.sizes));
    }
    if (spans(meta, reach(graph, group))) return alignedFor(graph, group, entry);
    if (group.size() > 1) continue;
    const Tensor strided = Tensor::allocate(meta);
    copyElements(entry, strided);
    return strided.storage();
  }
  return nullptr;
}

}  // namespace

NamedTensors collectWeights(const Graph& graph) {
  NamedTensors entries;
  Graph copy = graph.clone();
  forEachGroup(copy, {}, [&](Graph& owner, const Group& group, const std::string& prefix) {
    if (owner.attributes.at(group[0]).tensor.hasData()) entries.push_back(entryFor(owner, group, prefix));
  });
  return entries;
}

void attachWeights(Graph& graph, const NamedTensors& entries, const std::string& whyMissing) {
  std::map<std::string, Tensor> byName;
  for (const auto& [name, tensor] : entries) byName[name] = tensor;
  forEachGroup(graph, {}, [&](Graph& owner, const Group& group, const std::string& prefix) {
    for (const std::string& name : group) owner.attributes.at(name).whyMissing = whyMissing;
    if (const std::shared_ptr<Storage> storage = findStorage(owner, group, prefix, byName))
      giveStorage(owner, group, storage);
  });
}

void inventMissingWeights(Graph& graph) {
  std::mt19937_64 generator;  // Every run must get the same weights.
  forEachGroup(graph, {}, [&](Graph& owner, const Group& group, const std::string& /*prefix*/) {
    const Tensor first = owner.attributes.at(group[0]).tensor;
    if (first.hasData()) return;
    const std::shared_ptr<Storage> storage = Storage::allocate(reach(owner, group));
    // Matrices are scaled so that activations keep their size. Vectors may be variances, so they are
    // positive.
    if (first.rank() < 2) {
      fillRandomly(*storage, first.dtype(), 0.1, 1, generator);
    } else {
      const int64_t fanIn = product(std::span(first.sizes()).subspan(1)).value();
      const double limit = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(fanIn, 1)));
      fillRandomly(*storage, first.dtype(), -limit, limit, generator);
    }
    giveStorage(owner, group, storage);
  });
}

}  // namespace ingot
