// GPT-2, written as an ordinary C++ function, traced once for every length, and compiled.
//
//     ingot_gpt2 WEIGHTS HEADS OUT TOKEN...
//
// WEIGHTS is a GPT-2 checkpoint in safetensors form, and HEADS its `n_head`. Writes the graph to OUT.fx and
// the artifact to OUT.ingot, then prints the tokens that follow the given ones.
#include <ingot/ingot.h>

#include <cstdio>
#include <exception>
#include <string>

namespace {

using ingot::DType;
using ingot::Sym;
using ingot::Tensor;

constexpr int kNewTokens = 8;

class Gpt2 {
 public:
  Gpt2(const ingot::Parameters& parameters, int64_t heads)
      : parameters_(parameters),
        prefix_(parameters.contains("wte.weight") ? "" : "transformer."),
        heads_(heads) {
    while (parameters.contains(prefix_ + "h." + std::to_string(layers_) + ".ln_1.weight")) ++layers_;
  }

  int64_t maxLength() const { return weight("wpe").size(0).value(); }

  /// From i64[batch, length] to the logits, f32[batch, length, vocabulary].
  Tensor operator()(const Tensor& tokens) const {
    Tensor x = embedding(weight("wte"), tokens) + narrow(weight("wpe"), 0, 0, tokens.size(1));
    for (int layer = 0; layer < layers_; ++layer) {
      const std::string block = "h." + std::to_string(layer);
      add_(x, attend(block + ".attn", normalize(block + ".ln_1", x)));
      add_(x, feedForward(block + ".mlp", normalize(block + ".ln_2", x)));
    }
    return linear(normalize("ln_f", x), weight("wte"));
  }

 private:
  const Tensor& weight(const std::string& module) const {
    return parameters_.at(prefix_ + module + ".weight");
  }
  const Tensor& bias(const std::string& module) const { return parameters_.at(prefix_ + module + ".bias"); }

  Tensor normalize(const std::string& module, const Tensor& x) const {
    return layerNorm(x, {x.size(-1)}, weight(module), bias(module));
  }

  /// GPT-2 stores these weights as [inputs, outputs].
  Tensor project(const std::string& module, const Tensor& x) const {
    return matmul(x, weight(module)) + bias(module);
  }

  Tensor attend(const std::string& module, const Tensor& x) const {
    std::vector<Tensor> parts = chunk(project(module + ".c_attn", x), 3, -1);
    for (Tensor& part : parts) part = transpose(view(part, {x.size(0), x.size(1), heads_, -1}), 1, 2);
    const Tensor mixed = scaledDotProductAttention(parts[0], parts[1], parts[2], {}, /*causal=*/true);
    return project(module + ".c_proj", reshape(transpose(mixed, 1, 2), x.sizes()));
  }

  Tensor feedForward(const std::string& module, const Tensor& x) const {
    return project(module + ".c_proj", gelu(project(module + ".c_fc", x), /*approximate=*/true));
  }

  ingot::Parameters parameters_;
  std::string prefix_;
  int64_t heads_;
  int layers_ = 0;
};

void run(const std::string& weights, int64_t heads, const std::string& out, std::vector<double> tokens) {
  const ingot::Parameters parameters = ingot::Parameters::load(weights);
  const Gpt2 model(parameters, heads);
  const Sym batch = Sym::symbol("batch", {.min = 1, .max = 64});
  const Sym length = Sym::symbol("length", {.min = 1, .max = model.maxLength()});
  const ingot::TracedGraph graph =
      ingot::trace(model, {{"tokens", ingot::metaTensor(DType::I64, {batch, length}, {"cpu"})}}, parameters);
  graph.save(out + ".fx");
  ingot::CompiledFunction compiled = graph.compile();
  compiled.save(out + ".ingot");

  for (int step = 0; step < kNewTokens; ++step) {
    const Tensor logits = compiled({ingot::fromValues(DType::I64, {1, tokens.size()}, tokens)})[0];
    const int next = argmax(select(logits, 1, -1), -1).item<int>();
    std::printf("%d%c", next, step + 1 < kNewTokens ? ' ' : '\n');
    tokens.push_back(next);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs("usage: ingot_gpt2 WEIGHTS HEADS OUT TOKEN...\n", stderr);
    return 2;
  }
  try {
    std::vector<double> tokens;
    for (int i = 4; i < argc; ++i) tokens.push_back(std::stoi(argv[i]));
    run(argv[1], std::stoi(argv[2]), argv[3], tokens);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
