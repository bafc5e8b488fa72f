#include "compiler/cache/build_identity.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "runtime/memory.h"

namespace ingot {
namespace {

using Segment = ElfW(Phdr);

std::span<const Segment> segmentsOf(const dl_phdr_info& object) {
  return {object.dlpi_phdr, object.dlpi_phnum};
}

bool holds(const dl_phdr_info& object, uintptr_t address) {
  return std::ranges::any_of(segmentsOf(object), [&](const Segment& segment) {
    return segment.p_type == PT_LOAD && address - (object.dlpi_addr + segment.p_vaddr) < segment.p_memsz;
  });
}

/// Empty if there is none. Read from memory, because the file may have been replaced since it was loaded.
std::string_view buildIdOf(const dl_phdr_info& object) {
  for (const Segment& segment : segmentsOf(object)) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t alignment = std::max<size_t>(segment.p_align, 4);
    std::string_view notes(reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr),
                           segment.p_memsz);
    for (ElfW(Nhdr) note; notes.size() >= sizeof note;) {
      std::memcpy(&note, notes.data(), sizeof note);
      const size_t start = rt::roundUp(sizeof note + note.n_namesz, alignment);
      if (start + note.n_descsz > notes.size()) break;
      if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU"))
        return notes.substr(start, note.n_descsz);
      notes.remove_prefix(std::min(rt::roundUp(start + note.n_descsz, alignment), notes.size()));
    }
  }
  return {};
}

struct Identity {
  std::string compiler;
  std::string libraries;
};

int visit(dl_phdr_info* object, size_t /*size*/, void* found) {
  Identity& identity = *static_cast<Identity*>(found);
  const std::string_view path = object->dlpi_name;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (holds(*object, reinterpret_cast<uintptr_t>(&visit))) {
    identity.compiler = buildIdOf(*object);
  } else if (name.starts_with("libLLVM") || name.starts_with("libMLIR")) {
    identity.libraries.append(name).append(buildIdOf(*object));
  }
  return 0;
}

}  // namespace

std::optional<std::string> buildIdentity() {
  Identity identity;
  dl_iterate_phdr(visit, &identity);
  if (identity.compiler.empty()) return std::nullopt;
  return identity.compiler + identity.libraries;
}

}  // namespace ingot
