// Telling what a file is from its content.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/files/input_file.h"

namespace ingot {

enum class FileKind : uint8_t {
  Pt2,
  Json,
  Text,
  Artifact,
  Safetensors,
  Npy,
  Npz,
  // Recognized only so that the error can say what to do.
  Empty,
  Onnx,
  Gguf,
  TorchSave,
  TorchScript,
  AotInductorPackage,
  LegacyExport,
  GitLfsPointer,
  Html,
  Utf16Text,
  Compressed,
  OtherZip,
  Unknown,
};

/// From a file's first bytes. Every zip archive is OtherZip.
FileKind identifyStart(std::string_view start);

/// Throws Error for a zip archive that is cut short.
FileKind identify(const InputFile& file);

/// Throws an Error that says what the file is, that `expected` ("a model") was wanted, and what to do.
[[noreturn]] void refuseFile(FileKind kind, std::string_view expected);

}  // namespace ingot
