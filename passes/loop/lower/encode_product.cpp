// Gives a matmul or convolution the formats of its micro-kernel.
#include <algorithm>

#include "ir/primitives/primitives.h"
#include "ir/support/pages.h"
#include "passes/loop/lower/tiled.h"
#include "passes/loop/weights/integer_weights.h"

namespace ingot::loop {
namespace {

/// A deeper sum of 8-bit products could overflow 32 bits.
constexpr int64_t kDeepestIntegerSum = 65536;

Expr apply(ScalarOp op, const Expr& a, const Expr& b) { return Expr::apply(op, {a, b}); }

class Encoder {
 public:
  Encoder(Lowering& lowering, Product product)
      : lowering_(lowering),
        program_(lowering.program),
        options_(lowering.options),
        product_(std::move(product)),
        nest_(product_.nest),
        form_(std::get<Contraction>(nest_.form)),
        weight_(weightOf(nest_, program_)),
        axes_(panelAxes(nest_)),
        depth_(nest_.serialAxes.back().extent()) {}

  std::optional<Lowered> run() {
    std::optional<Expr> result;
    if (weight_) result = options_.quantization == Quantization::None ? keepQuantized() : quantize();
    if (!result && multipliesBf16(lowering_, product_.operandType() == DType::BF16) && takesWords(kBf16Pairs))
      result = inBf16();
    if (!result) return std::nullopt;
    if (weight_ && options_.releasesWeights) pageOut(weight_->view.storage()->bytes);
    return addTiled(lowering_, std::move(nest_), product_.resultAt, *result);
  }

 private:
  bool isMatmul() const {
    return product_.input.rowDims + 1 == product_.inputAt.size() && nest_.serialAxes.size() == 1;
  }

  /// The groups of a convolution must each start at a word.
  bool takesWords(const Format& format) const {
    return product_.input.node->meta().sizes[product_.input.depthDim] == depth_ ||
           exactDiv(depth_, format.together);
  }

  /// Makes the last serial axis count words, and with groups splits it in two.
  void stepByWords(const Format& left, const Format& right) {
    const Sym depth = nest_.serialAxes.back();
    const Sym group = Sym::index("group", right.group == 0 ? 1 : floorDiv(depth_, right.group));
    const Sym word = Sym::index("word", ceilDiv(right.group == 0 ? depth_ : right.group, left.together));
    const Sym position = (group * right.group) + (word * left.together);
    for (Shape* indices : {&axes_, &product_.inputAt}) {
      for (Sym& index : *indices) index = substitute(index, Shape{depth}, Shape{position});
    }
    nest_.serialAxes.back() = word;
    if (right.group != 0) nest_.serialAxes.insert(nest_.serialAxes.begin(), group);
  }

  void setOperands(const Staged& input, const Format& format, BufferId packed) {
    const Encoding& encoding = *program_.buffers[packed].encoding;
    stepByWords(format, encoding.format);
    form_.left = {Expr::load(input.buffer, DType::I32, product_.inputAt), format};
    form_.right = {encoding.forDotProduct(program_.load(packed, encoding.wordAt(axes_)), axes_),
                   encoding.format};
  }

  Expr inBf16() {
    const BufferId packed = weight_ ? encodeFloats(program_, *weight_, kBf16Pairs) : packPairs();
    const Staged input = stageFloats(lowering_, product_.input);
    setOperands(input, kBf16Pairs, packed);
    form_.isApproximate = options_.precision == Precision::Bf16;
    if (form_.isApproximate) shareWithShortcut(lowering_, product_.input, input);
    return Expr::reduced(DType::F32);
  }

  BufferId packPairs() {
    Shape words = axes_;
    words.back() = Sym::index("word", ceilDiv(depth_, 2));
    const Expr word =
        bf16Word([&](const Sym& k) { return substitute(form_.right.value, Shape{axes_.back()}, Shape{k}); },
                 words.back() * 2, depth_);
    Nest pack = packingNest(program_, words,
                            {.format = kBf16Pairs, .columnDim = axes_.size() - nest_.serialAxes.size() - 1},
                            word, lowering_.node->name);
    const BufferId packed = pack.stores[0].target->buffer;
    lowering_.add(std::move(pack));
    return packed;
  }

  bool fitsIntegerSums(const MicroKernel& kernel) const {
    return takesWords(kernel.activations) &&
           (kernel.weights.group != 0 || countOf(nest_.serialAxes).value() <= kDeepestIntegerSum);
  }

  /// Than in groups of 8-bit levels, which no matrix unit takes.
  bool isFasterInBf16() const {
    constexpr int64_t kFewestRows = 32;
    return options_.quantization == Quantization::Int8 && options_.precision == Precision::Bf16 &&
           !options_.alwaysNarrows && options_.target.matrixProductFor(kBf16Pairs, kBf16Pairs) != nullptr &&
           estimatePoints(ProductAxes(nest_).rows) >= kFewestRows;
  }

