// Teams: a power of two of neighbouring threads that share a row. One larger than a warp is the whole block.

struct Sum { template <class T> DEVICE T of(T a, T b) { return T(u64(a) + u64(b)); }
             DEVICE float of(float a, float b) { return a + b; }
             DEVICE double of(double a, double b) { return a + b; } };
struct Prod { template <class T> DEVICE T of(T a, T b) { return T(u64(a) * u64(b)); }
              DEVICE float of(float a, float b) { return a * b; }
              DEVICE double of(double a, double b) { return a * b; } };
struct Max { template <class T> DEVICE T of(T a, T b) { return maximum(a, b); } };
struct Min { template <class T> DEVICE T of(T a, T b) { return minimum(a, b); } };

template <class T> struct Ranked { T value; i64 position; };
template <class T> DEVICE bool isBelow(T a, T b) { return a < b || (b != b && a == a); }
template <class T> DEVICE bool isAbove(T a, T b) { return b < a || (b != b && a == a); }
struct ArgMax {
  template <class T> DEVICE Ranked<T> of(Ranked<T> a, Ranked<T> b) {
    return isBelow(a.value, b.value) || (!isBelow(b.value, a.value) && b.position < a.position) ? b : a;
  }
};
struct ArgMin {
  template <class T> DEVICE Ranked<T> of(Ranked<T> a, Ranked<T> b) {
    return isAbove(a.value, b.value) || (!isAbove(b.value, a.value) && b.position < a.position) ? b : a;
  }
};

template <class T> DEVICE T fromLane(T x, int lane) { return T(__shfl_sync(0xffffffffU, +x, lane)); }
template <class T> DEVICE Ranked<T> fromLane(Ranked<T> x, int lane) {
  return {fromLane(x.value, lane), fromLane(x.position, lane)};
}

template <int Size> DEVICE void syncTeam() {
  if constexpr (Size > 32) __syncthreads();
  else if constexpr (Size > 1) __syncwarp();
}

/// Gives the total to every thread of the team. `shared` has room for a value of each warp.
template <int Size, class Op, class T> DEVICE T reduceTeam(T x, T* shared = nullptr) {
  const int lane = threadIdx.x % 32;
  UNROLL for (int step = lesser(Size, 32) / 2; step > 0; step /= 2) x = Op::of(x, fromLane(x, lane ^ step));
  if constexpr (Size > 32) {
    if (lane == 0) shared[threadIdx.x / 32] = x;
    __syncthreads();
    x = reduceTeam<Size / 32, Op>(shared[lane % (Size / 32)]);
    __syncthreads();
  }
  return x;
}

/// Combines `carried` with the values of the team's threads up to this one, and then adds them all to it.
template <int Size, class Op, class T> DEVICE T scanTeam(T x, T& carried, T* shared = nullptr) {
  if constexpr (Size == 1) {
    return carried = Op::of(carried, x);
  } else {
    const int lane = threadIdx.x % 32;
    UNROLL for (int step = 1; step < 32; step *= 2) {
      const T earlier = fromLane(x, greater(lane - step, 0));
      if (lane >= step) x = Op::of(earlier, x);
    }
    T before = carried;
    if constexpr (Size == 32) {
      carried = Op::of(carried, fromLane(x, 31));
    } else {
      if (lane == 31) shared[threadIdx.x / 32] = x;
      __syncthreads();
      for (int warp = 0; warp < Size / 32; ++warp) {
        if (warp == int(threadIdx.x / 32)) before = carried;
        carried = Op::of(carried, shared[warp]);
      }
      __syncthreads();
    }
    return Op::of(before, x);
  }
}

/// Whether this block is the last of `count` to get here. It then sees what all of them have stored. The counter
/// is zero before and after.
DEVICE bool arrivesLast(u32* counter, int count) {
  __shared__ bool isLast;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    isLast = atomicAdd(counter, 1U) == u32(count - 1);
    if (isLast) *counter = 0;
    __threadfence();
  }
  __syncthreads();
  return isLast;
}
