#include "ir/ops/families.h"

namespace ingot {
namespace ops {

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
  ops::addActivationOperators(table);
  ops::addArithmeticOperators(table);
  ops::addAttentionOperators(table);
  ops::addBackwardOperators(table);
  ops::addBesselOperators(table);
  ops::addBitPatternOperators(table);
  ops::addConvolutionOperators(table);
  ops::addCopyOperators(table);
  ops::addDataDependentOperators(table);
  ops::addDropoutOperators(table);
  ops::addEinsumOperators(table);
  ops::addEmbeddingOperators(table);
  ops::addFactoryOperators(table);
  ops::addGammaOperators(table);
  ops::addGaussianOperators(table);
  ops::addGeometryOperators(table);
  ops::addIndexingOperators(table);
  ops::addInterpolationOperators(table);
  ops::addJoinOperators(table);
  ops::addLogicOperators(table);
  ops::addLossOperators(table);
  ops::addMatmulOperators(table);
  ops::addMatrixOperators(table);
  ops::addNormalizationOperators(table);
  ops::addPaddingOperators(table);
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
  ops::addSizeOperators(table);
  ops::addSortOperators(table);
  ops::addSplitOperators(table);
  ops::addStatisticsOperators(table);
  ops::addUnaryOperators(table);
  ops::addViewOperators(table);
  ops::addForeachOperators(table);
  ops::addSynonyms(table);
}

}  // namespace ingot
