// The dispatcher: a call goes to the handler of the highest key among its tensors.
#pragma once

#include <functional>
#include <memory>

#include "ir/dispatch/operator.h"
#include "ir/sym/authorship.h"

namespace ingot {

/// From a loop's carried tensors, then its operands, to the next carried ones, with the same dtypes and
/// sizes. It may use no other tensor.
using LoopBody = std::function<std::vector<Tensor>(const std::vector<Tensor>& values)>;

/// What calls mean under one dispatch key.
class Handler {
 public:
  Handler() = default;
  Handler(const Handler&) = delete;
  Handler& operator=(const Handler&) = delete;
  virtual ~Handler() = default;

  /// `args` are bound to the schema. Called inside this handler's scope.
  virtual Arg call(const Operator& op, const Args& args) = 0;
  /// Takes a condition on size symbols, or returns false to leave it to the enclosing scope.
  virtual bool addGuard(const Guard& /*guard*/) { return false; }
  /// A name for a size that depends on data, or nothing to leave that to the enclosing scope.
  virtual std::optional<std::string> newSymbol() { return std::nullopt; }
  /// The values of `fresh`, a result that nothing has used yet, laid out with other strides.
  virtual Tensor withStrides(const Tensor& fresh, const Shape& strides) { return prim::copy(fresh, strides); }
  /// What `resize_` makes of `self`: the first elements of its storage, contiguous. `self` keeps its sizes.
  virtual Tensor resized(const Tensor& self, const Shape& sizes);
  /// Runs `body` while the first carried tensor, a 0-d Bool, is true. The results are fresh and contiguous.
  virtual std::vector<Tensor> loop(std::vector<Tensor> carried, const std::vector<Tensor>& operands,
                                   const LoopBody& body) = 0;
  /// Whether a recurrent layer of fixed length should be straight code, however long.
  virtual bool unrollsSequences() const { return false; }
  /// The state that random operators read and advance (ir/dispatch/generator.h).
  virtual Tensor generator();
  /// The tensor that holds a plain tensor's values, if any does.
  virtual Tensor readable(const Tensor& tensor) { return tensor; }

  /// Whether, inside this handler's scope, it also takes the calls that would go to the handler of `key`.
  virtual bool intercepts(DispatchKey /*key*/) const { return false; }
  /// Tells every handler in scope where the user's code makes the next call.
  virtual void noteCall(const std::source_location& /*where*/) {}

 private:
  friend struct HandledTensor;
  /// Lets tensors notice that their handler is gone.
  std::shared_ptr<Handler*> self_ = std::make_shared<Handler*>(this);
};

/// A tensor under a key whose handler has state of its own: every key above Meta.
struct HandledTensor : TensorImpl {
  HandledTensor(TensorMeta meta, DispatchKey key, std::shared_ptr<Storage> storage, const Handler& handler)
      : TensorImpl(std::move(meta), {key}, std::move(storage)), handler(handler.self_) {}
  std::weak_ptr<Handler*> handler;
};

/// Computes with the reference kernels, and refuses any tensor that is not plain and dense.
Handler& denseHandler();
/// Computes metadata and aliasing only.
Handler& metaHandler();
/// Null for a number, and for a tensor whose handler has ended or does not exist.
Handler* handlerOf(const Tensor& tensor);
/// The handler that a call on these values goes to once their subclasses are unwrapped.
Handler& handlerFor(const Args& args);

/// Names the handler for calls that have no tensor to take keys from, on this thread. Outside every scope
/// that is the dense one. The dispatcher opens a scope for each call, so an operator's body makes tensors of
/// the same kind as its arguments.
class HandlerScope {
 public:
  explicit HandlerScope(Handler& handler, bool forCall = false);
  HandlerScope(const HandlerScope&) = delete;
  HandlerScope& operator=(const HandlerScope&) = delete;
  ~HandlerScope();

  static Handler& current();
  /// Hands the guard to the innermost handler that keeps guards. Without one it is taken to hold.
  static void require(const Guard& guard);
  /// Asks the innermost handler that names sizes, and makes a name up if there is none.
  static std::string newSymbol();
  /// The current handler's generator, for one draw.
  static Tensor generatorToDraw();
  static bool checksStorage();
  /// Ignores the calls that operators and subclass rules make, which are not the user's.
  static void noteCall(const std::source_location& where);

  /// Whether a call inside this scope has named a size, or drawn random numbers.
  bool namedSymbol() const { return namedSymbol_; }
  bool drew() const { return drew_; }

 private:
  friend class StorageChecks;

  Handler* handler_;
  const HandlerScope* outer_;
  bool insideCall_;
  bool checksStorage_;
  mutable bool namedSymbol_ = false;
  mutable bool drew_ = false;
};

/// A user's code has its conditions guarded.
inline constexpr Author kUserCode{prim::check};

inline bool isBuiltIn(const Operator& op) {
  return OperatorTable::builtin().find(op.schema.target) != nullptr;
}

/// `args` must be bound to the schema already.
Arg dispatch(const Operator& op, const Args& args);

void forEachTensor(const Arg& value, const std::function<void(const Tensor&)>& visit);
void forEachTensor(const Args& args, const std::function<void(const Tensor&)>& visit);
Arg mapTensors(const Arg& value, const std::function<Arg(const Tensor&)>& replace);
Args mapTensors(const Args& args, const std::function<Arg(const Tensor&)>& replace);

/// Throws Error, naming the operator and the keys, if a tensor's key is above the back end's.
void refuseWrappers(const Operator& op, const Args& args, DispatchKey backEnd);

/// What a call does, as running it on meta tensors shows.
struct Probe {
  /// Its tensors have no data, and those that alias an argument have that argument's storage.
  Arg result;
  bool writes = false;
  /// It matters apart from its tensors: for the errors that it may raise, or for a size that it reads.
  bool checks = false;
  int tensorCount = 0;
  int aliasCount = 0;
  /// Whether the result is the first argument itself, rather than a view of it.
  bool returnsSelf = false;
};

/// Counts any write in the version of the argument's storage, so pass no tensor that has data.
Probe probe(const Operator& op, const Args& args);

}  // namespace ingot
