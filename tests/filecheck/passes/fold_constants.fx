# RUN: ingot opt %s --passes decompose,fold-constants | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4][1]cpu"):
        # CHECK: prim.iota
        # CHECK-NEXT: shifted: {{.*}}prim.map
        positions: "i64[4][1]cpu" = torch.ops.aten.arange.default(4)
        shifted: "i64[4][1]cpu" = torch.ops.aten.add.Tensor(positions, 3)

        # CHECK: sines: "f32[4][1]cpu" = self.sines
        sines: "f32[4][1]cpu" = torch.ops.aten.sin.default(shifted)

        # CHECK: all_true: {{.*}}prim.full{{.*}}([4], True, torch.bool
        all_true: "b8[4][1]cpu" = torch.ops.aten.ge.Scalar(positions, 0)

        # CHECK-NEXT: product: {{.*}}[x, sines]
        product: "f32[4][1]cpu" = torch.ops.aten.mul.Tensor(x, sines)
        return (shifted, all_true, product)
