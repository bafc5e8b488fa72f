# RUN: ingot opt %s --passes functionalize | FileCheck %s --implicit-check-not _.Tensor
# CHECK: outputs "out", input_write("cache"), attribute_write("steps")
class GraphModule(torch.nn.Module):
    def forward(self, cache: "f32[8, 4][4, 1]cpu", x: "f32[4][1]cpu"):
        steps: "i64[][]cpu" = self.steps
        # CHECK: column: {{.*}}aten.select.int(cache, 1, 0)
        # CHECK-NEXT: row: {{.*}}aten.select.int(cache, 0, 5)
        column: "f32[8][4]cpu" = torch.ops.aten.select.int(cache, 1, 0)
        row: "f32[4][1]cpu" = torch.ops.aten.select.int(cache, 0, 5)

        # CHECK-NEXT: add: {{.*}}aten.add.Tensor(row, x)
        # CHECK-NEXT: overwrite: {{.*}}prim.overwrite{{.*}}(cache, add, [5, 0], [0, 1])
        add_: "f32[4][1]cpu" = torch.ops.aten.add_.Tensor(row, x)

        # CHECK-NEXT: mul: {{.*}}aten.mul.Tensor(steps, 2)
        mul_: "i64[][]cpu" = torch.ops.aten.mul_.Tensor(steps, 2)

        # The stale column is rebuilt.
        # CHECK-NEXT: affine: {{.*}}prim.affine{{.*}}(overwrite,
        # CHECK: relu: {{.*}}aten.relu.default(affine)
        # CHECK-NEXT: return (relu, overwrite, mul)
        relu: "f32[8][1]cpu" = torch.ops.aten.relu.default(column)
        return (relu,)
