// Products of tiles in shared memory. A warp holds sums in fragments of 16 rows by 8 columns, laid out as the
// tensor cores have them, whether or not it uses those.

DEVICE int fragmentRow(int element) { return threadIdx.x % 32 / 4 + element / 2 * 8; }
DEVICE int fragmentColumn(int element) { return threadIdx.x % 4 * 2 + element % 2; }

/// One row of a tile. The padding spreads neighbouring rows over the banks.
template <class T, int Depth> struct alignas(16) Row { T at[Depth + 16 / sizeof(T)]; };

/// An operand whose rows lie along the tile's, from `first` on, so that each row of the tile is one depth.
template <class T, int Width> struct Turned { const Row<T, Width>* depths; int first; };
template <class T, int Width> DEVICE Turned<T, Width> turned(const Row<T, Width>* tile, int first) { return {tile, first}; }

template <class T, int Depth> DEVICE const T& element(const Row<T, Depth>* x, int row, int k) { return x[row].at[k]; }
template <class T, int Width> DEVICE const T& element(Turned<T, Width> x, int row, int k) { return x.depths[k].at[x.first + row]; }

template <int Depth> DEVICE Pack<float, 4> fourDepths(const Row<float, Depth>* x, int row, int k) { return loadPack<4>(&x[row].at[k]); }
template <int Width> DEVICE Pack<float, 4> fourDepths(Turned<float, Width> x, int row, int k) {
  return {{element(x, row, k), element(x, row, k + 1), element(x, row, k + 2), element(x, row, k + 3)}};
}

/// Adds to `sums` the products of each row of `a` with each row of `b`.
template <int M, int N, class A, class B> DEVICE void multiply(float, float (&sums)[M][N][4], A a, B b, int depth) {
  ROLLED for (int k = 0; k < depth; k += 4) {
    Pack<float, 4> left[2 * M];
    UNROLL for (int i = 0; i < 2 * M; ++i) left[i] = fourDepths(a, 8 * i + fragmentRow(0), k);
    UNROLL for (int j = 0; j < 2 * N; ++j) {
      const Pack<float, 4> right = fourDepths(b, j / 2 * 8 + fragmentColumn(j % 2), k);
      UNROLL for (int i = 0; i < 2 * M; ++i) {
        float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
        UNROLL for (int step = 0; step < 4; ++step) sum = fmaf(left[i].at[step], right.at[step], sum);
      }
    }
  }
}

template <int M, int N, class A, class B> DEVICE void multiply(tf32 type, float (&sums)[M][N][4], A a, B b, int depth) {
  const int row = fragmentRow(0);
  UNROLL for (int start = 0; start < depth; start += 8) {
    const int k = start + threadIdx.x % 4;
    u32 left[M][4];
    UNROLL for (int i = 0; i < 4 * M; ++i) left[i / 4][i % 4] = toTf32(element(a, i / 4 * 16 + i % 2 * 8 + row, k + i % 4 / 2 * 4));
    UNROLL for (int n = 0; n < N; ++n) {
      const u32 right[2] = {toTf32(element(b, 8 * n + row, k)), toTf32(element(b, 8 * n + row, k + 4))};
      UNROLL for (int m = 0; m < M; ++m) mma(type, sums[m][n], left[m], right);
    }
  }
}

/// Each group of eight lanes names one 8 by 8 matrix of half values, by its first row and depth.
template <class T, int Depth> DEVICE void loadFragments(u32 (&to)[4], const Row<T, Depth>* x, int row, int k) {
  loadMatrices<false>(to, &element(x, row + threadIdx.x % 8, k));
}
template <class T, int Width> DEVICE void loadFragments(u32 (&to)[4], Turned<T, Width> x, int row, int k) {
  loadMatrices<true>(to, &element(x, row, k + threadIdx.x % 8));
}

/// Sixteen depths of half values, with the first operand in registers.
template <class Half, int M, int N, class B>
DEVICE void multiplyFragments(Half type, float (&sums)[M][N][4], const u32 (&left)[M][4], B b, int k) {
  const int matrix = threadIdx.x % 32 / 8;
  UNROLL for (int n = 0; n < N; n += 2) {
    u32 right[4];
    loadFragments(right, b, 8 * n + matrix / 2 * 8, k + matrix % 2 * 8);
    UNROLL for (int i = 0; i < 2 * M; ++i) mma(type, sums[i / 2][n + i % 2], left[i / 2], {right[i % 2 * 2], right[i % 2 * 2 + 1]});
  }
}

template <class Half, int M, int N, class A, class B> DEVICE void multiply(Half type, float (&sums)[M][N][4], A a, B b, int depth) {
  const int matrix = threadIdx.x % 32 / 8;
  UNROLL for (int k = 0; k < depth; k += 16) {
    u32 left[M][4];
    UNROLL for (int m = 0; m < M; ++m) loadFragments(left[m], a, 16 * m + matrix % 2 * 8, k + matrix / 2 * 8);
    multiplyFragments(type, sums, left, b, k);
  }
}

template <int M, int N, int Width> DEVICE void storeSums(const float (&sums)[M][N][4], Row<float, Width>* rows, int column) {
  UNROLL for (int i = 0; i < M * N * 2; ++i) {
    const int m = i / 2 / N, n = i / 2 % N, first = i % 2 * 2;
    storePack<2>(&rows[16 * m + fragmentRow(first)].at[column + 8 * n + fragmentColumn(0)], {{sums[m][n][first], sums[m][n][first + 1]}});
  }
}

template <int M, int N, class To, class From> DEVICE void moveSums(To (&to)[M][N][4], From (&from)[M][N][4]) {
  UNROLL for (int i = 0; i < M * N * 4; ++i) {
    const int m = i / 4 / N, n = i / 4 % N;
    to[m][n][i % 4] += from[m][n][i % 4];
    from[m][n][i % 4] = 0;
  }
}

/// For blocks that share out the depth. The last to arrive gets the totals, which it adds in a fixed order.
template <int Count, int M, int N>
DEVICE bool gatherSums(float (&sums)[Count][M][N][4], Pack<float, 4>* partials, u32* counter, int part, int parts) {
  constexpr int kPacks = Count * M * N;
  UNROLL for (int i = 0; i < kPacks; ++i) {
    float (&own)[4] = sums[i / N / M][i / N % M][i % N];
    partials[(part * kPacks + i) * blockDim.x + threadIdx.x] = {{own[0], own[1], own[2], own[3]}};
    own[0] = own[1] = own[2] = own[3] = 0;
  }
  if (!arrivesLast(counter, parts)) return false;
  ROLLED for (int other = 0; other < parts; ++other) {
    UNROLL for (int i = 0; i < kPacks; ++i) {
      const Pack<float, 4> pack = partials[(other * kPacks + i) * blockDim.x + threadIdx.x];
      UNROLL for (int j = 0; j < 4; ++j) sums[i / N / M][i / N % M][i % N][j] += pack.at[j];
    }
  }
  return true;
}
