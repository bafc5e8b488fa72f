# RUN: ingot compile %s --random-weights --emit loops -o - | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[32, 24][24, 1]cpu", residual: "f32[32, 48][48, 1]cpu"):
        # The activation, the residual and the split into heads all join the matmul.
        # CHECK: weight {{.*}}f32[3, 24, 16]
        # CHECK-NOT: temporary
        # CHECK: contraction (i0 < 32, i1 < 48) over (r0 < 24)
        # CHECK: = add({{.*}}tanh(result)
        # CHECK-NOT: kernel
        weight: "f32[48, 24][24, 1]cpu" = self.weight
        linear: "f32[32, 48][48, 1]cpu" = torch.ops.aten.linear.default(x, weight)
        tanh: "f32[32, 48][48, 1]cpu" = torch.ops.aten.tanh.default(linear)
        add: "f32[32, 48][48, 1]cpu" = torch.ops.aten.add.Tensor(tanh, residual)
        view: "f32[32, 3, 16][48, 16, 1]cpu" = torch.ops.aten.view.default(add, [32, 3, 16])
        heads: "f32[3, 32, 16][16, 48, 1]cpu" = torch.ops.aten.transpose.int(view, 0, 1)
        return (heads,)
