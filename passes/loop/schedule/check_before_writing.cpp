// A kernel goes on after a failed check, with made-up values, and fusion has moved checks and stores past
// each other. So stores to inputs and states wait for the checks that they can, and the checks that can be
// made sooner are repeated in front of them.
#include <algorithm>
#include <unordered_set>

#include "passes/loop/analysis/checks.h"
#include "passes/loop/passes.h"

namespace ingot::loop {
namespace {

/// Puts each of `added` before the nest at its position.
void insertNests(Program& program, std::vector<std::vector<Nest>> added) {
  std::vector<Nest> nests = std::exchange(program.nests, {});
  for (size_t position = 0; position < added.size(); ++position) {
    std::ranges::move(added[position], std::back_inserter(program.nests));
    if (position < nests.size()) program.nests.push_back(std::move(nests[position]));
  }
}

/// The first later nest that uses a lasting buffer which the nest at `position` writes.
size_t nextUse(size_t position, const Program& program, const Uses& uses) {
  size_t next = program.nests.size();
  for (const Store& store : program.nests[position].stores) {
    if (!outlivesCall(store, program)) continue;
    for (const auto* users : {&uses.readers(store.target->buffer), &uses.writers(store.target->buffer)}) {
      if (const auto user = users->upper_bound(position); user != users->end()) next = std::min(next, *user);
    }
  }
  return next;
}

/// Has `nest` leave its lasting stores' values and indices in temporaries, and returns the nest that stores
/// them.
Nest takeLastingStores(Nest& nest, Program& program) {
  Nest later{.axes = nest.axes, .from = nest.from};
  const auto hold = [&](const Expr& value) {
    const Expr place = program.load(
        program.add({.name = nest.from.label, .dtype = value->dtype, .sizes = extentsOf(nest.axes)}),
        nest.axes);
    nest.stores.push_back({place, value});
    return place;
  };
  for (const Store& store : std::exchange(nest.stores, {})) {
    if (!outlivesCall(store, program)) {
      nest.stores.push_back(store);
      continue;
    }
    std::vector<Expr> indices;
    for (const Expr& index : store.target->operands) indices.push_back(hold(index));
    later.stores.push_back(
        {Expr::load(store.target->buffer, store.target->dtype, store.target->indices, indices),
         hold(store.value)});
  }
  return later;
}

/// Only fusion moves a store ahead of a check, and it fuses into no other forms.
bool mayHaveMoved(const Nest& nest) { return nest.is<Pointwise, Reduce, Contraction, Attention>(); }

void delayStores(Program& program) {
  const std::set<size_t> fallible = findFallible(program);
  std::vector<std::pair<size_t, size_t>> moves;
  const Uses uses(program);
  for (size_t position = 0; position < program.nests.size(); ++position) {
    if (!mayHaveMoved(program.nests[position]) || !writesLastingBuffer(program.nests[position], program))
      continue;
    const size_t limit = nextUse(position, program, uses);
    std::optional<size_t> last;
    for (auto own = fallible.lower_bound(position); own != fallible.end() && *own < limit; ++own) {
      if (mayFailUnforeseen(program.nests[*own], *own, position, uses)) last = *own;
    }
    if (last) moves.emplace_back(position, *last + 1);
  }
  std::vector<std::vector<Nest>> added(program.nests.size() + 1);
  for (const auto& [from, to] : moves) added[to].push_back(takeLastingStores(program.nests[from], program));
  insertNests(program, std::move(added));
}

/// A nest that evaluates `check` wherever `nest` does. Its one store has no target yet.
Nest checkerOf(Expr check, const Nest& nest) {
  if (check->kind == Expr::Kind::Apply)
    check = Expr::apply(ScalarOp::Div, {check->operands.back(), check->operands.back()}, check->fault);
  Nest checker{.stores = {{check, check}}, .from = nest.from};
  for (const Shape* axes : {&nest.axes, &nest.serialAxes}) {
    for (const Sym& axis : *axes) {
      if (dependsOn(check, axis)) {
        checker.axes.push_back(axis);
      } else if (bounds(axis.extent()).min < 1) {
        // An empty nest checks nothing.
        checker.axes.push_back(Sym::index(axis.asAtom()->name, min(axis.extent(), 1)));
      }
    }
  }
  checker.renameAxes();
  return checker;
}

/// Equal for checks that pass and fail together, such as those of a position in each layer's cache.
Expr identityOf(const Nest& checker) {
  std::vector<Expr> parts = transform({&checker.stores[0].value, 1}, [](const Expr& node) {
    ExprNode anonymous = *node;
    anonymous.fault = -1;
    return Expr::exactly(std::move(anonymous));
  });
  return Expr::exactly({.kind = Expr::Kind::Load, .indices = checker.axes, .operands = std::move(parts)});
}

class CheckHoister {
 public:
  explicit CheckHoister(Program& program) : program_(program), uses_(program), added_(program.nests.size()) {}

  void run() {
    std::vector<size_t> writes;
    for (size_t position = 0; position < program_.nests.size(); ++position) {
      if (writesLastingBuffer(program_.nests[position], program_)) writes.push_back(position);
    }
    std::vector<std::unordered_set<Expr, ExprHash>> made(added_.size());
    for (const size_t own : findFallible(program_)) {
      Nest& nest = program_.nests[own];
      nest.isPrechecked = !nest.is<HostCall>();
      for (const Expr& check : checksOf(nest)) {
        const auto write = std::ranges::partition_point(writes, [&](size_t position) {
          return position <= own && !canCheckBefore(check, own, position, uses_);
        });
        if (write == writes.end() || *write > own) {
          nest.isPrechecked = false;
          continue;
        }
        Nest checker = checkerOf(check, nest);
        if (made[*write].insert(identityOf(checker)).second) add(std::move(checker), *write);
      }
    }
    insertNests(program_, std::move(added_));
  }

 private:
  /// Checks over the same axes share a nest, and so a step.
  void add(Nest checker, size_t position) {
    constexpr size_t kMostInNest = 16;
    const Expr check = std::exchange(checker.stores, {}).front().value;
    const BufferId result = program_.add({.name = checker.from.label,
                                          .dtype = check->dtype,
                                          .sizes = extentsOf(checker.axes),
                                          .isAssertion = true});
    const Store store{program_.load(result, checker.axes), check};
    std::vector<Nest>& nests = added_[position];
    auto shared = std::ranges::find_if(nests, [&](const Nest& nest) {
      return nest.axes == checker.axes && nest.stores.size() < kMostInNest;
    });
    if (shared == nests.end()) shared = nests.insert(shared, std::move(checker));
    shared->stores.push_back(store);
  }

  Program& program_;
  const Uses uses_;
  std::vector<std::vector<Nest>> added_;
};

}  // namespace

void checkBeforeWriting(Program& program) {
  if (std::ranges::none_of(program.nests,
                           [&](const Nest& nest) { return writesLastingBuffer(nest, program); }))
    return;
  delayStores(program);
  CheckHoister(program).run();
}

}  // namespace ingot::loop
