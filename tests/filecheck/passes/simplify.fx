# RUN: ingot opt %s --passes decompose,simplify | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[2, 3, 4][12, 4, 1]cpu", n: "i64[4][1]cpu", row: "f32[4][1]cpu"):
        # CHECK: ingot: version
        # CHECK-NEXT: cycled: {{.*}}prim.permute{{.*}}(x, [1, 2, 0])
        one: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.mul.Tensor(x, 1)
        less_zero: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.sub.Tensor(one, 0.0)
        swapped: "f32[3, 2, 4][4, 12, 1]cpu" = torch.ops.aten.transpose.int(less_zero, 0, 1)
        copy: "f32[3, 2, 4][8, 4, 1]cpu" = torch.ops.aten.contiguous.default(swapped)
        cycled: "f32[3, 4, 2][8, 1, 4]cpu" = torch.ops.aten.transpose.int(copy, 1, 2)

        flat: "f32[24][1]cpu" = torch.ops.aten.view.default(x, [24])
        back: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.view.default(flat, [2, 3, 4])
        always: "b8[4][1]cpu" = torch.ops.aten.ones.default([4], dtype = torch.bool)
        chosen: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.where.self(always, back, one)
        same: "i64[4][1]cpu" = torch.ops.aten.add.Tensor(n, 0)

        # These change -0.0, NaN or infinity.
        # CHECK-NEXT: plus_zero:
        # CHECK-NEXT: times_zero:
        plus_zero: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.add.Tensor(x, 0.0)
        times_zero: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.mul.Tensor(x, 0.0)

        # CHECK-NEXT: total: {{.*}}[x, row]
        rows: "f32[2, 3, 4][0, 0, 1]cpu" = torch.ops.aten.expand.default(row, [2, 3, 4])
        total: "f32[2, 3, 4][12, 4, 1]cpu" = torch.ops.aten.add.Tensor(x, rows)

        # CHECK-NEXT: return (cycled, x, n, plus_zero, times_zero, total)
        return (cycled, chosen, same, plus_zero, times_zero, total)
