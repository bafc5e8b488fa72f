// Loss functions.
#include <numbers>

#include "ir/ops/families.h"

namespace ingot::ops {
namespace {

constexpr int64_t kNoReduction = 0;
constexpr int64_t kMean = 1;
constexpr int64_t kSum = 2;

/// Reduces the losses and rounds them to `type`.
Tensor finish(const Tensor& losses, int64_t reduction, DType type) {
  if (reduction == kNoReduction) return convert(losses, type);
  if (reduction != kMean && reduction != kSum) fail("the reduction must be 0, 1 or 2 but is {}", reduction);
  return convert(reduction == kMean ? mean(losses) : sum(losses), type);
}

/// `body` gives each element's loss from a widened prediction and target.
template <typename Body>
Tensor elementLoss(const Tensor& self, const Tensor& target, int64_t reduction, const Body& body) {
  const DType type = resultType({self, target});
  if (!isFloat(type)) fail("a loss needs floating-point inputs but got {}", torchName(type));
  return finish(body(widen(self, type), widen(target, type)), reduction, type);
}

Tensor weighted(const Tensor& losses, const Tensor& weight) {
  return weight.defined() ? losses * weight : losses;
}

Tensor logSigmoid(const Tensor& x) { return call("aten.log_sigmoid.default", {x}).toTensor(); }

Tensor huberLoss(const Tensor& self, const Tensor& target, int64_t reduction, double delta) {
  return elementLoss(self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    const Tensor d = abs(x - y);
    return where(lt(d, delta), 0.5 * d * d, delta * (d - (0.5 * delta)));
  });
}

Tensor smoothL1Loss(const Tensor& self, const Tensor& target, int64_t reduction, double beta) {
  return elementLoss(self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    const Tensor d = abs(x - y);
    return where(lt(d, beta), 0.5 * d * d / beta, d - (0.5 * beta));
  });
}

Tensor binaryCrossEntropy(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction) {
  return elementLoss(self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    constexpr int kLowestLog = -100;
    return weighted(((y - 1) * maximum(log1p(-x), kLowestLog)) - (y * maximum(log(x), kLowestLog)), weight);
  });
}

Tensor binaryCrossEntropyOfLogits(const Tensor& self, const Tensor& target, const Tensor& weight,
                                  const Tensor& positiveWeight, int64_t reduction) {
  return elementLoss(self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    const Tensor logs =
        positiveWeight.defined() ? logSigmoid(x) * (((positiveWeight - 1) * y) + 1) : logSigmoid(x);
    return weighted(((1 - y) * x) - logs, weight);
  });
}

Tensor divergence(const Tensor& self, const Tensor& target, int64_t reduction, bool logTarget) {
  return elementLoss(self, target, reduction, [&](const Tensor& x, const Tensor& y) {
    return logTarget ? exp(y) * (y - x) : where(eq(y, 0), 0, y * log(y)) - (y * x);
  });
}

Tensor poissonLoss(const Tensor& self, const Tensor& target, bool logInput, bool full, double epsilon,
                   int64_t reduction) {
  return elementLoss(convert(self, floatType(self.dtype())), target, reduction,
                     [&](const Tensor& x, const Tensor& y) {
                       const Tensor losses = logInput ? exp(x) - (y * x) : x - (y * log(x + epsilon));
                       const Tensor stirling = (y * log(y)) - y + (0.5 * log(2 * std::numbers::pi * y));
                       return full ? losses + where(le(y, 1), 0, stirling) : losses;
                     });
}

Tensor hingeLoss(const Tensor& self, const Tensor& target, double margin, int64_t reduction) {
  const Tensor x = widen(self);
  return finish(where(ne(target, 1), relu(margin - x), 0) + where(ne(target, -1), x, 0), reduction,
                self.dtype());
}

Tensor cosineLoss(const Tensor& first, const Tensor& second, const Tensor& target, double margin,
                  int64_t reduction) {
  constexpr double kEpsilon = 1e-12;
  return elementLoss(first, second, reduction, [&](const Tensor& a, const Tensor& b) {
    const Tensor cosine =
        sum(a * b, {-1}) / sqrt((sum(a * a, {-1}) + kEpsilon) * (sum(b * b, {-1}) + kEpsilon));
    return where(eq(target, 1), 1 - cosine, where(eq(target, -1), relu(cosine - margin), 0));
  });
}

Tensor tripletLoss(const Tensor& anchor, const Tensor& positive, const Tensor& negative, double margin,
                   double order, double epsilon, bool swap, int64_t reduction) {
  const auto distance = [&](const Tensor& a, const Tensor& b) {
    return call("aten.pairwise_distance.default", {widen(a), widen(b), order, epsilon}).toTensor();
  };
  const Tensor apart =
      swap ? minimum(distance(anchor, negative), distance(positive, negative)) : distance(anchor, negative);
  return finish(relu(margin + distance(anchor, positive) - apart), reduction, floatType(anchor.dtype()));
}

