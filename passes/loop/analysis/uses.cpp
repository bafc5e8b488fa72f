#include "passes/loop/analysis/uses.h"

namespace ingot::loop {

Uses::Uses(Program& program)
    : program_(program), readers_(program.buffers.size()), writers_(program.buffers.size()) {
  for (size_t position = 0; position < program.nests.size(); ++position) record(position, true);
}

bool Uses::isInternal(BufferId buffer) const {
  const Buffer& described = program_.buffers[buffer];
  return described.role == Buffer::Role::Temporary && !described.finalValueOf && !described.isAssertion;
}

void Uses::replace(size_t position, Nest nest) {
  record(position, false);
  program_.nests[position] = std::move(nest);
  record(position, true);
}

void Uses::finish() {
  for (size_t position = program_.nests.size(); position-- > 0;) {
    Nest nest = program_.nests[position];
    if (nest.is<HostCall>()) continue;
    const auto unread = [&](const Store& store) {
      return isInternal(store.target->buffer) && readers(store.target->buffer).empty();
    };
    if (std::erase_if(nest.stores, unread) > 0)
      replace(position, nest.stores.empty() ? Nest() : std::move(nest));
  }
  std::erase_if(program_.nests, [](const Nest& nest) { return nest.stores.empty(); });
}

void Uses::record(size_t position, bool present) {
  const auto update = [&](std::set<size_t>& positions) {
    if (present) {
      positions.insert(position);
    } else {
      positions.erase(position);
    }
  };
  const Nest& nest = program_.nests[position];
  for (const Expr& load : nest.reads()) update(readers_[load->buffer]);
  for (const Store& store : nest.stores) update(writers_[store.target->buffer]);
}

}  // namespace ingot::loop
