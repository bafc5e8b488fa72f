# RUN: ingot compile %s --random-weights --emit loops -o - | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[s0, 100][100, 1]cpu"):
        # A softmax is one kernel, for any number of rows.
        # CHECK: kernel
        # CHECK-NEXT: sharing 1 axes
        # CHECK-NEXT: reduce (i0 < s0) over (r0 < 100)
        # CHECK-NEXT: result = max(
        # CHECK-NOT: kernel
        # CHECK: result = sum(
        # CHECK-NOT: kernel
        softmax: "f32[s0, 100][100, 1]cpu" = torch.ops.aten.softmax.int(x, -1)
        return (softmax,)
