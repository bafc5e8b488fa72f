#include <algorithm>

#include "passes/loop/analysis/checks.h"
#include "passes/loop/analysis/invert_access.h"
#include "passes/loop/analysis/uses.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// A read or a write of one element at each point of the nest at `position`.
struct Access {
  size_t position = 0;
  /// As the nest names it, even where `element` has been relocated.
  BufferId buffer = 0;
  Expr element;
};
using Accesses = std::vector<Access>;
/// Gives the element that takes the place of another.
using Relocation = std::function<Expr(const Expr& element)>;

/// These two compare places, as if both were in one buffer.
bool mayOverlap(const Expr& a, const Expr& b) {
  for (size_t dim = 0; dim < a->indices.size(); ++dim) {
    const Range first = bounds(a->indices[dim]);
    const Range second = bounds(b->indices[dim]);
    if (first.max < second.min || second.max < first.min) return false;
  }
  return true;
}

bool isSamePlace(const Expr& a, const Expr& b) {
  return a->indices == b->indices && a->operands == b->operands;
}

bool isCopy(const Nest& nest) {
  return nest.is<Pointwise>() && nest.stores.size() == 1 && nest.stores[0].value.isDirectLoad() &&
         nest.stores[0].target.isDirectLoad();
}

/// Whether each point is done with `buffer` before it stores.
bool readsBeforeStoring(const Nest& nest, BufferId buffer) {
  if (nest.is<Update, Sort>()) return false;
  const auto isInBuffer = [&](const Expr& load) { return load->buffer == buffer; };
  return nest.serialAxes.empty() || std::ranges::none_of(loadsOf(nest.operands()), isInBuffer);
}

Accesses between(Accesses accesses, size_t after, size_t before = SIZE_MAX) {
  std::erase_if(accesses,
                [&](const Access& access) { return access.position <= after || access.position >= before; });
  return accesses;
}

Accesses relocated(Accesses accesses, const Relocation& relocate) {
  for (Access& access : accesses) access.element = relocate(access.element);
  return accesses;
}

