// Tracing a function, and printing, saving, compiling and running the graph.
#pragma once

#include <ingot/subclass.h>
#include <ingot/tensor.h>

#include <functional>
#include <ingot/runtime.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace ingot {

class Graph;

/// Any callable that takes up to 16 tensors or one Tensors, and returns a Tensor, Tensors or nothing.
class Function {
 public:
  template <typename Callable>
    requires(!std::same_as<Callable, Function>)
  Function(Callable callable)  // NOLINT(google-explicit-constructor)
      : Function(std::move(callable), std::make_index_sequence<arity<Callable>()>()) {}

  Tensors operator()(const Tensors& inputs) const { return body_(inputs); }
  /// Whether the callable returns one Tensor rather than a list, which may hold one.
  bool returnsTensor() const { return returnsTensor_; }

 private:
  friend Function functionalize(const Function& function);

  template <size_t>
  using Argument = const Tensor&;

  template <typename Callable, size_t... I>
  static constexpr size_t arity() {
    if constexpr (std::is_invocable_v<Callable&, const Tensors&> ||
                  std::is_invocable_v<Callable&, Argument<I>...>) {
      return sizeof...(I);
    } else {
      static_assert(sizeof...(I) < 16, "a traced function takes up to 16 tensors, or one Tensors");
      return arity<Callable, I..., sizeof...(I)>();
    }
  }

  template <typename Callable, size_t... I>
  Function(Callable callable, std::index_sequence<I...> /*positions*/) {
    auto spread = [callable = std::move(callable)](const Tensors& inputs) mutable {
      if constexpr (std::is_invocable_v<Callable&, const Tensors&>) {
        return callable(inputs);
      } else {
        if (inputs.size() != sizeof...(I))
          fail("the function takes {} tensors, but got {}", sizeof...(I), inputs.size());
        return callable(inputs[I]...);
      }
    };
    using Result = decltype(spread({}));
    returnsTensor_ = std::same_as<Result, Tensor>;
    body_ = [spread = std::move(spread)](const Tensors& inputs) mutable -> Tensors {
      if constexpr (std::is_void_v<Result>) {
        spread(inputs);
        return {};
      } else {
        return {spread(inputs)};
      }
    };
  }

  std::function<Tensors(const Tensors&)> body_;
  bool returnsTensor_ = false;
};

/// The same function, computed without writes. Inputs that it changes get their final values at the end, by
/// `copy_`, so such an input must not overlap another.
Function functionalize(const Function& function);

/// Native code for a traced graph, with its own copy of the weights and the state. One thread calls it at a
/// time.
class CompiledFunction {
 public:
  /// Takes what the traced function took, with any strides, and writes changed inputs in place. The results
  /// are new tensors, wrapped in the subclasses that the function returned.
  Tensors operator()(const Tensors& inputs);

  /// Writes an artifact with the present state. Its inputs and outputs are the plain tensors.
  void save(const std::string& path) const;
  /// For the thread count, the state, and the kernels of user-defined operators.
  runtime::Context& context();

 private:
  friend class TracedGraph;
  struct State;
  explicit CompiledFunction(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

/// A shared handle. The graph refers to its parameters' data, and never changes it.
class TracedGraph {
 public:
  /// Internal.
  TracedGraph(Graph graph, Definitions definitions);
  /// Internal.
  const Graph& graph() const { return *graph_; }

  /// Reads what `save` wrote. Printing needs no definitions, but compiling needs those that the graph names.
  static TracedGraph load(const std::string& path, Definitions definitions = {});

  /// Graph text. `verbose` adds the details of subclasses.
  std::string str(bool verbose = false) const;
  /// Writes JSON if the path ends in ".json" and otherwise text, with the weights in `path` + ".safetensors".
  void save(const std::string& path) const;

  /// The graph on plain tensors: a subclass `x` becomes `x.NAME` for each inner tensor, and rules and
  /// user-defined operators are replaced by what they do.
  TracedGraph unwrapped() const;
  /// `cpus` are as for `ingot compile --cpu`. None means this machine's.
  CompiledFunction compile(const std::vector<std::string>& cpus = {}) const;

 private:
  std::shared_ptr<const Graph> graph_;
  Definitions definitions_;
};

/// An input's name, and a tensor that looks like it. Only the metadata is used, so a meta tensor will do.
struct Input {
  std::string name;
  Tensor example;
};

/// Calls `function` once and records its operators. Neither the examples nor the parameters change. A
/// parameter keeps its name in the graph and may be written, as state. Any other tensor from outside becomes
/// a constant.
TracedGraph trace(const Function& function, const std::vector<Input>& inputs,
                  const Parameters& parameters = {});

}  // namespace ingot