  std::optional<Expr> quantize() {
    const bool hasGroups = isMatmul() && exactDiv(depth_, kGroupLength);
    const InputPlan* calibrated =
        options_.calibration == nullptr ? nullptr : options_.calibration->find(weight_->view);
    const bool fits = calibrated != nullptr && (calibrated->scaling != Scaling::Groups || hasGroups) &&
                      (calibrated->means.empty() || depth_ == calibrated->means.size());
    InputPlan atRunTime{.scaling = hasGroups ? Scaling::Groups : Scaling::Rows};
    if (!fits && hasGroups && options_.quantization == Quantization::Int8)
      atRunTime.smoothing = smoothingFromGains(lowering_, *product_.input.node);
    const InputPlan& plan = fits ? *calibrated : atRunTime;
    if (plan.scaling == Scaling::None || (fits && plan.scaling == Scaling::Groups && isFasterInBf16()))
      return std::nullopt;
    // An embedding's errors reach every layer, so one that is tied to this weight keeps eight bits.
    const bool inGroups = plan.scaling == Scaling::Groups;
    const bool isTied = lowering_.gatheredWeights.contains(weight_->view.storage().get());
    const MicroKernel kernel =
        *chooseMicroKernel(inGroups && !isTied ? options_.quantization : Quantization::Int8, inGroups,
                           options_.target, isTied ? 0 : plan.spareBits);
    const auto packed =
        fitsIntegerSums(kernel) ? quantizeWeight(program_, *weight_, kernel, plan) : std::nullopt;
    if (!packed) return std::nullopt;
    form_.isApproximate = true;
    return inIntegers(kernel, *packed, plan);
  }

  Expr inIntegers(const MicroKernel& kernel, BufferId packed, const InputPlan& plan) {
    const Encoding encoding = *program_.buffers[packed].encoding;
    const Staged input =
        stageLevels(lowering_, product_.input, kernel.activations, kernel.weights, plan, encoding.smoothing);
    setOperands(input, kernel.activations, packed);
    if (form_.isApproximate && plan.scaling == Scaling::Fixed)
      shareWithShortcut(lowering_, product_.input, input, encoding.smoothing);
    form_.accumulator = DType::I32;
    Shape row = product_.inputAt;
    if (encoding.format.group != 0) row.back() = nest_.serialAxes.front();
    const auto ofColumn = [&](BufferId buffer) { return program_.load(buffer, encoding.columnAt(axes_)); };
    const Expr scale = Expr::cast(program_.load(*encoding.scales, encoding.scaleAt(axes_)), DType::F32);
    Expr result = Expr::reduced(DType::F32);
    if (encoding.format.group != 0) {
      form_.groupScale = apply(ScalarOp::Mul, input.step->at(row), scale);
      if (input.start) form_.groupStart = input.start->at(row);
    } else {
      Expr sum = Expr::reduced(DType::I32);
      if (input.zero)
        sum = apply(ScalarOp::Sub, sum, apply(ScalarOp::Mul, input.zero->at(row), ofColumn(*encoding.sums)));
      result =
          apply(ScalarOp::Mul, apply(ScalarOp::Mul, Expr::cast(sum, DType::F32), input.step->at(row)), scale);
    }
    return encoding.corrections ? apply(ScalarOp::Add, result, ofColumn(*encoding.corrections)) : result;
  }

  /// A model that was quantized before it was exported dequantizes its weights, and perhaps its activations.
  std::optional<Expr> keepQuantized() {
    const MicroKernel kernel = *chooseMicroKernel(Quantization::Int8, false, options_.target);
    if (const auto plan = planInGraph(*product_.input.node); plan && fitsIntegerSums(kernel)) {
      if (const auto packed = keepIntegers(program_, *weight_, kernel.weights))
        return inIntegers(kernel, *packed, *plan);
    }
    if (!isMatmul()) return std::nullopt;
    for (const Format& format : {kInt4, kInt8, kInt8.inGroups(kGroupLength)}) {
      if (const auto packed = keepIntegers(program_, *weight_, format)) return decoded(*packed);
    }
    return std::nullopt;
  }

  /// Multiplies floats by weights that are unpacked in registers.
  Expr decoded(BufferId packed) {
    const Encoding encoding = *program_.buffers[packed].encoding;
    form_.left = {loaded(lowering_, lowering_.values.at(product_.input.node)).at(product_.inputAt)};
    form_.right = {program_.decode(packed, axes_), encoding.format};
    return Expr::reduced(DType::F32);
  }

  Lowering& lowering_;
  Program& program_;
  const Options& options_;
  Product product_;
  Nest& nest_;
  Contraction& form_;
  std::optional<Weight> weight_;
  /// The second operand's indices.
  Shape axes_;
  Sym depth_;
};

}  // namespace

bool multipliesBf16(const Lowering& lowering, bool isBf16) {
  return (isBf16 || lowering.options.precision == Precision::Bf16) &&
         chooseMicroKernel(Quantization::None, false, lowering.options.target).has_value();
}

std::optional<Lowered> lowerEncoded(Lowering& lowering, Product product) {
  if (countOf(product.nest.axes) == 0) return std::nullopt;
  if (!lowering.options.target.readsPanels) return lowerStaged(lowering, std::move(product));
  return Encoder(lowering, std::move(product)).run();
}

}  // namespace ingot::loop
