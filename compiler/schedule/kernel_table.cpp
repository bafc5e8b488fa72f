#include "compiler/schedule/kernel_table.h"

#include "ir/support/error.h"

namespace ingot {

std::vector<KernelUse> KernelTable::add(const loop::Program& program) {
  std::vector<KernelUse> uses;
  for (const loop::Kernel& kernel : program.kernels) {
    KernelUse& use = uses.emplace_back(KernelUse{.signature = loop::signatureOf(kernel)});
    if (kernel.nests.front().is<loop::HostCall>()) continue;
    const auto [entry, isNew] = positions_.try_emplace(loop::Identity(use.signature), kernels_.size());
    use.kernel = entry->second;
    if (!isNew) continue;
    names_.push_back(fmt::format("{}_{}", kernel.leader().formName(), kernels_.size()));
    kernels_.push_back(use.signature);
  }
  return uses;
}

std::optional<size_t> KernelTable::positionInName(const std::string& function) {
  const size_t digit = function.find_first_of("0123456789");
  return digit == std::string::npos ? std::nullopt
                                    : std::optional(std::strtoul(&function[digit], nullptr, 10));
}

void KernelTable::setHint(size_t kernel, const loop::PlanHint& hint) {
  for (loop::Nest& nest : kernels_[kernel].kernel.nests) {
    if (auto* form = std::get_if<loop::Contraction>(&nest.form)) form->hint = hint;
  }
}

}  // namespace ingot
