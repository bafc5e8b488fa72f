#include "compiler/files/file_kind.h"

#include <algorithm>

#include "compiler/files/zip_archive.h"
#include "ir/support/error.h"
#include "runtime/format.h"

namespace ingot {
namespace {

using namespace std::string_view_literals;

FileKind identifyZip(const InputFile& file) {
  const ZipArchive archive(file);
  const auto has = [&](std::string_view part) {
    return std::ranges::any_of(archive.names(), [&](const std::string& name) {
      return ("/" + name).find(part) != std::string::npos;
    });
  };
  const auto isArray = [](const std::string& name) { return name.ends_with(".npy"); };
  if (std::ranges::all_of(archive.names(), isArray)) return FileKind::Npz;
  const auto isProgram = [](const std::string& name) {
    return ("/" + name).find("/models/") != std::string::npos && name.ends_with(".json");
  };
  if (has("/archive_format") && std::ranges::any_of(archive.names(), isProgram)) return FileKind::Pt2;
  if (has("/data/aotinductor/")) return FileKind::AotInductorPackage;
  if (has("/serialized_exported_program.json")) return FileKind::LegacyExport;
  if (has("/constants.pkl")) return FileKind::TorchScript;
  return has("/data.pkl") ? FileKind::TorchSave : FileKind::OtherZip;
}

FileKind identifyText(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
  if (text.empty()) return FileKind::Empty;
  if (text.starts_with("version https://git-lfs")) return FileKind::GitLfsPointer;
  if (text.starts_with("<!") || text.starts_with("<html")) return FileKind::Html;
  return text.starts_with('{') ? FileKind::Json : FileKind::Text;
}

std::string_view describe(FileKind kind) {
  switch (kind) {
    case FileKind::Pt2: return "a model saved by torch.export.save";
    case FileKind::Json: return "JSON";
    case FileKind::Text: return "plain text";
    case FileKind::Artifact: return "a compiled Ingot artifact";
    case FileKind::Safetensors: return "a safetensors file, which holds tensors but no graph";
    case FileKind::Npy:
    case FileKind::Npz: return "a NumPy file, which holds tensors but no graph";
    case FileKind::Empty: return "an empty file";
    case FileKind::Onnx: return "an ONNX model";
    case FileKind::Gguf: return "a GGUF model";
    case FileKind::TorchSave: return "a pickle such as torch.save writes, which Ingot never executes";
    case FileKind::TorchScript: return "a TorchScript archive";
    case FileKind::AotInductorPackage:
      return "an AOTInductor package, which holds compiled code but no graph";
    case FileKind::LegacyExport: return "an export in the layout of PyTorch 2.7 or older";
    case FileKind::GitLfsPointer:
      return "a Git LFS pointer; `git lfs pull` fetches the file that it stands for";
    case FileKind::Html: return "a web page, perhaps from a failed download";
    case FileKind::Utf16Text: return "UTF-16 text; save it as UTF-8";
    case FileKind::Compressed: return "a compressed file; unpack it first";
    case FileKind::OtherZip: return "a zip archive of something else";
    case FileKind::Unknown: break;
  }
  return "a file of an unknown kind";
}

/// Empty where the description says it all.
std::string_view advice(FileKind kind) {
  switch (kind) {
    case FileKind::Onnx:
    case FileKind::Gguf:
    case FileKind::TorchScript:
    case FileKind::AotInductorPackage:
      return "export the original PyTorch module: torch.export.save(torch.export.export(module, args), path)";
    case FileKind::TorchSave:
      return "load it in Python, then save a module with torch.export.save(torch.export.export(module, "
             "args), "
             "path), or tensors with safetensors.torch.save_file";
    case FileKind::LegacyExport: return "export it again with PyTorch 2.11 or newer";
    case FileKind::OtherZip: return "if the file that you want is inside, unpack it first";
    default: return {};
  }
}

}  // namespace

FileKind identifyStart(std::string_view start) {
  const std::string_view head = start.substr(0, 4096);
  const auto startsWithAny = [&](std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(marks, [&](std::string_view mark) { return head.starts_with(mark); });
  };
  // A safetensors file starts with a length, whose low bytes may look like any short signature.
  if (head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv) return FileKind::Safetensors;
  if (startsWithAny({"PK\3\4", "PK\5\6"})) return FileKind::OtherZip;
  if (head.starts_with(std::string_view(format::kMagic.data(), format::kMagic.size())))
    return FileKind::Artifact;
  if (head.starts_with("\x93NUMPY")) return FileKind::Npy;
  if (head.starts_with("GGUF")) return FileKind::Gguf;
  if (startsWithAny({"\x80\2", "\x80\3", "\x80\4", "\x80\5"})) return FileKind::TorchSave;
  if (startsWithAny({"\xff\xfe", "\xfe\xff"})) return FileKind::Utf16Text;
  if (startsWithAny({"\x1f\x8b", "\x28\xb5\x2f\xfd",
                     "\xfd"
                     "7zXZ"}))
    return FileKind::Compressed;
  // ONNX is a protocol buffer: field 1 is a small version number, followed by the producer or the graph.
  if (head.size() > 2 && head[0] == '\x08' &&
      "\x12\x1a\x22\x28\x32\x3a\x42"sv.find(head[2]) != std::string_view::npos) {
    return FileKind::Onnx;
  }
  return head.find('\0') == std::string_view::npos ? identifyText(start) : FileKind::Unknown;
}

FileKind identify(const InputFile& file) {
  const FileKind kind = identifyStart(file.text());
  return kind == FileKind::OtherZip ? identifyZip(file) : kind;
}

void refuseFile(FileKind kind, std::string_view expected) {
  const std::string_view remedy = advice(kind);
  fail("expected {}, but this is {}{}{}", expected, describe(kind), remedy.empty() ? "" : "; ", remedy);
}

}  // namespace ingot
