#include <algorithm>

#include "passes/loop/passes.h"
#include "passes/loop/uses.h"

namespace ingot::loop {
namespace {

class Reinplacer {
 public:
  explicit Reinplacer(Program& program) : program_(program), uses_(program) {}

  void run() {
    for (size_t position = 0; position < program_.nests.size(); ++position) reuseCopiedBuffer(position);
    std::vector<BufferId> copiedBack;
    for (BufferId id = 0; id < std::ssize(program_.buffers); ++id) {
      const auto original = program_.buffers[id].finalValueOf;
      if (!original) continue;
      if (canOverwrite(*original, id)) {
        merge(id, *original);
      } else {
        copiedBack.push_back(id);
      }
    }
    uses_.finish();
    for (const BufferId id : copiedBack) copyBack(id);
  }

 private:
  /// An update starts from a copy of its source, which it can do without if nothing reads the source later.
  void reuseCopiedBuffer(size_t position) {
    const Nest& nest = program_.nests[position];
    if (nest.form != Nest::Form::Pointwise || nest.stores.size() != 1) return;
    const auto [target, value] = nest.stores[0];
    if (!value.isDirectLoad() || value->indices != target->indices || !uses_.isInternal(value->buffer))
      return;
    Buffer& source = program_.buffers[value->buffer];
    Buffer& copy = program_.buffers[target->buffer];
    const bool whole = source.sizes == copy.sizes && product(extentsOf(nest.axes)) == product(copy.sizes);
    if (!whole || copy.role != Buffer::Role::Temporary || copy.strides ||
        *uses_.writers(target->buffer).begin() != position ||
        *uses_.readers(value->buffer).rbegin() != position) {
      return;
    }
    source.finalValueOf = std::exchange(copy.finalValueOf, std::nullopt);
    merge(target->buffer, value->buffer);
  }

  /// Whether `original` is last read no later than where `update` is first written, element by element.
  bool canOverwrite(BufferId original, BufferId update) const {
    if (uses_.writers(update).empty() || uses_.readers(original).empty()) return true;
    const size_t first = *uses_.writers(update).begin();
    const size_t lastRead = *uses_.readers(original).rbegin();
    if (lastRead != first) return lastRead < first;
    const Nest& nest = program_.nests[first];
    const auto readsOriginal = [&](const Expr& load) { return load->buffer == original; };
    if (!nest.serialAxes.empty() && std::ranges::any_of(loadsOf(nest.operands), readsOriginal)) return false;
    if (nest.form == Nest::Form::Update || nest.form == Nest::Form::Sort || nest.form == Nest::Form::HostCall)
      return false;
    return std::ranges::all_of(nest.stores, [&](const Store& store) {
      return store.target->buffer != update || std::ranges::all_of(nest.reads(), [&](const Expr& load) {
               return !readsOriginal(load) || (load.isDirectLoad() && load->indices == store.target->indices);
             });
    });
  }

  void merge(BufferId from, BufferId into) {
    std::set<size_t> positions = uses_.readers(from);
    positions.insert(uses_.writers(from).begin(), uses_.writers(from).end());
    for (const size_t position : positions) {
      Nest nest = program_.nests[position];
      nest.transform([&](const Expr& node) {
        return node.isLoad() && node->buffer == from
                   ? Expr::load(into, node->dtype, node->indices, node->operands)
                   : node;
      });
      std::erase_if(nest.stores, [](const Store& store) { return store.target == store.value; });
      uses_.replace(position, nest.stores.empty() ? Nest() : std::move(nest));
    }
  }

  void copyBack(BufferId update) {
    const Buffer& buffer = program_.buffers[update];
    const Shape axes = makeAxes("i", buffer.sizes);
    const Store store{program_.load(*buffer.finalValueOf, axes), program_.load(update, axes)};
    program_.nests.push_back({.axes = axes, .stores = {store}, .label = buffer.name});
  }

  Program& program_;
  Uses uses_;
};

}  // namespace

void reinplace(Program& program) { Reinplacer(program).run(); }

}  // namespace ingot::loop
