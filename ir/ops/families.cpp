#include "ir/ops/families.h"

namespace ingot {
namespace ops {

std::string_view plainName(std::string_view target) {
  target.remove_prefix(target.find('.') + 1);
  target = target.substr(0, target.find('.'));
  return target.ends_with('_') ? target.substr(0, target.size() - 1) : target;
}

OperatorTable::Entry addUnary(OperatorTable& table, std::string_view name,
                              std::function<Tensor(const Tensor&)> body) {
  return table.addUntyped(fmt::format("aten::{}(Tensor self) -> Tensor", name),
                          [body = std::move(body)](const Args& args) { return body(args[0].toTensor()); });
}

OperatorTable::Entry addBinary(OperatorTable& table, std::string_view name,
                               std::function<Tensor(const Tensor&, const Tensor&)> body,
                               std::string_view otherType) {
  return table.addUntyped(
      fmt::format("aten::{}(Tensor self, {} other) -> Tensor", name, otherType),
      [body = std::move(body)](const Args& args) { return body(args[0].toTensor(), args[1].toTensor()); });
}

OperatorTable::Entry addBinaryOverloads(OperatorTable& table, std::string_view name,
                                        const std::function<Tensor(const Tensor&, const Tensor&)>& body) {
  addBinary(table, fmt::format("{}.Scalar", name), body, "Scalar").inPlace();
  return addBinary(table, fmt::format("{}.Tensor", name), body).inPlace();
}

}  // namespace ops

void addAtenOperators(OperatorTable& table) {
  ops::addCopyOperators(table);
  ops::addEinsumOperators(table);
  ops::addFactoryOperators(table);
  ops::addFourierOperators(table);
  ops::addIndexingOperators(table);
  ops::addJoinOperators(table);
  ops::addMatmulOperators(table);
  ops::addPaddingOperators(table);
  ops::addSizeOperators(table);
  ops::addSplitOperators(table);
  ops::addViewOperators(table);
  // Those only move, add and multiply elements, or were written for complex numbers.
  std::set<std::string, std::less<>> generic;
  for (const auto& [target, op] : table.operators()) generic.emplace(ops::plainName(target));

  ops::addActivationOperators(table);
  ops::addArithmeticOperators(table);
  ops::addAttentionOperators(table);
  ops::addBackwardOperators(table);
  ops::addBesselOperators(table);
  ops::addBitPatternOperators(table);
  ops::addConvolutionOperators(table);
  ops::addDataDependentOperators(table);
  ops::addDecompositionOperators(table);
  ops::addDetectionOperators(table);
  ops::addDropoutOperators(table);
  ops::addEmbeddingOperators(table);
  ops::addFusedLayerOperators(table);
  ops::addGammaOperators(table);
  ops::addGaussianOperators(table);
  ops::addGeometryOperators(table);
  ops::addHistogramOperators(table);
  ops::addInterpolationOperators(table);
  ops::addIterativeOperators(table);
  ops::addLogicOperators(table);
  ops::addLossOperators(table);
  ops::addMatrixOperators(table);
  ops::addNormalizationOperators(table);
  ops::addPolynomialOperators(table);
  ops::addPoolingOperators(table);
  ops::addPrimsOperators(table);
  ops::addQuantizationOperators(table);
  ops::addRandomOperators(table);
  ops::addRecurrentOperators(table);
  ops::addReductionOperators(table);
  ops::addSamplingOperators(table);
  ops::addScanOperators(table);
  ops::addSequenceOperators(table);
  ops::addSolverOperators(table);
  ops::addSortOperators(table);
  ops::addStatisticsOperators(table);
  ops::addUnaryOperators(table);
  ops::addWindowOperators(table);

  ops::addComplexOperators(table, std::move(generic));
  ops::addForeachOperators(table);
  ops::addSynonyms(table);
}

}  // namespace ingot
