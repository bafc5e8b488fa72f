// LSTM, GRU and plain recurrent layers.
#include "ir/dispatch/dispatcher.h"
#include "ir/ops/loops.h"

namespace ingot::ops {
namespace {

/// One direction of one layer. The biases and the projection may be undefined.
struct Weights {
  Tensor input;
  Tensor hidden;
  Tensor inputBias;
  Tensor hiddenBias;
  Tensor projection;
};

/// Gives the next state from the input's and the hidden state's contributions to the gates. A state is the
/// hidden state, followed in an LSTM by the cell state.
using Cell = Tensors (*)(const Tensor& fromInput, const Tensor& fromHidden, const Tensors& state);

Tensors gatesOf(const Tensor& all, int64_t count, const Tensor& state) {
  require(min(isEqual(all.size(-1), count * state.size(-1)), isLess(0, state.size(-1))),
          "the weights give {} values, which is not {} gates of size {}", all.size(-1).str(), count,
          state.size(-1).str());
  return chunk(all, count, -1);
}

Tensors lstmCell(const Tensor& fromInput, const Tensor& fromHidden, const Tensors& state) {
  if (state.size() != 2) fail("an LSTM needs 2 state tensors but got {}", state.size());
  const Tensors gates = gatesOf(fromInput + fromHidden, 4, state[1]);
  const Tensor cell = (sigmoid(gates[1]) * state[1]) + (sigmoid(gates[0]) * tanh(gates[2]));
  return {sigmoid(gates[3]) * tanh(cell), cell};
}

Tensors gruCell(const Tensor& fromInput, const Tensor& fromHidden, const Tensors& state) {
  const Tensors x = gatesOf(fromInput, 3, state[0]);
  const Tensors h = gatesOf(fromHidden, 3, state[0]);
  const Tensor candidate = tanh(x[2] + (sigmoid(x[0] + h[0]) * h[2]));
  return {((state[0] - candidate) * sigmoid(x[1] + h[1])) + candidate};
}

template <Tensor (*kActivation)(const Operand&)>
Tensors plainCell(const Tensor& fromInput, const Tensor& fromHidden, const Tensors& /*state*/) {
  return {kActivation(fromInput + fromHidden)};
}

Tensors stateOf(const Arg& given) {
  Tensors state = given.is<Arg::List>() ? given.toTensors() : Tensors{given.toTensor()};
  if (state.empty()) fail("expected an initial state");
  return state;
}

Tensors advance(Cell cell, const Weights& weights, const Tensor& fromInput, const Tensors& state) {
  Tensors next = cell(fromInput, linear(state[0], weights.hidden, weights.hiddenBias), state);
  if (weights.projection.defined()) next[0] = linear(next[0], weights.projection);
  return next;
}

template <Cell kCell>
Arg singleStep(const Tensor& input, const Arg& state, const Tensor& inputWeight, const Tensor& hiddenWeight,
               const Tensor& inputBias, const Tensor& hiddenBias) {
  const Weights weights{.hidden = hiddenWeight, .hiddenBias = hiddenBias};
  const Tensors next = advance(kCell, weights, linear(input, inputWeight, inputBias), stateOf(state));
  return next.size() == 1 ? Arg(next[0]) : Arg(next);
}

Tensor loopOverSequence(Cell cell, const Weights& weights, const Tensor& fromInput, Tensors& state,
                        bool backwards) {
  const Sym length = fromInput.size(0);
  const auto count = std::ssize(state);
  state.push_back(prim::full(joined({length}, state[0].sizes()), 0, state[0].dtype(), state[0].device()));
  Tensors operands = {fromInput, weights.hidden, weights.hiddenBias, weights.projection};
  std::erase_if(operands, [](const Tensor& operand) { return !operand.defined(); });
  state = loopFor(length, state, operands, [&](const Tensor& step, const Tensors& v) {
    const Tensor time = backwards ? (length - 1) - step : step;
    const Weights own{.hidden = v[count + 2],
                      .hiddenBias = weights.hiddenBias.defined() ? v[count + 3] : Tensor(),
                      .projection = weights.projection.defined() ? v.back() : Tensor()};
    Tensors next =
        advance(cell, own, dropDims(lineAt(v[count + 1], 0, time), {0}), {v.begin(), v.begin() + count});
    next.push_back(withLine(v[count], 0, time, unsqueeze(next[0], 0)));
    return next;
  });
  Tensor outputs = state.back();
  state.pop_back();
  return outputs;
}

/// Gives the hidden state at each time, and leaves the final state in `state`.
Tensor runSequence(Cell cell, const Weights& weights, const Tensor& input, Tensors& state, bool backwards) {
  constexpr int64_t kMostUnrolled = 16;
  const Tensor fromInput = linear(input, weights.input, weights.inputBias);
  const bool unrolls = input.size(0).isConstant() &&
                       (HandlerScope::current().unrollsSequences() || input.size(0).value() <= kMostUnrolled);
  if (!unrolls) return loopOverSequence(cell, weights, fromInput, state, backwards);
  const int64_t length = input.size(0).value();
  Tensors outputs(length);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t time = backwards ? length - 1 - step : step;
    state = advance(cell, weights, select(fromInput, 0, time), state);
    outputs[time] = state[0];
  }
  return stack(outputs);
}

std::vector<Weights> groupWeights(const Tensors& parameters, int64_t count, bool hasBiases) {
  const int64_t required = hasBiases ? 4 : 2;
  const int64_t each = count > 0 ? std::ssize(parameters) / count : 0;
  if (each * count != std::ssize(parameters) || (each != required && each != required + 1)) {
    fail("{} parameters do not fit {} layers and directions", parameters.size(), count);
  }
  std::vector<Weights> groups;
  for (auto own = parameters.begin(); own != parameters.end(); own += each) {
    groups.push_back({own[0], own[1], hasBiases ? own[2] : Tensor(), hasBiases ? own[3] : Tensor(),
                      each > required ? own[required] : Tensor()});
  }
  return groups;
}

template <Cell kCell>
Tensors layers(const Tensor& input, const Arg& given, const Tensors& parameters, bool hasBiases,
               int64_t layerCount, double dropout, bool training, bool bidirectional, bool batchFirst) {
  requireRank(input, 3);
  const size_t directions = bidirectional ? 2 : 1;
  const std::vector<Weights> groups =
      groupWeights(parameters, bidirectional ? 2 * layerCount : layerCount, hasBiases);
  const Tensors initial = stateOf(given);
  std::vector<Tensors> finals(initial.size());
  Tensor x = batchFirst ? transpose(input, 0, 1) : input;
  for (size_t first = 0; first < groups.size(); first += directions) {
    if (first > 0) x = call("aten.dropout.default", {x, dropout, training}).toTensor();
    Tensors outputs;
    for (size_t i = first; i < first + directions; ++i) {
      Tensors state;
      for (const Tensor& all : initial) state.push_back(select(all, 0, i));
      outputs.push_back(runSequence(kCell, groups[i], x, state, i > first));
      for (size_t part = 0; part < finals.size(); ++part) finals[part].push_back(state[part]);
    }
    x = bidirectional ? cat(outputs, -1) : outputs[0];
  }
  Tensors results = {batchFirst ? transpose(x, 0, 1) : x};
  for (const Tensors& parts : finals) results.push_back(stack(parts));
  return results;
}

}  // namespace

