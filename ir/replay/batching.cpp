#include "ir/replay/batching.h"

#include "ir/dispatch/dispatcher.h"
#include "ir/dispatch/storage_views.h"
#include "ir/dispatch/subclass.h"
#include "ir/ops/families.h"
#include "ir/primitives/primitive_rules.h"
#include "ir/primitives/shape_rules.h"

namespace ingot {
namespace {

using ops::joined;
using ops::reshaped;
using ops::Tensors;

const Subclass& batchedClass();

int64_t levelOf(const Tensor& x) {
  return batchedClass().isInstance(x) ? batchedClass().attribute(x, "level").toInt() : -1;
}

AffineMap withLeadingDim(const AffineMap& map, const Sym& count) {
  const size_t rank = map.offsets.size();
  AffineMap result{joined({count}, map.sizes), joined({0}, map.offsets), joined({1}, Shape(rank))};
  for (size_t r = 0; r < map.sizes.size(); ++r) {
    result.steps.emplace_back(0);
    for (size_t dim = 0; dim < rank; ++dim) result.steps.push_back(map.steps[r * rank + dim]);
  }
  return result;
}

/// One primitive's call, at the innermost level among its arguments.
class BatchedCall {
 public:
  BatchedCall(Primitive primitive, const Args& args) : primitive_(primitive), args_(args) {
    forEachTensor(args, [&](const Tensor& x) {
      if (levelOf(x) <= level_) return;
      level_ = levelOf(x);
      count_ = batchedClass().inner(x, "whole").size(0);
    });
  }

  Tensor result() const {
    if (primitive_ == Primitive::Assert)
      return prim::assertTrue(call("aten.all.default", {whole(0)}).toTensor(), args_[1].toString());
    return batched(forAll(), level_);
  }

 private:
  Tensor tensor(size_t position) const { return args_[position].toTensor(); }
  Tensor whole(size_t position) const { return unbatched(tensor(position), level_, count_); }
  bool varies(size_t position) const { return levelOf(tensor(position)) == level_; }
  int64_t dim(size_t position) const { return args_[position].toInt() + 1; }

  /// The tensors of some arguments, ready to broadcast against each other, with the batch in front.
  Args aligned(const Args& operands, int64_t rank = 0) const {
    forEachTensor(operands, [&](const Tensor& x) { rank = std::max(rank, x.rank()); });
    return mapTensors(operands, [&](const Tensor& x) {
      if (levelOf(x) != level_) return x;
      return reshaped(unbatched(x, level_, count_),
                      joined({count_}, joined(Shape(rank - x.rank(), 1), x.sizes())));
    });
  }

  Tensors indices(int64_t rank) const {
    Tensors all = Arg(aligned(args_[1].toList(), rank)).toTensors();
    forEachTensor(args_[1], [&](const Tensor& x) { rank = std::max(rank, x.rank()); });
    all.insert(all.begin(), ops::along(prim::iota(count_, tensor(0).device()), 0, rank + 1));
    return all;
  }

  Tensor again(Args args) const {
    args.insert(args.end(), args_.begin() + std::ssize(args), args_.end());
    return call(targetOf(primitive_), std::move(args)).toTensor();
  }

  Tensor apart(const Tensor& merged, const Sym& each) const {
    return reshaped(merged, joined({count_}, ops::replaced(merged.sizes(), 0, each)));
  }

  Tensor convolution() const {
    if (!varies(1)) return apart(again({flatten(whole(0), 0, 1)}), tensor(0).size(0));
    // Each member is a further set of groups.
    const Tensor grouped = again({flatten(transpose(whole(0), 0, 1), 1, 2), flatten(whole(1), 0, 1), args_[2],
                                  args_[3], count_ * args_[4].toSym()});
    return transpose(reshaped(grouped, joined({grouped.size(0), count_, tensor(1).size(0)},
                                              ops::trailingSizes(grouped, grouped.rank() - 2))),
                     0, 1);
  }

  Tensor attention() const {
    const Sym each = tensor(0).size(0);
    return apart(
        again(mapTensors(args_,
                         [&](const Tensor& x) {
                           return flatten(
                               unbatched(ops::expanded(x, ops::replaced(x.sizes(), 0, each)), level_, count_),
                               0, 1);
                         })),
        each);
  }

  Tensor forAll() const {
    using enum Primitive;
    switch (primitive_) {
      case Map: return again({args_[0], aligned(args_[1].toList())});
      case Matmul: return again(aligned({args_[0], args_[1]}));
      case Complex: return again({whole(0), whole(1)});
      case Part: return again({whole(0)});
      case Reduce:
        return again(
            {whole(0), args_[1], args_[2].mapLeaves([](const Arg& each) { return Arg(each.toInt() + 1); })});
      case Scan: return again({whole(0), args_[1], dim(2)});
      case Sort: return again({whole(0), dim(1)});
      case Copy: {
        const TensorMeta wanted{.sizes = tensor(0).sizes(), .strides = args_[1].toShape()};
        return again({whole(0), joined({wanted.numel()}, stridesInOrder(wanted.sizes, strideOrder(wanted)))});
      }
      case Write:
        if (!varies(0)) fail("under vmap, a batch cannot be written into a tensor that its members share");
        return again({whole(0), whole(1)});
      case Reshape: return again({whole(0), joined({count_}, args_[1].toShape())});
      case Permute:
      case Expand:
      case Slice:
      case Affine:
        return prim::affine(whole(0),
                            withLeadingDim(affineMapOf(primitive_, tensor(0).sizes(), args_), count_));
      case Overwrite:
        return prim::overwrite(whole(0), whole(1), withLeadingDim(overwrittenRegion(args_), count_));
      case Pad: return again({whole(0), joined({0}, args_[1].toShape()), joined({0}, args_[2].toShape())});
      case Concat:
        return again(
            {mapTensors(args_[0], [&](const Tensor& x) { return unbatched(x, level_, count_); }), dim(1)});
      case Gather: return again({whole(0), indices(0)});
      case Scatter: return again({whole(0), indices(tensor(2).rank()), whole(2)});
      case Convolution: return convolution();
      case Attention: return attention();
      default: fail("{} is not supported under vmap", targetOf(primitive_));
    }
  }

  Primitive primitive_;
  const Args& args_;
  int64_t level_ = -1;
  Sym count_;
};

Arg callOnBatch(const SubclassCall& given) {
  const AuthorScope own(kIngotCode);
  const Operator* op = OperatorTable::builtin().find(given.target());
  if (op == nullptr || isStorageView(given.target())) fail("{} is not supported under vmap", given.target());
  return op->primitive ? Arg(BatchedCall(*op->primitive, given.args()).result()) : op->body(given.args());
}

const Subclass& batchedClass() {
  static const Subclass kBatched({.name = "Batched", .innerNames = {"whole"}, .otherwise = callOnBatch});
  return kBatched;
}

}  // namespace

Tensor batched(const Tensor& whole, int64_t level) {
  TensorMeta member = whole.meta();
  member.sizes.erase(member.sizes.begin());
  member.strides.erase(member.strides.begin());
  return batchedClass().wrap({whole}, {{"level", level}}, member);
}

Tensor unbatched(const Tensor& member, int64_t level, const Sym& count) {
  if (levelOf(member) == level) return batchedClass().inner(member, "whole");
  return prim::expand(member, joined({count}, member.sizes()));
}

}  // namespace ingot