int64_t classDim(const Tensor& scores) { return scores.rank() == 1 ? 0 : 1; }

Tensor weightedByClass(const Tensor& scores, const Tensor& weight) {
  if (!weight.defined()) return scores;
  requireSizes(weight, {scores.size(classDim(scores))}, "the weight");
  return scores * along(widen(weight), classDim(scores), scores.rank());
}

/// The reduced loss and the total weight of the targets that count.
Tensors likelihoodLoss(const Tensor& self, const Tensor& given, const Tensor& weight, int64_t reduction,
                       const Sym& ignoredClass, double smoothing) {
  requireMinRank(self, 1);
  if (isFloat(given.dtype())) fail("class indices must be integers but are {}", torchName(given.dtype()));
  const int64_t dim = classDim(self);
  const Tensor target = self.rank() == 1 ? reshape(given, {}) : given;
  Shape sizes = self.sizes();
  sizes.erase(sizes.begin() + dim);
  requireSizes(target, sizes, "the target");

  const Tensor counts = ne(target, ignoredClass);
  const Tensor classes = where(counts, convert(target, DType::I64), 0);
  const Tensor scores = weightedByClass(widen(self), weight);
  Tensor losses = -reshaped(gather(scores, dim, unsqueeze(classes, dim)), sizes);
  if (smoothing != 0) losses = (losses * (1 - smoothing)) - (mean(scores, {dim}) * smoothing);
  losses = where(counts, losses, 0);
  const Tensor weights =
      weight.defined() ? prim::gather(widen(weight), {classes}, false) : convert(1, scores.dtype());
  const Tensor total = sum(where(counts, weights, 0));
  const Tensor result = reduction == kMean ? sum(losses) / total : finish(losses, reduction, losses.dtype());
  const bool reportsTotal = reduction != kNoReduction || self.rank() == 1;
  return {convert(result, self.dtype()), convert(reportsTotal ? total : fullLike(total, 0), self.dtype())};
}

Tensors likelihoodWithTotal(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                            const Sym& ignoredClass) {
  return likelihoodLoss(self, target, weight, reduction, ignoredClass, 0);
}

Tensor likelihood(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                  const Sym& ignoredClass) {
  return likelihoodLoss(self, target, weight, reduction, ignoredClass, 0)[0];
}

/// `target` holds class indices, or probabilities if it has the sizes of `self`.
Tensor crossEntropy(const Tensor& self, const Tensor& target, const Tensor& weight, int64_t reduction,
                    const Sym& ignoredClass, double smoothing) {
  requireMinRank(self, 1);
  const int64_t dim = classDim(self);
  const Tensor logs = logSoftmax(widen(self), dim);
  if (!isFloat(target.dtype()))
    return convert(likelihoodLoss(logs, target, weight, reduction, ignoredClass, smoothing)[0], self.dtype());
  requireSizes(target, self.sizes(), "a target of probabilities");
  const Tensor smoothed =
      (widen(target) * (1 - smoothing)) + (convert(smoothing, logs.dtype()) / self.size(dim));
  return finish(-sum(weightedByClass(logs, weight) * smoothed, {dim}), reduction, self.dtype());
}

void addElementLosses(OperatorTable& table) {
  table.add("aten::mse_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor",
            [](const Tensor& self, const Tensor& target, int64_t reduction) {
              return elementLoss(self, target, reduction,
                                 [](const Tensor& x, const Tensor& y) { return pow(x - y, 2); });
            });
  table.add("aten::l1_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor",
            [](const Tensor& self, const Tensor& target, int64_t reduction) {
              return smoothL1Loss(self, target, reduction, 0);
            });
  table.add("aten::soft_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor",
            [](const Tensor& self, const Tensor& target, int64_t reduction) {
              return elementLoss(self, target, reduction,
                                 [](const Tensor& x, const Tensor& y) { return log1p(exp(-x * y)); });
            });
  table.add(
      "aten::margin_ranking_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int "
      "reduction=Mean) -> Tensor",
      [](const Tensor& a, const Tensor& b, const Tensor& target, double margin, int64_t reduction) {
        return elementLoss(
            convert(a, floatType(a.dtype())), b, reduction,
            [&](const Tensor& x, const Tensor& y) { return relu(margin - (target * (x - y))); });
      });
  table.add("aten::smooth_l1_loss(Tensor self, Tensor target, int reduction=Mean, float beta=1.0) -> Tensor",
            smoothL1Loss);
  table.add("aten::huber_loss(Tensor self, Tensor target, int reduction=Mean, float delta=1.0) -> Tensor",
            huberLoss);
  table.add(
      "aten::binary_cross_entropy(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean) -> "
      "Tensor",
      binaryCrossEntropy);
  table.add(
      "aten::binary_cross_entropy_with_logits(Tensor self, Tensor target, Tensor? weight=None, Tensor? "
      "pos_weight=None, int reduction=Mean) -> Tensor",
      binaryCrossEntropyOfLogits);
  table.add(
      "aten::kl_div(Tensor self, Tensor target, int reduction=Mean, *, bool log_target=False) -> Tensor",
      divergence);
  table.add(
      "aten::poisson_nll_loss(Tensor input, Tensor target, bool log_input, bool full, float eps, int "
      "reduction) -> Tensor",
      poissonLoss);
  table.add(
      "aten::hinge_embedding_loss(Tensor self, Tensor target, float margin=1.0, int reduction=Mean) -> "
      "Tensor",
      hingeLoss);
}