class Reinplacer {
 public:
  explicit Reinplacer(Program& program)
      : program_(program), uses_(program), fallible_(findFallible(program)) {}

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
    // Last, when a part returns to the very buffer that it came from. Backwards, so that outer parts go
    // first.
    for (size_t position = program_.nests.size(); position-- > 0;) updatePartInPlace(position);
    for (size_t position = 0; position < program_.nests.size(); ++position) assembleInOutput(position);
    uses_.finish();
    for (const BufferId id : copiedBack) copyBack(id);
  }

 private:
  /// An update starts from a copy of its source, which it can do without if no later read would tell.
  void reuseCopiedBuffer(size_t position) {
    const Nest& nest = program_.nests[position];
    if (!isCopy(nest)) return;
    const auto [target, value, marks] = nest.stores[0];
    if (value->indices != target->indices || !uses_.isInternal(value->buffer)) return;
    Buffer& source = program_.buffers[value->buffer];
    Buffer& copy = program_.buffers[target->buffer];
    if (source.sizes != copy.sizes || !hasPointForEachElement(nest, target->buffer) ||
        copy.role != Buffer::Role::Temporary || copy.strides ||
        *uses_.writers(target->buffer).begin() != position ||
        uses_.writers(value->buffer).upper_bound(position) != uses_.writers(value->buffer).end() ||
        wouldNotice(between(readsOf(value->buffer), position), between(writesOf(target->buffer), position))) {
      return;
    }
    source.finalValueOf = std::exchange(copy.finalValueOf, std::nullopt);
    source.hasDisjointParts = false;
    merge(target->buffer, value->buffer);
  }

  /// A result that is put together from parts, which no epilogue can copy, may as well be put together in
  /// place.
  void assembleInOutput(size_t position) {
    const Nest& nest = program_.nests[position];
    if (!isCopy(nest)) return;
    const auto [target, value, marks] = nest.stores[0];
    const BufferId source = value->buffer;
    if (program_.buffers[target->buffer].role != Buffer::Role::Output || value->indices != target->indices ||
        !isMovable(source) || program_.buffers[source].sizes != program_.buffers[target->buffer].sizes ||
        !hasPointForEachElement(nest, source) || uses_.writers(target->buffer).size() != 1 ||
        *uses_.writers(source).rbegin() > position)
      return;
    // Other readers keep a layout of their own choosing.
    const auto isOther = [&](size_t reader) {
      return reader != position && !uses_.writers(source).contains(reader);
    };
    if (std::ranges::any_of(uses_.readers(source), isOther)) return;
    program_.buffers[target->buffer].hasDisjointParts = program_.buffers[source].hasDisjointParts;
    merge(source, target->buffer);
  }

  bool canOverwrite(BufferId original, BufferId update) const {
    Accesses writes;
    bool isPartial = false;
    for (const size_t position : uses_.writers(update)) {
      for (const auto& [target, value, marks] : program_.nests[position].stores) {
        const bool changesNothing = value.isLoad() && value->buffer == original && isSamePlace(target, value);
        if (target->buffer == update && !changesNothing) writes.push_back({position, update, target});
        isPartial = isPartial || (target->buffer == update && changesNothing);
      }
    }
    // Copying a whole new value back costs no more than computing it did, and leaves the old one to a call
    // that fails.
    if (!isPartial && !writes.empty() && mayFailUnforeseenFrom(writes.front().position)) return false;
    return !wouldNotice(readsOf(original), writes);
  }

  bool mayFailUnforeseenFrom(size_t position) const {
    return std::any_of(fallible_.lower_bound(position), fallible_.end(), [&](size_t own) {
      return mayFailUnforeseen(program_.nests[own], own, position, uses_);
    });
  }

  /// A write through a view, such as one layer of a stacked cache, takes the part out, changes it and puts it
  /// back at `last`. It can stay where it is if nothing meanwhile looks at its old values.
  void updatePartInPlace(size_t last) {
    if (!isCopy(program_.nests[last])) return;
    const Store back = program_.nests[last].stores[0];
    const BufferId part = back.value->buffer;
    const BufferId whole = back.target->buffer;
    if (part == whole || !isMovable(part) || *uses_.writers(part).rbegin() >= last) return;
    const size_t first = *uses_.writers(part).begin();
    const Nest start = program_.nests[first];
    if (!isCopy(start) || start.stores[0].value->buffer != whole) return;
    const Store& out = start.stores[0];
    const auto pointOf = [&](const Expr& element) {
      return invertAccess(out.target, start.axes, program_.buffers[part], element->indices);
    };
    if (!pointOf(back.value) || !hasPointForEachElement(program_.nests[last], part)) return;
    const Relocation relocate = [&](const Expr& element) {
      const Expr origin = substitute(out.value, start.axes, *pointOf(element));
      return Expr::load(whole, element->dtype, origin->indices, element->operands);
    };
    if (relocate(back.value) != back.target) return;

    const auto touchesPart = [&](const Access& write) { return mayOverlap(write.element, back.target); };
    if (std::ranges::any_of(between(writesOf(whole), first, last), touchesPart) ||
        wouldNotice(between(readsOf(whole), first, last),
                    relocated(between(writesOf(part), first), relocate)) ||
        wouldNotice(relocated(readsOf(part), relocate), between(writesOf(whole), last))) {
      return;
    }
    replace(part, relocate);
  }

  bool isMovable(BufferId buffer) const {
    const auto callsHost = [&](size_t position) { return program_.nests[position].is<HostCall>(); };
    return uses_.isInternal(buffer) && !program_.buffers[buffer].strides && !uses_.writers(buffer).empty() &&
           std::ranges::none_of(uses_.readers(buffer), callsHost);
  }

  bool hasPointForEachElement(const Nest& nest, BufferId buffer) const {
    return countOf(nest.axes) == product(program_.buffers[buffer].sizes);
  }

  /// Whether a read might see one of the writes, were all of them in one buffer.
  bool wouldNotice(const Accesses& reads, const Accesses& writes) const {
    return std::ranges::any_of(reads, [&](const Access& read) {
      return std::ranges::any_of(writes, [&](const Access& write) {
        if (read.position < write.position) return false;
        const Nest& nest = program_.nests[read.position];
        // A host call reads all of a buffer, whatever its operand's indices.
        if (nest.is<HostCall>() || program_.nests[write.position].is<HostCall>()) return true;
        if (!mayOverlap(read.element, write.element)) return false;
        return read.position > write.position || !isSamePlace(read.element, write.element) ||
               !readsBeforeStoring(nest, read.buffer);
      });
    });
  }

  Accesses readsOf(BufferId buffer) const {
    Accesses reads;
    for (const size_t position : uses_.readers(buffer)) {
      for (const Expr& load : program_.nests[position].reads()) {
        if (load->buffer == buffer) reads.push_back({position, buffer, load});
      }
    }
    return reads;
  }

  Accesses writesOf(BufferId buffer) const {
    Accesses writes;
    for (const size_t position : uses_.writers(buffer)) {
      for (const Store& store : program_.nests[position].stores) {
        if (store.target->buffer == buffer) writes.push_back({position, buffer, store.target});
      }
    }
    return writes;
  }

  void merge(BufferId from, BufferId into) {
    replace(from, [&](const Expr& element) {
      return Expr::load(into, element->dtype, element->indices, element->operands);
    });
  }

  void replace(BufferId buffer, const Relocation& relocate) {
    std::set<size_t> positions = uses_.readers(buffer);
    positions.insert(uses_.writers(buffer).begin(), uses_.writers(buffer).end());
    for (const size_t position : positions) {
      Nest nest = program_.nests[position];
      nest.transform(
          [&](const Expr& node) { return node.isLoad() && node->buffer == buffer ? relocate(node) : node; });
      std::erase_if(nest.stores, [](const Store& store) { return store.target == store.value; });
      uses_.replace(position, nest.stores.empty() ? Nest() : std::move(nest));
    }
  }

  void copyBack(BufferId update) {
    const Buffer& buffer = program_.buffers[update];
    const Shape axes = makeAxes("i", buffer.sizes);
    const Store store{program_.load(*buffer.finalValueOf, axes), program_.load(update, axes)};
    program_.nests.push_back({.axes = axes, .stores = {store}, .from = {buffer.name}});
  }

  Program& program_;
  Uses uses_;
  const std::set<size_t> fallible_;
};

}  // namespace

void reinplace(Program& program) { Reinplacer(program).run(); }

}  // namespace ingot::loop