void addRecurrentOperators(OperatorTable& table) {
  table.add(
      "aten::lstm.input(Tensor input, Tensor[] hx, Tensor[] params, bool has_biases, int num_layers, float "
      "dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor, Tensor)",
      layers<lstmCell>);
  table.add(
      "aten::gru.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float "
      "dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor)",
      layers<gruCell>);
  table.add(
      "aten::rnn_tanh.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float "
      "dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor)",
      layers<plainCell<tanh>>);
  table.add(
      "aten::rnn_relu.input(Tensor input, Tensor hx, Tensor[] params, bool has_biases, int num_layers, float "
      "dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor)",
      layers<plainCell<relu>>);
  table.add(
      "aten::lstm_cell(Tensor input, Tensor[] hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
      "b_hh=None) -> (Tensor, Tensor)",
      singleStep<lstmCell>);
  table.add(
      "aten::gru_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
      "b_hh=None) -> Tensor",
      singleStep<gruCell>);
  table.add(
      "aten::rnn_tanh_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
      "b_hh=None) -> Tensor",
      singleStep<plainCell<tanh>>);
  table.add(
      "aten::rnn_relu_cell(Tensor input, Tensor hx, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, Tensor? "
      "b_hh=None) -> Tensor",
      singleStep<plainCell<relu>>);
}

}  // namespace ingot::ops