/// Each row of `target` lists its classes up to the first negative number.
Tensor multilabelMarginLoss(const Tensor& self, const Tensor& target, int64_t reduction) {
  requireFloat(self);
  const Tensor scores = withRank(widen(self), 2);
  const Tensor labels = withRank(target, 2);
  requireSizes(labels, scores.sizes(), "the target");
  const Tensor isListed = eq(cumsum(lt(labels, 0), 1), 0);
  const Tensor classes = where(isListed, labels, 0);
  const Tensor isTarget = prim::scatter(fullLike(isListed, false), {coordinate(labels, 0), classes}, isListed,
                                        Combiner::Max, false);
  const Tensor hinges = relu(1 - unsqueeze(gather(scores, 1, classes), 2) + unsqueeze(scores, 1));
  const Tensor losses =
      sum(where(unsqueeze(isListed, 2) & ~unsqueeze(isTarget, 1), hinges, 0), {1, 2}) / scores.size(1);
  return finish(self.rank() == 2 ? losses : reshaped(losses, {}), reduction, self.dtype());
}

Tensor multiMarginLoss(const Tensor& self, const Tensor& target, const Tensor& power, const Tensor& margin,
                       const Tensor& weight, int64_t reduction) {
  requireFloat(self);
  const Tensor scores = widen(withRank(self, 2));
  requireRank(scores, 2);
  const Tensor classes = reshape(target, {scores.size(0), 1});
  const Tensor hinges = pow(relu(margin - gather(scores, 1, classes) + scores), power);
  Tensor losses = mean(where(eq(coordinate(scores, 1), classes), 0, hinges), {1});
  if (weight.defined()) losses = losses * indexSelect(widen(weight), 0, flatten(classes));
  return finish(reshaped(losses, target.sizes()), reduction, self.dtype());
}

}  // namespace

void addLossOperators(OperatorTable& table) {
  addElementLosses(table);
  table.add(
      "aten::cosine_embedding_loss(Tensor input1, Tensor input2, Tensor target, float margin=0.0, int "
      "reduction=Mean) -> Tensor",
      cosineLoss);
  table.add(
      "aten::triplet_margin_loss(Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float "
      "p=2, float eps=1e-06, bool swap=False, int reduction=Mean) -> Tensor",
      tripletLoss);
  table.add(
      "aten::nll_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt "
      "ignore_index=-100) -> Tensor",
      likelihood);
  table.add(
      "aten::nll_loss2d(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt "
      "ignore_index=-100) -> Tensor",
      likelihood);
  table.add(
      "aten::nll_loss_nd(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt "
      "ignore_index=-100) -> Tensor",
      likelihood);
  table.add(
      "aten::nll_loss_forward(Tensor self, Tensor target, Tensor? weight, int reduction, SymInt "
      "ignore_index) -> (Tensor output, Tensor total_weight)",
      likelihoodWithTotal);
  table.add(
      "aten::nll_loss2d_forward(Tensor self, Tensor target, Tensor? weight, int reduction, SymInt "
      "ignore_index) -> (Tensor output, Tensor total_weight)",
      likelihoodWithTotal);
  table.add(
      "aten::cross_entropy_loss(Tensor self, Tensor target, Tensor? weight=None, int reduction=Mean, SymInt "
      "ignore_index=-100, float label_smoothing=0.0) -> Tensor",
      crossEntropy);
  table.add("aten::multilabel_margin_loss(Tensor self, Tensor target, int reduction=Mean) -> Tensor",
            multilabelMarginLoss);
  table.add(
      "aten::multi_margin_loss(Tensor self, Tensor target, Scalar p=1, Scalar margin=1, Tensor? weight=None, "
      "int reduction=1) -> Tensor",
      multiMarginLoss);
}

}  // namespace ingot::ops
