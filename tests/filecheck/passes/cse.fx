# RUN: ingot opt %s --passes cse | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4][1]cpu", y: "f32[4][1]cpu"):
        # Merging the first pair makes the second pair equal.
        # CHECK: a: {{.*}}aten.sin.default(x)
        # CHECK-NEXT: c: {{.*}}aten.add.Tensor(a, 0.0)
        a: "f32[4][1]cpu" = torch.ops.aten.sin.default(x)
        b: "f32[4][1]cpu" = torch.ops.aten.sin.default(x)
        c: "f32[4][1]cpu" = torch.ops.aten.add.Tensor(a, 0.0)
        d: "f32[4][1]cpu" = torch.ops.aten.add.Tensor(b, 0.0)

        # CHECK-NEXT: other_zero: {{.*}}(a, -0.0)
        other_zero: "f32[4][1]cpu" = torch.ops.aten.add.Tensor(b, -0.0)

        # A write through a view separates equal calls.
        # CHECK-NEXT: before:
        # CHECK: after:
        before: "f32[4][1]cpu" = torch.ops.aten.cos.default(y)
        first: "f32[][]cpu" = torch.ops.aten.select.int(y, 0, 0)
        zero_: "f32[][]cpu" = torch.ops.aten.zero_.default(first)
        after: "f32[4][1]cpu" = torch.ops.aten.cos.default(y)

        # So does a write to one of the results.
        # CHECK-NEXT: kept:
        # CHECK-NEXT: changed:
        kept: "f32[4][1]cpu" = torch.ops.aten.exp.default(x)
        changed: "f32[4][1]cpu" = torch.ops.aten.exp.default(x)
        relu_: "f32[4][1]cpu" = torch.ops.aten.relu_.default(changed)

        # CHECK: return (c, c, other_zero, before, after, kept, relu_)
        return (c, d, other_zero, before, after, kept, relu_)
