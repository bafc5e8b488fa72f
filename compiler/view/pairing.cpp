// Nodes that compute the same from the same are paired first. Pairs then spread along edges, and last across
// the nodes that changed, so that one change does not make all that follows it differ.
#include "compiler/view/pairing.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_map>

#include "ir/sym/sym.h"

namespace ingot {
namespace {

struct Side {
  explicit Side(std::vector<Vertex> all)
      : vertices(std::move(all)),
        partners(vertices.size(), kUnpaired),
        uses(vertices.size()),
        futures(vertices.size()) {
    for (size_t i = 0; i < vertices.size(); ++i) {
      uint64_t& hash = pasts.emplace_back();
      for (size_t slot = 0; slot < vertices[i].inputs.size(); ++slot) {
        hash = combineHash(hash, valueOf(vertices[i].inputs[slot]));
        uses[vertices[i].inputs[slot]].emplace_back(i, slot);
      }
    }
    for (size_t i = vertices.size(); i-- > 0;) {
      // A sum, because users have no order.
      for (const auto& [user, slot] : uses[i])
        futures[i] += combineHash(combineHash(futures[user], vertices[user].label), slot);
    }
  }
  bool isFree(size_t i) const { return partners[i] == kUnpaired; }
  uint64_t valueOf(size_t i) const { return combineHash(pasts[i], vertices[i].label); }
  uint64_t placeOf(size_t i) const {
    return combineHash(combineHash(pasts[i], futures[i]), vertices[i].group);
  }

  std::vector<Vertex> vertices;
  std::vector<size_t> partners;
  std::vector<std::vector<std::pair<size_t, size_t>>> uses;
  /// Hashes of all that a vertex is computed from, and of all that is computed from it.
  std::vector<uint64_t> pasts;
  std::vector<uint64_t> futures;
};

/// `b`, in which each vertex that has taken the exact place of another has that one's kind and label.
std::vector<Vertex> withoutLoneChanges(const Side& a, const Side& b) {
  std::unordered_multimap<uint64_t, size_t> places;
  for (size_t i = 0; i < a.vertices.size(); ++i)
    places.emplace(combineHash(a.placeOf(i), a.vertices[i].label), i);
  std::vector<size_t> added;
  for (size_t i = 0; i < b.vertices.size(); ++i) {
    const auto same = places.find(combineHash(b.placeOf(i), b.vertices[i].label));
    same == places.end() ? added.push_back(i) : void(places.erase(same));
  }
  std::unordered_map<uint64_t, size_t> vacated;
  for (const auto& [key, i] : places) vacated[a.placeOf(i)] = i;
  std::vector<Vertex> result = b.vertices;
  for (const size_t i : added) {
    const auto old = vacated.extract(b.placeOf(i));
    if (old.empty()) continue;
    result[i].kind = a.vertices[old.mapped()].kind;
    result[i].label = a.vertices[old.mapped()].label;
  }
  return result;
}

/// The vertices of each side that have a key.
using Candidates = std::map<uint64_t, std::array<std::vector<size_t>, 2>>;

class Pairing {
 public:
  Pairing(const std::vector<Vertex>& a, const std::vector<Vertex>& b)
      : sides_{Side(a), Side(withoutLoneChanges(Side(a), Side(b)))} {
    join(a.size() - 1, b.size() - 1);
    pairUnique(byKey([](const Side& side, size_t i) { return side.valueOf(i); }));
    spread();
    pairUnique(byKey(
        [](const Side& side, size_t i) { return combineHash(side.placeOf(i), side.vertices[i].label); }));
    spread();
    pairTwins(
        [](const Side& side, size_t i) { return combineHash(side.placeOf(i), side.vertices[i].label); });
    pairUnique(byKey([](const Side& side, size_t i) { return side.vertices[i].label; }));
    spread();
    // Spreading adds to the list.
    for (size_t next = 0; next < pairs_.size();) {
      pairInputs(pairs_[next++], /*anyKind=*/true);
      spread();
    }
    pairTwins([](const Side& side, size_t i) { return side.vertices[i].label; });
  }

  std::vector<size_t> partners() const { return sides_[0].partners; }

 private:
  void join(size_t a, size_t b) {
    if (!sides_[0].isFree(a) || !sides_[1].isFree(b)) return;
    sides_[0].partners[a] = b;
    sides_[1].partners[b] = a;
    pairs_.push_back(a);
  }

  template <typename Key>
  Candidates byKey(const Key& key) const {
    Candidates found;
    for (size_t side = 0; side < 2; ++side) {
      for (size_t i = 0; i < sides_[side].vertices.size(); ++i) {
        if (sides_[side].isFree(i)) found[key(sides_[side], i)][side].push_back(i);
      }
    }
    return found;
  }

  void pairUnique(const Candidates& candidates) {
    for (const auto& [key, both] : candidates) {
      if (both[0].size() == 1 && both[1].size() == 1) join(both[0][0], both[1][0]);
    }
  }

  void pairInputs(size_t a, bool anyKind) {
    const std::vector<size_t>& ours = sides_[0].vertices[a].inputs;
    const std::vector<size_t>& theirs = sides_[1].vertices[sides_[0].partners[a]].inputs;
    for (size_t slot = 0; slot < std::min(ours.size(), theirs.size()); ++slot) {
      const Vertex& first = sides_[0].vertices[ours[slot]];
      const Vertex& second = sides_[1].vertices[theirs[slot]];
      if (anyKind ? first.group == second.group : first.kind == second.kind) join(ours[slot], theirs[slot]);
    }
  }

  void pairUsers(size_t a) {
    Candidates users;
    for (size_t side = 0; side < 2; ++side) {
      for (const auto& [user, slot] : sides_[side].uses[side == 0 ? a : sides_[0].partners[a]]) {
        if (sides_[side].isFree(user))
          users[combineHash(sides_[side].vertices[user].kind, slot)][side].push_back(user);
      }
    }
    pairUnique(users);
  }

  /// Inputs go first, because their places are certain.
  void spread() {
    while (downward_ < pairs_.size())
      upward_ < pairs_.size() ? pairInputs(pairs_[upward_++], false) : pairUsers(pairs_[downward_++]);
  }

  /// Nodes that nothing tells apart, such as repeated checks, pair in their order.
  template <typename Key>
  void pairTwins(const Key& key) {
    for (size_t i = 0; i < sides_[0].vertices.size(); ++i) {
      if (sides_[0].isFree(i)) pairTwin(i, key);
    }
  }

  template <typename Key>
  void pairTwin(size_t a, const Key& key) {
    std::vector<size_t> inputs = sides_[0].vertices[a].inputs;
    for (size_t& input : inputs) input = sides_[0].partners[input];
    if (std::ranges::count(inputs, kUnpaired) > 0) return;
    const auto tryJoin = [&](size_t b) {
      if (sides_[1].isFree(b) && key(sides_[1], b) == key(sides_[0], a) &&
          sides_[1].vertices[b].inputs == inputs)
        join(a, b);
    };
    if (inputs.empty()) {
      for (size_t b = 0; b < sides_[1].vertices.size() && sides_[0].isFree(a); ++b) tryJoin(b);
    } else {
      for (const auto& [user, slot] : sides_[1].uses[inputs.front()]) tryJoin(user);
    }
    spread();
  }

  std::array<Side, 2> sides_;
  std::vector<size_t> pairs_;
  size_t upward_ = 0;
  size_t downward_ = 0;
};

}  // namespace

std::vector<size_t> pairVertices(const std::vector<Vertex>& a, const std::vector<Vertex>& b) {
  return Pairing(a, b).partners();
}

}  // namespace ingot
