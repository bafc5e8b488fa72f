#include "compiler/files/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <tuple>
#include <vector>

#include "compiler/files/file_kind.h"
#include "compiler/files/limits.h"
#include "compiler/files/protected_inputs.h"
#include "ir/support/error.h"
#include "runtime/failure.h"
#include "runtime/mapped_file.h"

namespace ingot {
namespace {

[[noreturn]] void failToRead(const std::string& name) {
  const int code = errno;
  fail("cannot read {}: {}", name, std::generic_category().message(code));
}

/// Zero if the start is all that a refusal needs, as for /dev/zero.
uint64_t streamLimit(std::string_view start) {
  switch (identifyStart(start)) {
    case FileKind::OtherZip:
    case FileKind::Artifact:
    case FileKind::Safetensors:
    case FileKind::Npy: return limits::kPipedTensorBytes;
    case FileKind::Json:
    case FileKind::Text:
    case FileKind::Empty: return limits::kPipedTextBytes;
    default: return 0;
  }
}

InputFile readStream(int descriptor, const std::string& name) {
  // realloc moves a large block's pages, where a vector would need room for two copies.
  std::unique_ptr<char, decltype(&std::free)> buffer(nullptr, &std::free);
  size_t size = 0;
  uint64_t limit = limits::kPipedTextBytes;
  constexpr size_t kFirstCapacity = 1U << 16U;
  for (size_t capacity = 0; limit != 0;) {
    if (size == capacity) {
      capacity = std::min<uint64_t>(std::max(kFirstCapacity, capacity + (capacity / 2)), limit + 1);
      char* grown = static_cast<char*>(std::realloc(buffer.get(), capacity));
      if (grown == nullptr) failToRead(name);
      std::ignore = buffer.release();
      buffer.reset(grown);
    }
    const ssize_t count = ::read(descriptor, buffer.get() + size, capacity - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) failToRead(name);
    if (count > 0) size += static_cast<size_t>(count);
    if (size > limit) fail("{}: the stream is longer than the limit of {} bytes", name, limit);
    if (size == kFirstCapacity) limit = streamLimit({buffer.get(), size});
  }
  const std::span bytes(reinterpret_cast<std::byte*>(buffer.get()), size);
  return {name, bytes, std::move(buffer)};
}

InputFile mapOrRead(int descriptor, const std::string& name) {
  struct stat status = {};
  if (::fstat(descriptor, &status) != 0) failToRead(name);
  ProtectedInputs::add(status, name);
  if (!S_ISREG(status.st_mode) || status.st_size == 0 || descriptor == STDIN_FILENO)
    return readStream(descriptor, name);
  try {
    const auto file = std::make_shared<rt::MappedFile>(descriptor, rt::MappedFile::Access::Write);
    return {name, file->bytes(), file};
  } catch (const rt::Failure& failure) {
    fail("cannot read {}: {}", name, failure.what());
  }
}

}  // namespace

InputFile InputFile::open(const std::string& path) {
  if (path == "-") return mapOrRead(STDIN_FILENO, "<stdin>");
  int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) failToRead(path);
  const auto close = [](const int* open) { ::close(*open); };
  const std::unique_ptr<int, decltype(close)> closer(&descriptor, close);
  return mapOrRead(descriptor, path);
}

InputFile InputFile::read(const std::string& path) {
  const InputFile file = open(path);
  const std::shared_ptr<Storage> copy = Storage::allocate(static_cast<int64_t>(file.size()));
  std::ranges::copy(file.bytes(), copy->bytes.begin());
  return {file.name(), copy->bytes, copy};
}

void InputFile::requireAllIntact() {
  try {
    rt::MappedFile::requireAllIntact();
  } catch (const rt::Failure& failure) {
    throw Error(failure.what());
  }
}

InputFile InputFile::fromText(std::string name, std::string_view text) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(text));
  auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {std::move(name), *copy, copy};
}

InputFile InputFile::slice(uint64_t offset, uint64_t size) const {
  return {name_, limits::partOf(bytes_, offset, size), owner_};
}

std::shared_ptr<Storage> InputFile::toStorage(int64_t alignment) const {
  if (reinterpret_cast<uintptr_t>(bytes_.data()) % static_cast<uintptr_t>(alignment) == 0) {
    return std::make_shared<Storage>(Storage{.bytes = bytes_, .owner = owner_});
  }
  std::shared_ptr<Storage> copy = Storage::allocate(static_cast<int64_t>(size()));
  std::ranges::copy(bytes_, copy->bytes.begin());
  return copy;
}

}  // namespace ingot
