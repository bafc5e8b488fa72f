// The C API: checks pointers, and turns exceptions into statuses and messages.
#include <ingot/runtime.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <new>

#include "runtime/dlpack.h"
#include "runtime/handles.h"

using ingot::rt::Context;
using ingot::rt::fail;
using ingot::rt::Memory;
using ingot::rt::Program;
using ingot::rt::Source;

namespace {

struct DTypeInfo {
  const char* name;
  size_t size;
};

constexpr auto kDTypes = std::to_array<DTypeInfo>({{"b8", 1},
                                                   {"u8", 1},
                                                   {"i8", 1},
                                                   {"i16", 2},
                                                   {"i32", 4},
                                                   {"i64", 8},
                                                   {"f16", 2},
                                                   {"bf16", 2},
                                                   {"f32", 4},
                                                   {"f64", 8},
                                                   {"c64", 8},
                                                   {"c128", 16}});

DTypeInfo infoOf(ingot_dtype dtype) {
  const auto index = static_cast<size_t>(dtype);
  return index < kDTypes.size() ? kDTypes[index] : DTypeInfo{};
}

/// For use in a catch block. `path` may be null.
[[gnu::cold]] ingot_status reportException(std::span<char> message, const char* path) noexcept {
  const auto report = [&](ingot_status status, const char* cause) {
    std::snprintf(message.data(), message.size(), "%s%s%s", path != nullptr ? path : "",
                  path != nullptr ? ": " : "", cause);
    return status;
  };
  try {
    throw;
  } catch (const ingot::rt::Failure& failure) {
    return report(failure.status, failure.what());
  } catch (const std::exception&) {
    // The standard containers throw only when they cannot grow.
    return report(INGOT_ERROR_MEMORY, "out of memory");
  }
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(INGOT_ERROR_ARGUMENT, "the %s argument is null", name);
  return *pointer;
}

template <typename Action>
ingot_status attempt(ingot_context* context, Action action) noexcept {
  if (context == nullptr) return INGOT_ERROR_ARGUMENT;
  try {
    action(context->context);
    return INGOT_OK;
  } catch (const std::exception&) {
    return reportException(context->error, nullptr);
  }
}

template <typename Open>
ingot_status load(const char* path, uint32_t flags, ingot_program** program, char* message, size_t capacity,
                  Open open) noexcept {
  const std::span<char> text(message, message != nullptr ? capacity : 0);
  if (!text.empty()) text[0] = '\0';
  try {
    required(program, "program") = nullptr;
    if ((flags & ~(INGOT_LOAD_CHECK_WEIGHTS | INGOT_LOAD_BORROW | INGOT_LOAD_TRUST_WEIGHTS)) != 0) {
      fail(INGOT_ERROR_ARGUMENT, "unknown load flags 0x%x", flags);
    }
    const bool checks = (flags & INGOT_LOAD_CHECK_WEIGHTS) != 0 || (flags & INGOT_LOAD_TRUST_WEIGHTS) == 0;
    *program = new ingot_program{std::make_shared<Program>(open(), checks)};
    return INGOT_OK;
  } catch (const std::exception&) {
    return reportException(text, path);
  }
}

}  // namespace

const char* ingot_version(void) { return INGOT_VERSION; }
const char* ingot_dtype_name(ingot_dtype dtype) { return infoOf(dtype).name; }
size_t ingot_dtype_size(ingot_dtype dtype) { return infoOf(dtype).size; }

ingot_status ingot_program_load(const char* path, uint32_t flags, ingot_program** program, char* message,
                                size_t capacity) {
  return load(path, flags, program, message, capacity, [&] {
    const auto file = ingot::rt::MappedFile::open(&required(path, "path"));
    return Source{.bytes = file->bytes(), .owner = file, .file = file.get()};
  });
}

ingot_status ingot_program_load_memory(const void* bytes, size_t size, uint32_t flags,
                                       ingot_program** program, char* message, size_t capacity) {
  return load(nullptr, flags, program, message, capacity, [&] {
    const std::span given(static_cast<const std::byte*>(bytes), size);
    if (size != 0) required(given.data(), "bytes");
    if ((flags & INGOT_LOAD_BORROW) != 0 &&
        reinterpret_cast<uintptr_t>(bytes) % ingot::abi::kAlignment == 0) {
      return Source{.bytes = given};
    }
    const auto copy = std::make_shared<Memory>(Memory::allocate(size));
    std::ranges::copy(given, copy->data());
    return Source{.bytes = copy->bytes(), .owner = copy};
  });
}

ingot_status ingot_program_load_linked(const void* bytes, size_t size, const void* const* code,
                                       ingot_program** program, char* message, size_t capacity) {
  return load(nullptr, 0, program, message, capacity, [&] {
    return Source{.bytes = {&required(static_cast<const std::byte*>(bytes), "bytes"), size}, .code = code};
  });
}

const char* ingot_program_metadata(const ingot_program* program, const char* key) {
  if (program == nullptr || key == nullptr) return nullptr;
  const ingot_program_info& info = program->shared->info();
  for (const ingot_note& note : std::span(info.metadata, info.metadata_count)) {
    if (std::strcmp(note.key, key) == 0) return note.value;
  }
  return nullptr;
}

