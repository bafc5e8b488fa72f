#include "tests/api/api.h"

namespace ingot::test {
namespace {

/// What must not change.
auto identityOf(const Tensor& tensor) {
  return std::tuple(tensor.impl().get(), tensor.storage().get(), tensor.rawData());
}

Operator userOperator(std::string schema, std::function<Arg(const Args&)> body) {
  return defineOperator({.schema = std::move(schema), .decomposition = std::move(body)});
}

TEST(StorageIdentity, InPlaceAndOutFormsReturnTheirArgument) {
  const Tensor base = counting({2, 2});
  const Tensor column = select(base, 1, 1);
  const auto before = identityOf(column);
  EXPECT_EQ(identityOf(add_(column, 10)), before);
  EXPECT_EQ(identityOf(mulOut(column, column, counting({2}, 2, DType::F64))), before);
  EXPECT_THAT(valuesOf(base), ElementsAre(0, 22, 2, 39));
  const Function same = [](const Tensor& x) { EXPECT_EQ(addOut(x, relu_(x), 1).impl(), x.impl()); };
  same({metaTensor(DType::F32, {2})});
  functionalize(same)({zeros({2})});
  trace(same, {{"x", zeros({2})}});
}

TEST(StorageIdentity, ListsKeepEveryItem) {
  const Tensor base = counting({2, 2});
  const Tensors rows = chunk(base, 2);
  const auto before = std::pair(identityOf(rows[0]), identityOf(rows[1]));
  call("aten._foreach_add_.ScalarList", {rows, Args{1, 10}});
  call("aten._foreach_neg.out", {rows}, {{"out", Tensors{rows[1], rows[0]}}});
  EXPECT_EQ(std::pair(identityOf(rows[0]), identityOf(rows[1])), before);
  EXPECT_THAT(valuesOf(base), ElementsAre(-12, -13, -1, -2));
  EXPECT_THAT(errorOf([&] { call("aten._foreach_add_.List", {rows, Tensors{base}}); }),
              HasSubstr("equally long"));
  expectAllWaysAgree(
      [](const Tensor& x, const Tensor& y) {
        call("aten._foreach_mul_.Scalar", {Tensors{x, select(y, 0, 1), x}, 3});
      },
      [] { return Tensors{counting({2}), counting({2, 2})}; });
}

TEST(StorageIdentity, ResizingStaysInTheStorage) {
  const Tensor x = counting({4});
  const Tensor alias = narrow(x, 0, 1, 2);
  const auto before = identityOf(x);
  EXPECT_EQ(identityOf(resize_(x, {1, 3})), before);
  EXPECT_THAT(valuesOf(resize_(x, {4})), ElementsAre(0, 1, 2, 3));
  EXPECT_EQ(identityOf(x), before);
  resize_(x, {1000});
  EXPECT_EQ(x.storage().get(), std::get<1>(before));
  EXPECT_THAT(valuesOf(alias), ElementsAre(1, 2));
  fill_(x, 7);
  EXPECT_THAT(valuesOf(alias), ElementsAre(7, 7));
  EXPECT_THAT(errorOf([&] { resize_(x, {-1}); }), HasSubstr("cannot resize to [-1]"));
  EXPECT_THAT(errorOf([&] { addOut(alias, x, 1); }), HasSubstr("[2] and [1000]"));
}

TEST(StorageIdentity, ChangesOfMetadataReachEveryHandle) {
  const auto function = [](const Tensor& x) {
    const Tensor turned = clone(x);
    call("aten.t_.default", {Tensor(turned)});
    const Tensor shrunk = view(x, {6});
    add_(resize_(shrunk, {2, 2}), 100);
    const Tensor grown = zeros({0});
    fill_(resize_(grown, {3}), 4);
    const Tensor moved = zeros({1});
    set_(moved, select(turned, 0, 1));
    mul_(moved, -1);
    return Tensors{turned, shrunk, grown, moved};
  };
  EXPECT_THAT(valuesOf(function(counting({2, 3}))[0]), ElementsAre(0, 3, -1, -4, 2, 5));
  expectAllWaysAgree(function, [] { return Tensors{counting({2, 3})}; });
}

TEST(StorageIdentity, AGraphRefusesToGrowIntoUnknownStorage) {
  for (const int64_t kept : {0, 1}) {
    const auto grows = [&](const Tensor& x) { return resize_(narrow(x, 0, 0, kept), {3}); };
    EXPECT_THAT(valuesOf(grows(counting({3}))), ElementsAre(0, 1, 2));
    EXPECT_THAT(errorOf([&] { trace(grows, {{"x", zeros({3})}}).compile(); }),
                HasSubstr("only a new, empty tensor can grow"));
  }
}

TEST(StorageChecks, CatchAKernelThatSwapsStorage) {
  Operator swaps =
      userOperator("test::swap.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)",
                   [](const Args& args) { return set_(args[1].toTensor(), args[0].toTensor() + 1); });
  const auto run = [&](const Tensor& x, const Tensor& out) { call(swaps, {x}, {{"out", out}}); };
  const auto eagerly = [&] { run(zeros({2}), zeros({2})); };
  const StorageChecks on;
  EXPECT_THAT(errorOf(eagerly), HasSubstr("test.swap.out gave its argument 'out' another storage"));
  EXPECT_THAT(errorOf([&] { trace(run, named({zeros({2}), zeros({2})})); }), HasSubstr("another storage"));
  {
    const StorageChecks off(false);
    EXPECT_EQ(errorOf(eagerly), "(no error)");
  }
  swaps.swapsStorage = true;
  EXPECT_EQ(errorOf(eagerly), "(no error)");
}

TEST(StorageChecks, CatchAKernelThatSwapsAnItemOfAList) {
  const Operator swaps = userOperator("test::swap_(Tensor(a!)[] items) -> ()", [](const Args& args) {
    set_(args[0].toTensors()[1], zeros({2}));
    return Arg();
  });
  const StorageChecks on;
  EXPECT_THAT(errorOf([&] { call(swaps, {Tensors{zeros({2}), zeros({2})}}); }),
              HasSubstr("'items[1]' another storage"));
}

TEST(StorageChecks, CatchMovedDataButAllowResizing) {
  const Operator moves = userOperator("test::move_(Tensor(a!) x) -> Tensor(a!)", [](const Args& args) {
    *args[0].toTensor().storage() = *zeros({2}).storage();
    return args[0];
  });
  const Operator grows = userOperator("test::grow_(Tensor(a!) x) -> Tensor(a!)",
                                      [](const Args& args) { return resize_(args[0].toTensor(), {64}); });
  const StorageChecks on;
  EXPECT_THAT(errorOf([&] { call(moves, {zeros({2})}); }),
              HasSubstr("moved the data of its argument 'x' without resizing"));
  EXPECT_EQ(call(grows, {zeros({2})}).toTensor().numel(), 64);
}

TEST(StorageChecks, ReturningAnotherTensorIsAlwaysRefused) {
  const Operator forgets = userOperator("test::forget_(Tensor(a!) x) -> Tensor(a!)",
                                        [](const Args& args) { return args[0].toTensor() + 1; });
  for (const bool enabled : {true, false}) {
    const StorageChecks checks(enabled);
    EXPECT_THAT(errorOf([&] { call(forgets, {zeros({2})}); }),
                HasSubstr("must write into its argument 'x' and return it"));
  }
}

TEST(ChangedInputs, LandInTheCallersMemoryOrAreRefused) {
  const auto swap = [](const Tensor& a, const Tensor& b) {
    const Tensor old = clone(a);
    copy_(a, b);
    copy_(b, old);
  };
  const TracedGraph graph = trace(swap, named({zeros({2}), zeros({2})}));
  for (const Function& function :
       {Function(graph.compile()), functionalize(swap), interpreted(functionalize(graph.graph()))}) {
    const Tensor grid = counting({2, 2});
    const auto before = identityOf(grid);
    function({select(grid, 1, 0), select(grid, 1, 1)});
    EXPECT_THAT(valuesOf(grid), ElementsAre(1, 0, 3, 2));
    function({select(grid, 0, 0), select(grid, 0, 1)});
    EXPECT_THAT(errorOf([&] { function({select(grid, 0, 0), select(grid, 1, 0)}); }),
                HasSubstr("is written by the call, but overlaps"));
    EXPECT_THAT(valuesOf(grid), ElementsAre(3, 2, 1, 0));
    EXPECT_EQ(identityOf(grid), before);
  }
  EXPECT_THAT(errorOf([&] { graph.compile()({expand(zeros({1}), {2}), zeros({2})}); }),
              HasSubstr("may share memory"));
}

}  // namespace
}  // namespace ingot::test
