// Runs a static artifact on the raw bytes of its inputs from standard input, and writes those of its outputs.
// It needs only the runtime, so it can be built for another architecture and run under an emulator.
#include <cstdio>
#include <ingot/runtime.hpp>

int main(int argc, char** argv) {
  namespace runtime = ingot::runtime;
  if (argc != 2) return 2;
  try {
    runtime::Context context(runtime::Program::load(argv[1]));
    const ingot_entry_info& entry = *context.program().entries()[0];
    std::vector<std::vector<std::byte>> inputs;
    for (const ingot_port_info* port : runtime::inputs(entry)) {
      ingot_tensor tensor = {nullptr, port->dtype, port->rank, port->min_sizes};
      std::vector<std::byte>& bytes = inputs.emplace_back(runtime::byteSize(tensor));
      if (std::fread(bytes.data(), 1, bytes.size(), stdin) != bytes.size()) return 2;
      tensor.data = bytes.data();
      context.bindInput(port->name, tensor);
    }
    context.run();
    for (size_t i = 0; i < entry.output_count; ++i)
      std::fwrite(context.output(i).data, 1, runtime::byteSize(context.output(i)), stdout);
    std::fputs(context.program().info().cpu, stderr);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
