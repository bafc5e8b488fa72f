// Sorting

/// A bitonic sort of positions, with ties by position. Every exchange moves the later element up, so those
/// past the end never move and need no memory.
template <int Size, class Key, class Slot> DEVICE void sortTeam(i64 length, bool active, Key key, Slot slot) {
  const int member = threadIdx.x % Size;
  for (i64 i = member; active && i < length; i += Size) *slot(i) = i;
  for (i64 run = 1; run < length; run *= 2) {
    for (i64 step = run; step > 0; step /= 2) {
      syncTeam<Size>();
      for (i64 pair = member; active; pair += Size) {
        const i64 low = 2 * pair - (pair & (step - 1));
        const i64 high = step == run ? low ^ (2 * run - 1) : low + step;
        if (low >= length) break;
        if (high >= length) continue;
        const i64 first = *slot(low), second = *slot(high);
        const auto a = key(first), b = key(second);
        if (a < b || (a == b && first < second)) continue;
        *slot(low) = second;
        *slot(high) = first;
      }
    }
  }
}

/// Sorts the positions of one run in shared memory, and stores the first `kept`.
template <int Size, int Run, class Key> DEVICE void sortRun(i64 start, i64 length, i64 kept, Key key, i64* to) {
  __shared__ decltype(key(0)) keys[Run];
  __shared__ int order[Run];
  const int count = int(lesser(length - start, Run));
  for (int i = threadIdx.x; i < count; i += Size) keys[i] = key(start + i);
  sortTeam<Size>(count, true, [&](i64 i) { return keys[i]; }, [&](i64 i) { return &order[i]; });
  __syncthreads();
  for (int i = threadIdx.x; i < lesser(count, kept); i += Size) to[start + i] = start + order[i];
}

/// Moves one element to its place among the sorted runs that make up a longer one. Only the first `kept` of
/// any run count.
template <class Key>
DEVICE void mergeRuns(i64 own, i64 index, i64 run, i64 merged, i64 length, i64 kept, Key key, const i64* from, i64* to) {
  if (own + index >= length) return;
  const i64 position = from[own + index], first = own / merged * merged;
  const auto value = key(position);
  i64 rank = index;
  for (i64 other = first; other < lesser(first + merged, length) && rank < kept; other += run) {
    i64 low = 0, high = other == own ? 0 : lesser(lesser(run, kept), length - other);
    while (low < high) {
      const i64 middle = (low + high) / 2;
      const auto theirs = key(from[other + middle]);
      if (theirs < value || (theirs == value && other < own)) low = middle + 1;
      else high = middle;
    }
    rank += low;
  }
  if (rank < kept) to[first + rank] = position;
}
