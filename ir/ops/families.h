// The families of ATen operators, each in a file of its own, and what all of them are written with.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ir/dispatch/functions.h"
#include "ir/dispatch/operator.h"
#include "ir/ops/promotion.h"
#include "ir/ops/shapes.h"

namespace ingot::ops {

using Tensors = std::vector<Tensor>;
/// The type of a parameter that does not affect the result, such as `pin_memory`.
using Ignored = const Arg&;

void addActivationOperators(OperatorTable& table);
void addArithmeticOperators(OperatorTable& table);
void addAttentionOperators(OperatorTable& table);
void addBackwardOperators(OperatorTable& table);
void addBesselOperators(OperatorTable& table);
void addBitPatternOperators(OperatorTable& table);
void addConvolutionOperators(OperatorTable& table);
void addCopyOperators(OperatorTable& table);
void addDataDependentOperators(OperatorTable& table);
void addDecompositionOperators(OperatorTable& table);
void addDetectionOperators(OperatorTable& table);
void addDropoutOperators(OperatorTable& table);
void addEinsumOperators(OperatorTable& table);
void addEmbeddingOperators(OperatorTable& table);
void addFactoryOperators(OperatorTable& table);
void addFourierOperators(OperatorTable& table);
void addFusedLayerOperators(OperatorTable& table);
void addGammaOperators(OperatorTable& table);
void addGaussianOperators(OperatorTable& table);
void addGeometryOperators(OperatorTable& table);
void addHistogramOperators(OperatorTable& table);
void addIndexingOperators(OperatorTable& table);
void addInterpolationOperators(OperatorTable& table);
void addIterativeOperators(OperatorTable& table);
void addJoinOperators(OperatorTable& table);
void addLogicOperators(OperatorTable& table);
void addLossOperators(OperatorTable& table);
void addMatmulOperators(OperatorTable& table);
void addMatrixOperators(OperatorTable& table);
void addNormalizationOperators(OperatorTable& table);
void addPaddingOperators(OperatorTable& table);
void addPolynomialOperators(OperatorTable& table);
void addPoolingOperators(OperatorTable& table);
void addPrimsOperators(OperatorTable& table);
void addQuantizationOperators(OperatorTable& table);
void addRandomOperators(OperatorTable& table);
void addRecurrentOperators(OperatorTable& table);
void addReductionOperators(OperatorTable& table);
void addSamplingOperators(OperatorTable& table);
void addScanOperators(OperatorTable& table);
void addSequenceOperators(OperatorTable& table);
void addSizeOperators(OperatorTable& table);
void addSolverOperators(OperatorTable& table);
void addSortOperators(OperatorTable& table);
void addSplitOperators(OperatorTable& table);
void addStatisticsOperators(OperatorTable& table);
void addUnaryOperators(OperatorTable& table);
void addViewOperators(OperatorTable& table);
void addWindowOperators(OperatorTable& table);
/// These come after the operators that they build on. `generic` names those whose bodies suit complex
/// numbers.
void addComplexOperators(OperatorTable& table, std::set<std::string, std::less<>> generic);
void addForeachOperators(OperatorTable& table);
void addSynonyms(OperatorTable& table);

/// "add" for "aten.add_.Tensor".
std::string_view plainName(std::string_view target);

/// Adds `name(Tensor self)`.
OperatorTable::Entry addUnary(OperatorTable& table, std::string_view name,
                              std::function<Tensor(const Tensor&)> body);
/// Adds `name(Tensor self, OtherType other)`. `name` may carry an overload: "mul.Scalar".
OperatorTable::Entry addBinary(OperatorTable& table, std::string_view name,
                               std::function<Tensor(const Tensor&, const Tensor&)> body,
                               std::string_view otherType = "Tensor");
/// Adds `name.Tensor` and `name.Scalar`, each with its in-place form. Gives the first.
OperatorTable::Entry addBinaryOverloads(OperatorTable& table, std::string_view name,
                                        const std::function<Tensor(const Tensor&, const Tensor&)>& body);

}  // namespace ingot::ops
