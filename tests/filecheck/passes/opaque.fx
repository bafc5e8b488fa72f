# Unknown operators keep their place, names and annotations through every pass.
# RUN: ingot opt %s --passes functionalize,decompose,simplify,cse,dce,fold-constants,simplify-attention | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4][1]cpu", d: "DTensor(f32[4][1]cuda:0)"):
        # CHECK: first: "f16[2, 2][1, 2]cpu" = torch.ops.mylib.noise.default(x, scale = 2.0)
        # CHECK-NEXT: second: "f16[2, 2][1, 2]cpu" = torch.ops.mylib.noise.default(x, scale = 2.0)
        first: "f16[2, 2][1, 2]cpu" = torch.ops.mylib.noise.default(x, scale = 2.0)
        second: "f16[2, 2][1, 2]cpu" = torch.ops.mylib.noise.default(x, scale = 2.0)

        # CHECK-NEXT: total: "f16[2, 2][1, 2]cpu" = {{.*}}prim.map
        total: "f16[2, 2][1, 2]cpu" = torch.ops.aten.add.Tensor(first, second)

        # CHECK-NEXT: sharded: "DTensor(f32[4][1]cuda:0)" = torch.ops.aten.relu.default(d)
        sharded: "DTensor(f32[4][1]cuda:0)" = torch.ops.aten.relu.default(d)

        # One that is named as in-place gets a copy, whose final value is written back.
        # CHECK-NEXT: copy: {{.*}}prim.copy{{.*}}(x, [1])
        # CHECK-NEXT: shuffle_: {{.*}}mylib.shuffle_.default(copy)
        # CHECK-NEXT: return (total, sharded, shuffle_)
        shuffle_: "f32[4][1]cpu" = torch.ops.mylib.shuffle_.default(x)
        return (total, sharded)
