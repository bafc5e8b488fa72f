#include "compiler/files/subprocess.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <memory>

#include "ir/support/error.h"

namespace ingot {

std::optional<std::string> runProgram(std::vector<std::string> arguments, std::string_view input) {
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;
  const std::string& name = arguments.front();
  const File in(::fdopen(::memfd_create("input", MFD_CLOEXEC), "w+"), std::fclose);
  const File out(::fdopen(::memfd_create("output", MFD_CLOEXEC), "w+"), std::fclose);
  if (!in || !out || std::fwrite(input.data(), 1, input.size(), in.get()) != input.size() ||
      std::fseek(in.get(), 0, SEEK_SET) != 0)
    fail("cannot hand {} its input: {}", name, std::strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ::fileno(in.get()), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ::fileno(out.get()), STDOUT_FILENO);
  std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, name.c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return std::nullopt;
  int status = 0;
  if (::waitpid(child, &status, 0) != child || status != 0) fail("{} failed", name);
  std::string output(static_cast<size_t>(::lseek(::fileno(out.get()), 0, SEEK_END)), '\0');
  if (::pread(::fileno(out.get()), output.data(), output.size(), 0) != std::ssize(output))
    fail("cannot read what {} wrote", name);
  return output;
}

}  // namespace ingot
