#include "ir/primitives/primitives.h"

#include <algorithm>
#include <array>

#include "ir/primitives/primitive_rules.h"
#include "ir/support/error.h"

namespace ingot {
namespace {

struct Definition {
  std::string_view target;
  std::string_view signature;
};

constexpr auto kDefinitions = std::to_array<Definition>({
    {"prim.full", "(SymInt[] size, Scalar value, ScalarType dtype, Device device) -> Tensor"},
    {"prim.iota", "(SymInt size, Device device) -> Tensor"},
    {"prim.map", "(str function, Tensor[] operands, ScalarType dtype) -> Tensor"},
    {"prim.reduce", "(Tensor self, str combiner, int[] dims) -> Tensor"},
    {"prim.scan", "(Tensor self, str combiner, int dim) -> Tensor"},
    {"prim.sort", "(Tensor self, int dim, bool descending) -> Tensor"},
    {"prim.copy", "(Tensor self, SymInt[] strides) -> Tensor"},
    {"prim.write", "(Tensor(a!) self, Tensor source) -> Tensor(a!)"},
    {"prim.reshape", "(Tensor(a) self, SymInt[] size) -> Tensor(a)"},
    {"prim.permute", "(Tensor(a) self, int[] dims) -> Tensor(a)"},
    {"prim.expand", "(Tensor(a) self, SymInt[] size) -> Tensor(a)"},
    {"prim.slice", "(Tensor(a) self, int dim, SymInt start, SymInt length, SymInt step) -> Tensor(a)"},
    {"prim.affine", "(Tensor(a) self, SymInt[] size, SymInt[] offsets, SymInt[] steps) -> Tensor(a)"},
    {"prim.overwrite", "(Tensor self, Tensor source, SymInt[] offsets, SymInt[] steps) -> Tensor"},
    {"prim.pad", "(Tensor self, SymInt[] before, SymInt[] after, Scalar value) -> Tensor"},
    {"prim.concat", "(Tensor[] tensors, int dim) -> Tensor"},
    {"prim.gather", "(Tensor self, Tensor[] indices, bool wrap) -> Tensor"},
    {"prim.scatter", "(Tensor self, Tensor[] indices, Tensor source, str? combiner, bool wrap) -> Tensor"},
    {"prim.matmul", "(Tensor self, Tensor other, bool widens=False, bool exact=False) -> Tensor"},
    {"prim.convolution", "(Tensor input, Tensor weight, int[] stride, int[] dilation, int groups) -> Tensor"},
    {"prim.attention",
     "(Tensor query, Tensor key, Tensor value, Tensor? bias, float scale, bool causal, Tensor? kept, bool "
     "safe) -> Tensor"},
    {"prim.complex", "(Tensor real, Tensor imag) -> Tensor"},
    {"prim.part", "(Tensor self, bool imaginary) -> Tensor"},
    {"prim.assert_true", "(Tensor condition, str message) -> Tensor"},
    {"prim.bind_size", "(Tensor self, SymInt symbol) -> Tensor"},
    {"prim.host_call",
     "(str kernel, Tensor?[] inputs, ScalarType[] dtypes, SymInt[][] sizes, int result) -> Tensor"},
    {"prim.check", "(SymBool condition, str message) -> ()"},
});
static_assert(kDefinitions.size() == static_cast<size_t>(Primitive::Check) + 1);

}  // namespace

std::string_view targetOf(Primitive primitive) { return kDefinitions[static_cast<size_t>(primitive)].target; }

std::string schemaOf(Primitive primitive) {
  const auto& [target, signature] = kDefinitions[static_cast<size_t>(primitive)];
  return fmt::format("prim::{}{}", target.substr(target.find('.') + 1), signature);
}

std::optional<Primitive> primitiveFromTarget(std::string_view target) {
  const auto index = std::ranges::find(kDefinitions, target, &Definition::target) - kDefinitions.begin();
  if (index == std::ssize(kDefinitions)) return std::nullopt;
  return static_cast<Primitive>(index);
}

ScalarOp toScalarOp(const Arg& name) {
  const auto op = scalarOpFromName(name.toString());
  if (!op) fail("there is no scalar function '{}'", name.toString());
  return *op;
}

Combiner toCombiner(const Arg& name) {
  const auto combiner = combinerFromName(name.toString());
  if (!combiner) fail("there is no combiner '{}'", name.toString());
  return *combiner;
}

}  // namespace ingot
