#include "ir/loop/verify.h"

#include <algorithm>

#include "ir/support/error.h"

namespace ingot::loop {
namespace {

struct NestVerifier {
  const Program& program;
  const Nest& nest;
  std::string_view lastPass;

  void require(bool holds, std::string_view rule) const {
    if (!holds) bug("after {}, {}:\n{}", lastPass, rule, toString(Kernel{.nests = {nest}}));
  }

  void checkIndex(const Sym& index, const Expr& node) const {
    forEachLeaf(index, [&](const Sym& leaf) {
      if (leaf.asAtom()->kind != Atom::Kind::Index) return;
      const auto operand = indirectOperand(*leaf.asAtom());
      require(operand ? *operand < node->operands.size()
                      : std::ranges::count(nest.axes, leaf) + std::ranges::count(nest.serialAxes, leaf) == 1,
              "an index is not exactly one of the nest's axes");
    });
  }

  void checkNode(const Expr& node) const {
    checkIndex(node->integer, node);
    for (const Sym& index : node->indices) checkIndex(index, node);
    require(node->fault < std::ssize(program.faults), "a check has no message");
    require(node->kind != Expr::Kind::Reduced || !nest.is<Pointwise, Update>(), "nothing is reduced");
    if (node->kind == Expr::Kind::Apply && arity(node->op) > 1)
      require(node->operands.back()->dtype == node->operands.rbegin()[1]->dtype, "operands differ in type");
    if (!node.isLoad()) return;
    require(node->buffer >= 0 && node->buffer < std::ssize(program.buffers), "a buffer does not exist");
    const Buffer& buffer = program.buffers[node->buffer];
    require(node->dtype == buffer.dtype ||
                (isInteger(node->dtype) && byteSize(buffer.dtype) < byteSize(node->dtype)),
            "a load has neither its buffer's type nor that of a word");
    require(node->indices.size() == buffer.sizes.size() || node->indices.size() == 1,
            "a load has the wrong number of indices");
  }

  void run(std::vector<bool>& isWritten) const {
    forEachNode(nest.expressions(), [&](const Expr& node) { checkNode(node); });
    require(!nest.is<Pointwise>() || nest.serialAxes.empty(), "a pointwise nest has serial axes");
    require(!nest.is<Scan, Sort>() || nest.serialAxes.size() == 1, "there is not one serial axis");
    if (const auto* form = std::get_if<Contraction>(&nest.form)) {
      require(!dependsOn(form->left.value, nest.axes.back()), "the first operand depends on the columns");
      require(isFloat(form->accumulator) == isFloat(form->left.format.element),
              "the accumulator does not fit the operands");
    }
    for (const Expr& load : nest.reads()) {
      const Buffer& buffer = program.buffers[load->buffer];
      require(buffer.role != Buffer::Role::Temporary || isWritten[load->buffer] || product(buffer.sizes) == 0,
              "a temporary is read before it is written");
    }
    for (const Store& store : nest.stores) {
      require(store.target.isLoad() && store.target->dtype == store.value->dtype,
              "a store does not fit its target");
      const Buffer& buffer = program.buffers[store.target->buffer];
      require(buffer.role != Buffer::Role::Weight || !buffer.data.defined(), "a weight is written");
      isWritten[store.target->buffer] = true;
    }
  }
};

}  // namespace

void verify(const Program& program, std::string_view lastPass) {
  std::vector<bool> isWritten(program.buffers.size());
  for (const Nest& nest : program.nests) NestVerifier{program, nest, lastPass}.run(isWritten);
  for (const Kernel& kernel : program.kernels) {
    for (const Nest& nest : kernel.nests) NestVerifier{program, nest, lastPass}.run(isWritten);
  }
}

}  // namespace ingot::loop
