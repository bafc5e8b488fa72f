// Serves a text classifier from 8 threads (docs/serving.md).
//
//     serve_text MODEL.ingot < requests.txt
//
// A request is a line of token ids, of any length that the model allows. Its answer is a line with the
// request's number, then the best class and all logits, or an error. Answers come as they are ready.
#include <algorithm>
#include <ingot/runtime.hpp>
#include <iostream>
#include <mutex>
#include <optional>
#include <sstream>
#include <thread>

namespace {

constexpr int kThreads = 8;

struct Request {
  size_t number = 0;
  std::string line;
};

/// Stands in for the network: standard input and output, shared by the threads.
class Connection {
 public:
  std::optional<Request> receive() {
    const std::scoped_lock lock(reading_);
    std::string line;
    if (!std::getline(std::cin, line)) return std::nullopt;
    return Request{received_++, std::move(line)};
  }

  void send(size_t number, std::string answer) {
    std::ranges::replace(answer, '\n', ' ');
    const std::scoped_lock lock(writing_);
    std::cout << number << ' ' << answer << '\n' << std::flush;
  }

 private:
  std::mutex reading_;
  std::mutex writing_;
  size_t received_ = 0;
};

std::vector<int64_t> parseTokens(const std::string& line) {
  std::vector<int64_t> tokens;
  std::istringstream words(line);
  while (!(words >> std::ws).eof()) {
    if (!(words >> tokens.emplace_back())) throw std::runtime_error("a request must be integers");
  }
  return tokens;
}

std::string classify(ingot::runtime::Context& context, std::vector<int64_t> tokens) {
  std::vector<int64_t> mask(tokens.size(), 1);
  const std::array<int64_t, 2> sizes = {1, std::ssize(tokens)};
  context.bindInput("input_ids", {tokens.data(), INGOT_I64, sizes.size(), sizes.data()});
  context.bindInput("attention_mask", {mask.data(), INGOT_I64, sizes.size(), sizes.data()});
  context.run();

  const ingot_tensor output = context.output("out.logits");
  if (output.dtype != INGOT_F32) throw std::runtime_error("the model's logits must be f32");
  const std::span logits(static_cast<const float*>(output.data),
                         ingot::runtime::byteSize(output) / sizeof(float));
  std::ostringstream answer;
  answer.precision(9);
  answer << std::ranges::max_element(logits) - logits.begin();
  for (const float logit : logits) answer << ' ' << logit;
  return answer.str();
}

void serve(ingot::runtime::Context context, Connection& connection) {
  while (const std::optional<Request> request = connection.receive()) {
    // A refused request leaves the context usable.
    try {
      connection.send(request->number, classify(context, parseTokens(request->line)));
    } catch (const std::runtime_error& error) {
      connection.send(request->number, std::string("error: ") + error.what());
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: serve_text MODEL.ingot < requests.txt\n";
    return 2;
  }
  // Otherwise reading would flush the output, outside its lock.
  std::cin.tie(nullptr);
  try {
    // One program holds the code and the weights. Each thread gets a context for its intermediate values.
    const auto program = ingot::runtime::Program::load(argv[1]);
    Connection connection;
    std::vector<std::jthread> threads;
    for (int i = 0; i < kThreads; ++i)
      threads.emplace_back(serve, ingot::runtime::Context(program), std::ref(connection));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