ingot_status ingot_program_with_weights(const ingot_program* program, const ingot_named_tensor* weights,
                                        size_t count, ingot_program** result, char* message,
                                        size_t capacity) {
  const std::span<char> text(message, message != nullptr ? capacity : 0);
  if (!text.empty()) text[0] = '\0';
  try {
    required(result, "result") = nullptr;
    if (count != 0) required(weights, "weights");
    *result = new ingot_program{required(program, "program").shared->withWeights({weights, count})};
    return INGOT_OK;
  } catch (const std::exception&) {
    return reportException(text, nullptr);
  }
}

void ingot_program_free(ingot_program* program) { delete program; }

const ingot_program_info* ingot_program_describe(const ingot_program* program) {
  return program != nullptr ? &program->shared->info() : nullptr;
}

ingot_status ingot_context_create(const ingot_program* program, ingot_context** context) {
  try {
    required(context, "context") = nullptr;
    *context = new ingot_context{.context = Context(required(program, "program").shared)};
    return INGOT_OK;
  } catch (const std::exception&) {
    return reportException({}, nullptr);
  }
}

void ingot_context_free(ingot_context* context) { delete context; }

const char* ingot_context_error(const ingot_context* context) {
  return context != nullptr ? context->error.data() : "the context is null";
}

ingot_status ingot_context_select(ingot_context* context, const char* entry) {
  return attempt(context, [&](Context& self) { self.select(entry); });
}

ingot_status ingot_context_set_threads(ingot_context* context, int count) {
  return attempt(context, [&](Context& self) { self.setThreads(count); });
}

int ingot_context_threads(const ingot_context* context) {
  try {
    return context != nullptr ? context->context.threads() : 0;
  } catch (const std::exception&) {
    return 1;
  }
}

ingot_status ingot_context_set_stream(ingot_context* context, void* stream) {
  return attempt(context, [&](Context& self) { self.setStream(stream); });
}

ingot_status ingot_context_wait(ingot_context* context) {
  return attempt(context, [&](Context& self) { self.wait(); });
}

ingot_status ingot_context_set_kernel(ingot_context* context, const char* name, ingot_kernel kernel,
                                      void* user) {
  return attempt(context, [&](Context& self) { self.setKernel(&required(name, "name"), kernel, user); });
}

void ingot_context_set_poll(ingot_context* context, ingot_poll poll, void* user) {
  if (context != nullptr) context->context.setPoll(poll, user);
}

void ingot_context_reset(ingot_context* context) {
  if (context != nullptr) context->context.reset();
}

void ingot_context_seed(ingot_context* context, uint64_t seed) {
  if (context != nullptr) context->context.seed(seed);
}

ingot_status ingot_context_state(ingot_context* context, size_t index, ingot_tensor* state) {
  return attempt(context, [&](Context& self) { required(state, "state") = self.state(index); });
}

void ingot_context_set_profiling(ingot_context* context, int enabled) {
  if (context != nullptr) context->context.setProfiling(enabled != 0);
}

const ingot_step_info* ingot_context_step(const ingot_context* context, size_t index) {
  return context != nullptr ? context->context.step(index) : nullptr;
}

ingot_status ingot_bind_input(ingot_context* context, size_t index, const ingot_tensor* input) {
  return attempt(context, [&](Context& self) { self.bindings().bindInput(index, required(input, "input")); });
}

ingot_status ingot_bind_input_strided(ingot_context* context, size_t index, const ingot_tensor* input,
                                      const int64_t* strides) {
  return attempt(context,
                 [&](Context& self) { self.bindings().bindInput(index, required(input, "input"), strides); });
}

ingot_status ingot_bind_input_named(ingot_context* context, const char* name, const ingot_tensor* input) {
  return attempt(context, [&](Context& self) {
    self.bindings().bindInput(self.bindings().inputIndex(name), required(input, "input"));
  });
}

ingot_status ingot_bind_input_dlpack(ingot_context* context, size_t index, const void* tensor) {
  return attempt(context, [&](Context& self) {
    self.bindings().unbindInput(index);
    const auto [input, strides] = ingot::rt::fromDlpack(tensor, self.isOnDevice());
    self.bindings().bindInput(index, input, strides);
  });
}

ingot_status ingot_bind_output_dlpack(ingot_context* context, size_t index, const void* tensor) {
  return attempt(context, [&](Context& self) {
    self.bindings().bindOutput(index, nullptr, 0);
    const auto [output, strides] = ingot::rt::fromDlpack(tensor, self.isOnDevice());
    self.bindings().bindOutput(index, output, strides);
  });
}

ingot_status ingot_bind_output(ingot_context* context, size_t index, void* data, size_t capacity) {
  return attempt(context, [&](Context& self) { self.bindings().bindOutput(index, data, capacity); });
}

ingot_status ingot_bind_output_named(ingot_context* context, const char* name, void* data, size_t capacity) {
  return attempt(context, [&](Context& self) {
    self.bindings().bindOutput(self.bindings().outputIndex(name), data, capacity);
  });
}

ingot_status ingot_get_output(ingot_context* context, size_t index, ingot_tensor* output) {
  return attempt(context, [&](Context& self) { required(output, "output") = self.bindings().output(index); });
}

ingot_status ingot_get_output_named(ingot_context* context, const char* name, ingot_tensor* output) {
  return attempt(context, [&](Context& self) {
    required(output, "output") = self.bindings().output(self.bindings().outputIndex(name));
  });
}

ingot_status ingot_run(ingot_context* context) {
  return attempt(context, [](Context& self) { self.run(); });
}
