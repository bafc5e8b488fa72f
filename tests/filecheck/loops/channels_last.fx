# RUN: ingot compile %s --random-weights --emit loops -o - | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[1, 3, 8, 8][192, 64, 8, 1]cpu"):
        # The first convolution writes channels-last, straight into the interior of the second one's padding.
        # CHECK: temporary [[PADDED:b[0-9]+]] {{.*}}f32[1, 16, 8, 8][{{[0-9]+}}, 1, 128, 16]
        # CHECK: contraction
        # CHECK: [[PADDED]]:f32[128*i1 + 16*i2 + i4 + 144] = {{.*}}result
        # CHECK: contraction {{.*}} over (r0 < 3, r1 < 48)
        # CHECK-NEXT: tile([[PADDED]]
        first: "f32[16, 3, 3, 3][27, 9, 3, 1]cpu" = self.first
        second: "f32[8, 16, 3, 3][144, 9, 3, 1]cpu" = self.second
        a: "f32[1, 16, 6, 6][576, 36, 6, 1]cpu" = torch.ops.aten.conv2d.default(x, first)
        relu: "f32[1, 16, 6, 6][576, 36, 6, 1]cpu" = torch.ops.aten.relu.default(a)
        b: "f32[1, 8, 3, 3][72, 9, 3, 1]cpu" = torch.ops.aten.conv2d.default(relu, second, None, [2, 2], [1, 1])
        return (b,)
