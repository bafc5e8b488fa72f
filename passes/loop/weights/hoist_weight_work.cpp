#include <algorithm>

#include "passes/loop/analysis/invert_access.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

bool hasFixedSizes(const Nest& nest) {
  bool isFixed = countOf(nest.axes).isConstant() && countOf(nest.serialAxes).isConstant();
  const auto visit = [&](const Sym& leaf) { isFixed = isFixed && leaf.asAtom()->kind != Atom::Kind::Symbol; };
  forEachNode(nest.expressions(), [&](const Expr& node) {
    forEachLeaf(node->integer, visit);
    for (const Sym& index : node->indices) forEachLeaf(index, visit);
  });
  return isFixed;
}

bool usesOnly(const Nest& nest, const std::vector<bool>& buffers) {
  return std::ranges::all_of(loadsOf(nest.expressions()),
                             [&](const Expr& access) { return buffers[access->buffer]; });
}

/// The buffers that hold the same values in every call.
std::vector<bool> findUnchanging(const Program& program) {
  std::vector<bool> unchanging;
  for (const Buffer& buffer : program.buffers) {
    unchanging.push_back(buffer.role == Buffer::Role::Weight ||
                         (buffer.role == Buffer::Role::Temporary && !buffer.finalValueOf &&
                          !buffer.isAssertion && product(buffer.sizes).isConstant()));
  }
  // Repeated, because a buffer that is updated in place changes after some of its readers.
  for (bool changed = true; std::exchange(changed, false);) {
    for (const Nest& nest : program.nests) {
      if (!nest.is<HostCall>() && usesOnly(nest, unchanging) && hasFixedSizes(nest)) continue;
      for (const Store& store : nest.stores) {
        changed = changed || unchanging[store.target->buffer];
        unchanging[store.target->buffer] = false;
      }
    }
  }
  return unchanging;
}

std::vector<bool> findRead(const Program& program) {
  std::vector<bool> read(program.buffers.size());
  for (const Nest& nest : program.nests) {
    for (const Expr& load : nest.reads()) read[load->buffer] = true;
  }
  return read;
}

/// No nests, and the same buffers, all but the weights as temporaries.
Program withWeightsAlone(const Program& program) {
  Program result{.buffers = program.buffers, .faults = program.faults};
  for (Buffer& buffer : result.buffers) {
    if (buffer.role != Buffer::Role::Weight) buffer.role = Buffer::Role::Temporary;
    buffer.finalValueOf.reset();
  }
  return result;
}

/// Copies an external weight, which arrives row-major, into the layout that its readers chose.
Nest takeWeight(Program& preparation, BufferId id) {
  Buffer given = preparation.buffers[id];
  given.role = Buffer::Role::Input;
  given.strides = contiguousStrides(given.sizes);
  const Shape axes = makeAxes("i", given.sizes);
  const BufferId input = preparation.add(given);
  return {.axes = axes,
          .stores = {{preparation.load(id, axes), preparation.load(input, axes)}},
          .from = {given.name}};
}

/// Where a hoisted nest puts the weight's element `indices`, if one copies all of it to a buffer that lasts.
std::optional<Expr> findCopy(const Program& program, std::span<const Nest> hoisted, BufferId weight,
                             const Shape& indices) {
  for (const Nest& nest : hoisted) {
    for (const auto& [target, stored, marks] : nest.stores) {
      const Expr value = withoutWidening(stored);
      const auto writesIt = [buffer = target->buffer](const Nest& other) {
        return std::ranges::any_of(other.stores,
                                   [&](const Store& each) { return each.target->buffer == buffer; });
      };
      if (!nest.is<Pointwise>() || !value.isDirectLoad() || value->buffer != weight ||
          !target.isDirectLoad() || program.buffers[target->buffer].role != Buffer::Role::Weight ||
          std::ranges::count_if(hoisted, writesIt) != 1)
        continue;
      Shape axes = nest.axes;
      const auto isUnit = [](const Sym& axis) { return axis.extent() == 1; };
      std::erase_if(axes, isUnit);
      auto point = invertAccess(value, axes, program.buffers[weight], indices);
      if (!point) continue;
      std::ranges::copy_if(nest.axes, std::back_inserter(axes), isUnit);
      point->resize(axes.size(), 0);
      return Expr::cast(substitute(target, axes, *point), value->dtype);
    }
  }
  return std::nullopt;
}

/// Lets some weights be replaced later without the others. One that cannot be read back from what is made of
/// it is kept as it came.
std::shared_ptr<Program> makeRecovery(Program& program, std::span<const Nest> hoisted,
                                      std::span<const BufferId> weights) {
  std::vector<Nest> nests;
  for (const BufferId id : weights) {
    Buffer& buffer = program.buffers[id];
    const Shape axes = makeAxes("i", buffer.sizes);
    const auto copy =
        buffer.role == Buffer::Role::Weight ? std::nullopt : findCopy(program, hoisted, id, axes);
    if (!copy) buffer.role = Buffer::Role::Weight;
    const auto output = static_cast<BufferId>(program.buffers.size() + nests.size());
    nests.push_back(
        {.axes = axes,
         .stores = {{Expr::load(output, buffer.dtype, axes), copy.value_or(program.load(id, axes))}},
         .from = {buffer.name}});
  }
  auto recovery = std::make_shared<Program>(withWeightsAlone(program));
  recovery->nests = std::move(nests);
  for (const BufferId id : weights) {
    Buffer given = program.buffers[id];
    given.role = Buffer::Role::Output;
    given.strides = contiguousStrides(given.sizes);
    recovery->add(std::move(given));
  }
  return recovery;
}

}  // namespace

void hoistWeightWork(Program& program) {
  const auto isExternal = [](const Buffer& buffer) { return !buffer.externalNames.empty(); };
  if (std::ranges::none_of(program.buffers, isExternal)) return;
  const std::vector<bool> unchanging = findUnchanging(program);
  const std::vector<bool> readAtAll = findRead(program);
  std::vector<Nest> hoisted;
  for (Nest& nest : std::exchange(program.nests, {})) {
    const bool moves = !nest.stores.empty() && unchanging[nest.stores.front().target->buffer];
    (moves ? hoisted : program.nests).push_back(std::move(nest));
  }
  const std::vector<bool> readInCalls = findRead(program);
  for (size_t id = 0; id < program.buffers.size(); ++id) {
    Buffer& buffer = program.buffers[id];
    if (unchanging[id] && !buffer.data.defined())
      buffer.role = readInCalls[id] ? Buffer::Role::Weight : Buffer::Role::Temporary;
  }

  std::vector<BufferId> taken;
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    if (isExternal(program.buffers[id]) && readAtAll[id] && product(program.buffers[id].sizes) != 0)
      taken.push_back(id);
  }
  program.recovery = makeRecovery(program, hoisted, taken);
  auto preparation = std::make_shared<Program>(withWeightsAlone(program));
  // Each copy goes just before its first reader, so that few are held at once.
  std::vector<Nest> copies;
  for (const BufferId id : taken) copies.push_back(takeWeight(*preparation, id));
  for (Nest& nest : hoisted) {
    for (const Expr& load : nest.reads()) {
      const auto copy = std::ranges::find(copies, load->buffer,
                                          [](const Nest& each) { return each.stores[0].target->buffer; });
      if (copy == copies.end()) continue;
      preparation->nests.push_back(std::move(*copy));
      copies.erase(copy);
    }
    preparation->nests.push_back(std::move(nest));
  }
  preparation->nests.insert(preparation->nests.end(), copies.begin(), copies.end());
  program.preparation = std::move(preparation);
}

}  // namespace ingot::loop
