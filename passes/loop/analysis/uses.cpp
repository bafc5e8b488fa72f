#include "passes/loop/analysis/uses.h"

namespace ingot::loop {

Uses::Uses(Program& program)
    : program_(program), readers_(program.buffers.size()), writers_(program.buffers.size()) {
  for (size_t position = 0; position < program.nests.size(); ++position) record(position, true);
}

bool Uses::isInternal(BufferId buffer) const { return program_.buffers[buffer].isInternal(); }

bool Uses::isWrittenBetween(BufferId buffer, size_t first, size_t last) const {
  const auto next = writers_[buffer].upper_bound(first);
  return next != writers_[buffer].end() && *next < last;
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

std::vector<Expr> ofBuffer(std::vector<Expr> loads, BufferId buffer) {
  std::erase_if(loads, [&](const Expr& load) { return load->buffer != buffer; });
  return loads;
}

std::vector<std::set<size_t>> findUsers(const Program& program) {
  std::vector<std::set<size_t>> users(program.buffers.size());
  for (size_t position = 0; position < program.kernels.size(); ++position) {
    for (const Nest& nest : program.kernels[position].nests) {
      for (const Expr& access : loadsOf(nest.expressions())) users[access->buffer].insert(position);
    }
  }
  return users;
}

}  // namespace ingot::loop
