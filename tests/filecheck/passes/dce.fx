# RUN: ingot opt %s --passes dce | FileCheck %s --implicit-check-not dead
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4][1]cpu"):
        dead_weight: "f32[4][1]cpu" = self.dead_weight
        dead_product: "f32[4][1]cpu" = torch.ops.aten.mul.Tensor(x, dead_weight)
        dead_sine: "f32[4][1]cpu" = torch.ops.aten.sin.default(dead_product)

        # CHECK: aten.select.int
        # CHECK-NEXT: aten.zero_.default
        first: "f32[][]cpu" = torch.ops.aten.select.int(x, 0, 0)
        zero_: "f32[][]cpu" = torch.ops.aten.zero_.default(first)

        # CHECK-NEXT: aten.cos.default
        # CHECK-NEXT: mylib.log.default
        cos: "f32[4][1]cpu" = torch.ops.aten.cos.default(x)
        logged: "f32[4][1]cpu" = torch.ops.mylib.log.default(cos)
        return (x,)
