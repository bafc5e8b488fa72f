#include "runtime/cuda/loaded.h"

#include <cstring>
#include <string>

#include "runtime/cuda/abi.h"
#include "runtime/cuda/matmul.h"
#include "runtime/failure.h"

namespace ingot::rt::cuda {

Loaded::Loaded(const Manifest& manifest, std::span<const std::byte> file, std::span<std::byte*> weights)
    : manifest_(manifest), scope_(device_) {
  chooseVariant();
  // Later versions have a kernel to run instead.
  if (manifest.header.kernelAbi < 4 &&
      std::ranges::count(manifest.steps, format::Step::Kind::LibraryCall, &format::Step::kind) > 0)
    blas();
  loadModules(file.subspan(variant_->imageOffset, variant_->imageBytes));
  placeTensors(
      manifest.weights, [](const format::Data& data) { return data.isStored(); }, "the weights", stored_,
      weights);
  for (size_t i = 0; i < weights.size(); ++i) {
    const format::Data& data = manifest.weights[i];
    if (data.isStored())
      copy(weights[i], file.data() + manifest.header.weightsOffset + data.offset, data.bytes, nullptr);
  }
  wait(nullptr);
  scope_.reset();
}

Loaded::~Loaded() { scope_.emplace(device_); }

void Loaded::placePreparedWeights(std::span<std::byte*> weights) {
  const Device::Scope scope(device_);
  placeTensors(
      manifest_.weights, [](const format::Data& data) { return !data.isStored(); }, "the weights", prepared_,
      weights);
  // Saving stores the gaps that a layout leaves, too.
  check(driver().cuMemsetD8Async(prepared_.data(), 0, prepared_.bytes().size(), nullptr), "clear memory");
  wait(nullptr);
}

void Loaded::chooseVariant() {
  std::string names;
  for (const format::Variant& variant : manifest_.variants) {
    if (device_.canRun(manifest_, variant)) {
      variant_ = &variant;
      return;
    }
    names.append(names.empty() ? "" : ", ").append(manifest_.text(variant.cpu));
  }
  fail(INGOT_ERROR_UNSUPPORTED,
       "this GPU is an sm_%d, but the artifact has code only for %s; compile it with --arch sm_%d",
       device_.capability(), names.c_str(), device_.capability());
}

void Loaded::loadModules(std::span<const std::byte> image) {
  const auto requireRoom = [&](uint64_t offset, size_t bytes) {
    if (offset > image.size() || bytes > image.size() - offset)
      fail(INGOT_ERROR_ARTIFACT, "the artifact is damaged: bad CUDA kernel");
  };
  std::optional<uint64_t> latest;
  for (const uint64_t offset : format::part(manifest_.kernelOffsets, variant_->kernelOffsets)) {
    abi::cuda::Kernel kernel;
    const size_t recordBytes =
        manifest_.header.kernelAbi < 4 ? offsetof(abi::cuda::Kernel, sharedBytes) : sizeof kernel;
    requireRoom(offset, recordBytes);
    std::memcpy(static_cast<void*>(&kernel), &image[offset], recordBytes);
    const char* name = manifest_.text(manifest_.kernels[functions_.size()].name);
    Function& function =
        functions_.emplace_back(Function{.threads = static_cast<unsigned>(kernel.threads),
                                         .sharedBytes = static_cast<unsigned>(kernel.sharedBytes)});
    if (kernel.threads == 0) continue;
    // The kernels of a module are neighbours.
    if (latest != kernel.module) {
      requireRoom(kernel.module, sizeof(abi::cuda::Module) + 1);
      void* module = nullptr;
      check(driver().cuModuleLoadData(&module, &image[kernel.module + sizeof(abi::cuda::Module)]),
            "load the artifact's code");
      modules_.push_back(Handle(module, driver().cuModuleUnload));
      latest = kernel.module;
    }
    check(driver().cuModuleGetFunction(&function.handle, modules_.back().get(), name), "find a kernel");
    if (function.sharedBytes != 0) {
      check(driver().cuFuncSetAttribute(function.handle, kMostDynamicShared,
                                        static_cast<int>(function.sharedBytes)),
            "give a kernel its shared memory");
    }
  }
}

const Function* Loaded::failureReport() const {
  const bool hasOne =
      !functions_.empty() && std::strcmp(manifest_.text(manifest_.kernels[functions_.size() - 1].name),
                                         abi::cuda::kFailureReport) == 0;
  return hasOne ? &functions_.back() : nullptr;
}

}  // namespace ingot::rt::cuda
