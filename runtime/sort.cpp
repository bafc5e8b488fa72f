#include "runtime/sort.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

namespace ingot::rt {
namespace {

/// A key, counted from the least, with its position.
struct Narrow {
  uint64_t bits;

  static Narrow of(uint64_t key, size_t position) { return {(key << 32U) | position}; }
  uint64_t key() const { return bits >> 32U; }
  int64_t position() const { return static_cast<uint32_t>(bits); }
  bool operator<(const Narrow& other) const { return bits < other.bits; }
};

struct Wide {
  uint64_t high;
  uint64_t low;

  static Wide of(uint64_t key, size_t position) { return {key, position}; }
  uint64_t key() const { return high; }
  int64_t position() const { return static_cast<int64_t>(low); }
  bool operator<(const Wide& other) const {
    return high < other.high || (high == other.high && low < other.low);
  }
};

constexpr unsigned kMostDigitBits = 11;
using Counts = std::array<size_t, size_t{1} << kMostDigitBits>;

/// Clearing and summing the counts must not cost more than moving the items.
unsigned digitBitsFor(size_t length) {
  return std::clamp<unsigned>(std::bit_width(length) - 1, 5, kMostDigitBits);
}

/// Items in the order of their positions, and as much room again.
template <typename Item>
struct Row {
  std::span<Item> items;
  Item* spare;

  /// The least key, and the bits in which the others differ from it.
  std::pair<uint64_t, unsigned> spread() const {
    uint64_t least = items[0].key();
    uint64_t most = least;
    for (const Item& item : items) {
      least = std::min(least, item.key());
      most = std::max(most, item.key());
    }
    return {least, std::bit_width(most - least)};
  }

  /// Drops the items whose leading digit shows that they lie outside the window, and says how many lay before
  /// it.
  size_t narrowTo(size_t first, size_t count) {
    const auto [least, width] = spread();
    const unsigned bits = digitBitsFor(items.size());
    const unsigned shift = std::max(width, bits) - bits;
    Counts counts;
    std::fill_n(counts.begin(), size_t{1} << bits, 0);
    for (const Item& item : items) ++counts[(item.key() - least) >> shift];
    size_t before = 0;
    uint64_t low = 0;
    while (before + counts[low] <= first) before += counts[low++];
    uint64_t high = low;
    for (size_t end = before + counts[low]; end < first + count;) end += counts[++high];
    size_t kept = 0;
    for (const Item item : items) {
      items[kept] = item;
      kept += ((item.key() - least) >> shift) - low <= high - low ? 1 : 0;
    }
    items = items.first(kept);
    return before;
  }

  /// A radix sort, from the lowest digit up.
  void sort() {
    constexpr size_t kMostInserted = 40;
    if (items.size() <= kMostInserted) {
      for (auto next = items.begin(); next != items.end(); ++next) {
        const Item item = *next;
        auto hole = next;
        for (; hole != items.begin() && item < hole[-1]; --hole) *hole = hole[-1];
        *hole = item;
      }
      return;
    }
    const auto [least, width] = spread();
    const unsigned passes = (width + digitBitsFor(items.size()) - 1) / digitBitsFor(items.size());
    for (unsigned pass = 0; pass < passes; ++pass) {
      const unsigned bits = (width + passes - 1) / passes;
      const auto digit = [&](const Item& item) {
        return ((item.key() - least) >> (pass * bits)) & ((uint64_t{1} << bits) - 1);
      };
      Counts all;
      const std::span counts(all.data(), size_t{1} << bits);
      std::ranges::fill(counts, 0);
      for (const Item& item : items) ++counts[digit(item)];
      std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), size_t{0});
      for (const Item& item : items) spare[counts[digit(item)]++] = item;
      items = {std::exchange(spare, items.data()), items.size()};
    }
  }
};

struct Request {
  size_t first;
  size_t count;
  int64_t* positions;
};

/// Keeps the least in a heap, which most keys are too large to enter.
template <typename Item, typename Key>
void selectFew(std::span<const Key> keys, uint64_t least, const Request& request) {
  const std::span heap(reinterpret_cast<Item*>(request.positions + keys.size()),
                       request.first + request.count);
  const auto itemAt = [&](size_t i) { return Item::of(static_cast<uint64_t>(keys[i]) - least, i); };
  const auto sink = [&](size_t hole, size_t end, Item item) {
    for (size_t child = (2 * hole) + 1; child < end; child = (2 * hole) + 1) {
      if (child + 1 < end && heap[child] < heap[child + 1]) ++child;
      if (!(item < heap[child])) break;
      heap[hole] = heap[child];
      hole = child;
    }
    heap[hole] = item;
  };
  for (size_t i = heap.size(); i-- > 0;) sink(i, heap.size(), itemAt(i));
  Key limit = keys[heap[0].position()];
  for (size_t i = heap.size(); i < keys.size(); ++i) {
    if (keys[i] >= limit) [[likely]]
      continue;
    sink(0, heap.size(), itemAt(i));
    limit = keys[heap[0].position()];
  }
  for (size_t end = heap.size(); end-- > 0;) {
    request.positions[end] = heap[0].position();
    sink(0, end, heap[end]);
  }
}

template <typename Item, typename Key>
void sortAs(std::span<const Key> keys, uint64_t least, const Request& request) {
  constexpr size_t kSparse = 16;
  if (request.first + request.count <= keys.size() / kSparse) {
    selectFew<Item>(keys, least, request);
    return;
  }
  Item* front = reinterpret_cast<Item*>(request.positions);
  Item* back = front + keys.size();
  Row<Item> row{{front, keys.size()}, back};
  for (size_t i = 0; i < keys.size(); ++i) front[i] = Item::of(static_cast<uint64_t>(keys[i]) - least, i);
  size_t first = request.first;
  for (size_t before = SIZE_MAX;
       row.items.size() < before / 2 && row.items.size() > (4 * request.count) + 32;) {
    before = row.items.size();
    first -= row.narrowTo(first, request.count);
  }
  row.sort();
  // The positions take the place of the front half.
  const Item* window = row.items.data() + first;
  if (row.items.data() == front) window = std::copy_n(window, request.count, back) - request.count;
  for (size_t i = 0; i < request.count; ++i) request.positions[request.first + i] = window[i].position();
}

}  // namespace

void sortRow(const void* keys, int64_t keyBytes, int64_t length, int64_t first, int64_t count,
             int64_t* positions) {
  if (count <= 0) return;
  const Request request{static_cast<size_t>(first), static_cast<size_t>(count), positions};
  const auto size = static_cast<size_t>(length);
  const bool isShort = size <= UINT32_MAX;
  if (keyBytes == 4) {
    const std::span row(static_cast<const int32_t*>(keys), size);
    (isShort ? sortAs<Narrow, int32_t> : sortAs<Wide, int32_t>)(row, static_cast<uint64_t>(INT32_MIN),
                                                                request);
    return;
  }
  const std::span row(static_cast<const int64_t*>(keys), size);
  const auto [low, high] = std::ranges::minmax(row);
  const auto least = static_cast<uint64_t>(low);
  (isShort && static_cast<uint64_t>(high) - least <= UINT32_MAX ? sortAs<Narrow, int64_t>
                                                                : sortAs<Wide, int64_t>)(row, least, request);
}

}  // namespace ingot::rt
