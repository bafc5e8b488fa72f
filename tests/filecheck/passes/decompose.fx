# RUN: ingot opt %s --passes decompose | FileCheck %s --implicit-check-not torch.ops.aten
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[s0, 4][4, 1]cpu", w: "f32[6, 4][4, 1]cpu"):
        # The last primitive takes the node's name, and all of them its source.
        # CHECK: model.py:12
        # CHECK-NEXT: prim.permute
        # CHECK-NEXT: linear: "f32[s0, 6][6, 1]cpu" = {{.*}}prim.matmul
        # File: model.py:12 in forward, code: y = self.up(x)
        linear: "f32[s0, 6][6, 1]cpu" = torch.ops.aten.linear.default(x, w)

        # Sizes stop being nodes.
        # CHECK: view: {{.*}}prim.reshape{{.*}}(linear, [Sym(2*s0), 3])
        rows: "Sym(s0)" = torch.ops.aten.sym_size.int(x, 0)
        twice: "Sym(2*s0)" = rows * 2
        view: "f32[2*s0, 3][3, 1]cpu" = torch.ops.aten.view.default(linear, [twice, 3])
        return (view,)
