# RUN: ingot compile %s --random-weights --emit loops -o - | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[6, 19][19, 1]cpu"):
        # Written in place, later rows would read rows that have already changed.
        # CHECK: input [[X:b[0-9]+]] x
        # CHECK: temporary [[NEW:b[0-9]+]]
        # CHECK: [[NEW]]:f32{{.*}} =
        # CHECK: kernel
        # CHECK: [[X]]:f32[{{.*}}] = [[NEW]]
        flip: "f32[6, 19][19, 1]cpu" = torch.ops.aten.flip.default(x, [0])
        add_: "f32[6, 19][19, 1]cpu" = torch.ops.aten.add_.Tensor(x, flip)
        return (add_,)
