#include <algorithm>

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

  auto preparation = std::make_shared<Program>(Program{.buffers = program.buffers, .faults = program.faults});
  for (Buffer& buffer : preparation->buffers) {
    if (buffer.role != Buffer::Role::Weight) buffer.role = Buffer::Role::Temporary;
    buffer.finalValueOf.reset();
  }
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
    if (isExternal(program.buffers[id]) && readAtAll[id] && product(program.buffers[id].sizes) != 0)
      preparation->nests.push_back(takeWeight(*preparation, id));
  }
  // Each copy goes just before its first reader, so that few are held at once.
  std::vector<Nest> copies = std::exchange(preparation->nests, {});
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
