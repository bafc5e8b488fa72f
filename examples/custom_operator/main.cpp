// Defines an operator with a C kernel, and runs it eagerly and from a compiled program.
#include <ingot/ingot.h>

#include <algorithm>
#include <cstdio>

namespace {

int clipKernel(const ingot_kernel_call* call, void* /*user*/) {
  const ingot_tensor& x = call->inputs[0];
  const auto limit = static_cast<float>(*static_cast<const double*>(call->inputs[1].data));
  if (x.dtype != INGOT_F32 || limit < 0) {
    std::snprintf(call->message, call->message_capacity, "x must be f32, and the limit at least 0");
    return 1;
  }
  const auto* from = static_cast<const float*>(x.data);
  auto* to = static_cast<float*>(call->outputs[0].data);
  for (size_t i = 0; i < ingot::runtime::byteSize(x) / sizeof(float); ++i)
    to[i] = std::clamp(from[i], -limit, limit);
  return 0;
}

std::vector<ingot::ResultType> clipShape(const ingot::Args& args) {
  const ingot::Tensor x = args[0].toTensor();
  return {{x.dtype(), x.sizes()}};
}

void print(const char* label, const float* values) {
  std::printf("%s %g %g %g\n", label, values[0], values[1], values[2]);
}

}  // namespace

int main() {
  using namespace ingot;
  const Operator clip = defineOperator(
      {.schema = "mylib::clip(Tensor x, float limit) -> Tensor", .shape = clipShape, .kernel = clipKernel});
  const auto model = [&](const Tensor& x) { return call(clip, {x * 2, 3.0}).toTensor() + 1; };

  const Tensor x = cast(arange(3), DType::F32);
  print("eager", model(x).data<float>());

  CompiledFunction compiled = trace(model, {{"x", x}}).compile();
  compiled.context().setKernel("mylib::clip", clipKernel);
  print("compiled", compiled({x})[0].data<float>());
}
