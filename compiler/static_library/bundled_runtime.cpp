// ccache:disable, because it does not see the files that the assembler reads.
#include "compiler/static_library/bundled_runtime.h"

// g++ 12 lacks #embed.
// clang-format off
asm(".pushsection .rodata\n"
    ".balign 8\n"
    "ingot_bundled_archive:\n"
    ".incbin \"" INGOT_RUNTIME_ARCHIVE "\"\n"
    "ingot_bundled_header:\n"
    ".incbin \"" INGOT_RUNTIME_HEADER "\"\n"
    "ingot_bundled_end:\n"
    ".popsection\n");
// clang-format on

#pragma GCC visibility push(hidden)
extern "C" const char ingot_bundled_archive[], ingot_bundled_header[], ingot_bundled_end[];
#pragma GCC visibility pop

namespace ingot {

std::string_view bundledRuntimeHeader() { return {&ingot_bundled_header[0], &ingot_bundled_end[0]}; }

std::string_view bundledRuntimeArchive() { return {&ingot_bundled_archive[0], &ingot_bundled_header[0]}; }

}  // namespace ingot
