// What to compile, and how.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/files/tensor_file.h"
#include "ir/graph/graph.h"
#include "passes/loop/options.h"

namespace ingot {

namespace loop {
struct Program;
}

enum class DeviceKind : uint8_t { Cpu, Cuda };

struct CompileOptions {
  /// "native" or an LLVM processor name such as "x86-64-v3". Empty means native.
  std::vector<std::string> cpus;
  /// Told of each stage as it starts, from the calling thread.
  std::function<void(std::string_view stage)> progress;
  DeviceKind device = DeviceKind::Cpu;
  /// For CUDA: "sm_80". Empty means sm_80 and sm_90.
  std::vector<std::string> architectures;
  /// Lets CUDA's tensor cores round the operands of f32 products to 10 bits.
  bool allowsTf32 = false;
  /// Leaves out what a checkpoint holds, to be given at load.
  bool externalWeights = false;
  loop::Quantization quantization = loop::Quantization::None;
  loop::Precision precision = loop::Precision::F32;
  /// Inputs of the first entry point, from which quantizing learns what its activations are like.
  std::vector<NamedTensors> samples;
  /// Times candidate plans on this machine, which must be able to run the artifact.
  bool tunes = false;
  /// The user's own notes, which the artifact carries.
  std::map<std::string, std::string> metadata;
  /// If it is not empty, it stands for the graphs and the samples in the cache, so that a caller can look for
  /// the artifact before it has made those.
  std::string sourceKey;
  /// For weights that are mapped from a checkpoint, and that the caller has no more use for.
  bool releasesWeights = false;
  /// For debugging: may change each program before its code is generated. Bypasses the cache.
  std::function<void(loop::Program&)> changeProgram;

  void announce(std::string_view stage) const {
    if (progress) progress(stage);
  }
};

struct EntryGraph {
  std::string name = "forward";
  const Graph* graph = nullptr;
  /// Of the PyTorch that exported it, if that is known.
  std::string torchVersion;
  /// What its user calls the size symbols.
  std::map<std::string, std::string> sizeNames;
};

}  // namespace ingot
