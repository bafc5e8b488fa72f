// The C API with ownership and exceptions. <ingot/runtime.h> says what each call does.
#pragma once

#include <ingot/runtime.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace ingot::runtime {

class Error : public std::runtime_error {
 public:
  Error(ingot_status status, const char* message) : std::runtime_error(message), status_(status) {}
  ingot_status status() const { return status_; }

 private:
  ingot_status status_;
};

inline std::span<const int64_t> sizes(const ingot_tensor& tensor) { return {tensor.sizes, tensor.rank}; }

inline size_t byteSize(const ingot_tensor& tensor) {
  size_t total = ingot_dtype_size(tensor.dtype);
  for (const int64_t size : sizes(tensor)) total *= static_cast<size_t>(size);
  return total;
}

inline std::span<const ingot_port_info* const> inputs(const ingot_entry_info& entry) {
  return {entry.inputs, entry.input_count};
}

inline std::span<const ingot_port_info* const> outputs(const ingot_entry_info& entry) {
  return {entry.outputs, entry.output_count};
}

/// A shared handle.
class Program {
 public:
  static Program load(const std::string& path, uint32_t flags = 0) {
    Message message{};
    ingot_program* program = nullptr;
    const ingot_status status =
        ingot_program_load(path.c_str(), flags, &program, message.data(), message.size());
    if (status != INGOT_OK) throw Error(status, message.data());
    return {program, nullptr};
  }

  /// Given an `owner` that keeps the bytes alive, uses them in place if they are aligned to 64.
  static Program fromMemory(std::span<const std::byte> bytes, std::shared_ptr<const void> owner = nullptr,
                            uint32_t flags = 0) {
    Message message{};
    ingot_program* program = nullptr;
    if (owner) flags |= INGOT_LOAD_BORROW;
    const ingot_status status = ingot_program_load_memory(bytes.data(), bytes.size(), flags, &program,
                                                          message.data(), message.size());
    if (status != INGOT_OK) throw Error(status, message.data());
    return {program, std::move(owner)};
  }

  Program withWeights(std::span<const ingot_named_tensor> weights) const {
    Message message{};
    ingot_program* program = nullptr;
    const ingot_status status = ingot_program_with_weights(get(), weights.data(), weights.size(), &program,
                                                           message.data(), message.size());
    if (status != INGOT_OK) throw Error(status, message.data());
    return {program, owner_};
  }

  const ingot_program_info& info() const { return *ingot_program_describe(get()); }
  std::span<const ingot_entry_info* const> entries() const { return {info().entries, info().entry_count}; }
  std::span<const ingot_port_info* const> states() const { return {info().states, info().state_count}; }
  std::span<const char* const> hostKernels() const { return {info().host_kernels, info().host_kernel_count}; }
  std::span<const ingot_port_info* const> externalWeights() const {
    return {info().external_weights, info().external_weight_count};
  }
  std::span<const ingot_note> metadata() const { return {info().metadata, info().metadata_count}; }
  std::span<const ingot_note> provenance() const { return {info().provenance, info().provenance_count}; }
  const ingot_program* get() const { return program_.get(); }

 private:
  using Message = std::array<char, 4096>;

  Program(ingot_program* program, std::shared_ptr<const void> owner)
      : owner_(std::move(owner)), program_(program, ingot_program_free) {}

  std::shared_ptr<const void> owner_;
  std::shared_ptr<ingot_program> program_;
};

class Context {
 public:
  explicit Context(Program program) : program_(std::move(program)) {
    ingot_context* context = nullptr;
    const ingot_status status = ingot_context_create(program_.get(), &context);
    if (status != INGOT_OK) throw Error(status, "not enough memory for a context");
    context_.reset(context);
  }

  const Program& program() const { return program_; }
  ingot_context* get() const { return context_.get(); }

  void select(const std::string& entry) { check(ingot_context_select(get(), entry.c_str())); }
  void setThreads(int count) { check(ingot_context_set_threads(get(), count)); }
  int threads() const { return ingot_context_threads(get()); }
  void setKernel(const std::string& name, ingot_kernel kernel, void* user = nullptr) {
    check(ingot_context_set_kernel(get(), name.c_str(), kernel, user));
  }
  void setStream(void* stream) { check(ingot_context_set_stream(get(), stream)); }
  void wait() { check(ingot_context_wait(get())); }
  void setPoll(ingot_poll poll, void* user = nullptr) { ingot_context_set_poll(get(), poll, user); }
  void reset() { ingot_context_reset(get()); }
  void seed(uint64_t seed) { ingot_context_seed(get(), seed); }
  ingot_tensor state(size_t index) {
    ingot_tensor tensor{};
    check(ingot_context_state(get(), index, &tensor));
    return tensor;
  }

  void setProfiling(bool enabled) { ingot_context_set_profiling(get(), enabled ? 1 : 0); }
  std::vector<ingot_step_info> profile() const {
    std::vector<ingot_step_info> steps;
    while (const ingot_step_info* step = ingot_context_step(get(), steps.size())) steps.push_back(*step);
    return steps;
  }

  void bindInput(size_t index, const ingot_tensor& input) { check(ingot_bind_input(get(), index, &input)); }
  void bindInput(const std::string& name, const ingot_tensor& input) {
    check(ingot_bind_input_named(get(), name.c_str(), &input));
  }
  void bindInput(size_t index, const ingot_tensor& input, const int64_t* strides) {
    check(ingot_bind_input_strided(get(), index, &input, strides));
  }
  /// `input` is a DLTensor.
  void bindInputDlpack(size_t index, const void* input) {
    check(ingot_bind_input_dlpack(get(), index, input));
  }
  void bindOutput(size_t index, std::span<std::byte> memory) {
    check(ingot_bind_output(get(), index, memory.data(), memory.size()));
  }
  void bindOutput(const std::string& name, std::span<std::byte> memory) {
    check(ingot_bind_output_named(get(), name.c_str(), memory.data(), memory.size()));
  }
  ingot_tensor output(size_t index) {
    ingot_tensor tensor{};
    check(ingot_get_output(get(), index, &tensor));
    return tensor;
  }
  ingot_tensor output(const std::string& name) {
    ingot_tensor tensor{};
    check(ingot_get_output_named(get(), name.c_str(), &tensor));
    return tensor;
  }
  void run() { check(ingot_run(get())); }

 private:
  struct Free {
    void operator()(ingot_context* context) const { ingot_context_free(context); }
  };

  void check(ingot_status status) const {
    if (status != INGOT_OK) throw Error(status, ingot_context_error(get()));
  }

  Program program_;
  std::unique_ptr<ingot_context, Free> context_;
};

}  // namespace ingot::runtime
