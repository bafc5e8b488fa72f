// Attention

/// What a weighted sum of values is relative to.
struct Weight { float largest; float total; };

/// Tensor cores round a weight to at most 11 bits anyway.
DEVICE float exponential(float, float x) { return expf(x); }
template <class Type> DEVICE float exponential(Type, float x) { return roughExp2(x * 1.44269504f); }

/// The online softmax of a thread's two rows. A NaN passes the maximum by, but reaches the total.
template <class Type> struct Softmax {
  float largest[2];
  float total[2];

  /// Turns scores into weights relative to the largest so far, and rescales what has been summed.
  template <int Keys, int Features> __device__ __forceinline__ void update(float (&scores)[1][Keys][4], float (&sums)[1][Features][4]) {
    UNROLL for (int half = 0; half < 2; ++half) {
      float most = largest[half];
      UNROLL for (int i = 0; i < 2 * Keys; ++i) most = fmaxf(most, scores[0][i / 2][2 * half + i % 2]);
      most = reduceTeam<4, Max>(most);
      const float shift = most == -infinity() ? 0.0f : most;
      const float rescale = exponential(Type(), largest[half] - shift);
      float added = 0.0f;
      UNROLL for (int i = 0; i < 2 * Keys; ++i) {
        float& score = scores[0][i / 2][2 * half + i % 2];
        added += score = exponential(Type(), score - shift);
      }
      UNROLL for (int i = 0; i < 2 * Features; ++i) sums[0][i / 2][2 * half + i % 2] *= rescale;
      total[half] = total[half] * rescale + reduceTeam<4, Sum>(added);
      largest[half] = most;
    }
  }

  __device__ __forceinline__ void store(Weight* rows) const {
    if (fragmentColumn(0) != 0) return;
    UNROLL for (int half = 0; half < 2; ++half) rows[fragmentRow(2 * half)] = {largest[half], total[half]};
  }
};

DEVICE u32 pairOf(f16, float a, float b) { return toF16(a).bits | u32(toF16(b).bits) << 16; }
DEVICE u32 pairOf(bf16, float a, float b) { return toBf16(a).bits | u32(toBf16(b).bits) << 16; }

/// Two neighbouring fragments of sums are one of a first operand, so half weights stay in registers.
template <class Half, int Keys, int Features, class Values>
DEVICE void mixValues(Half type, float (&sums)[1][Features][4], const float (&weights)[1][Keys][4], Values values) {
  UNROLL for (int k = 0; k < Keys; k += 2) {
    u32 left[1][4];
    UNROLL for (int i = 0; i < 4; ++i) left[0][i] = pairOf(type, weights[0][k + i / 2][i % 2 * 2], weights[0][k + i / 2][i % 2 * 2 + 1]);
    multiplyFragments(type, sums, left, values, 8 * k);
  }
}

/// Joins `parts` sums over different keys, which lie `stride` rows apart. `to` may be `from`.
template <int Features>
DEVICE void mergeParts(Row<float, Features>* to, Weight* merged, const Row<float, Features>* from, const Weight* weights,
                       int rows, int stride, int parts) {
  for (int i = threadIdx.x; i < rows * (Features / 4); i += blockDim.x) {
    const int row = i / (Features / 4), feature = i % (Features / 4) * 4;
    Weight all = {-infinity(), 0.0f};
    for (int part = 0; part < parts; ++part) all.largest = fmaxf(all.largest, weights[part * stride + row].largest);
    Pack<float, 4> sums = {};
    for (int part = 0; part < parts; ++part) {
      const Weight own = weights[part * stride + row];
      const float factor = expf(own.largest - (all.largest == -infinity() ? 0.0f : all.largest));
      const Pack<float, 4> pack = loadPack<4>(&from[part * stride + row].at[feature]);
      UNROLL for (int j = 0; j < 4; ++j) sums.at[j] += factor * pack.at[j];
      all.total += factor * own.total;
    }
    storePack(&to[row].at[feature], sums);
    if (feature == 0) merged[row] = all;
  }
}
