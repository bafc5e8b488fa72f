# An unknown call survives passes with its annotation, and only compiling refuses it.
# RUN: ingot opt %s --passes cse,dce | FileCheck %s
# RUN: not ingot compile %s -o %t 2>&1 | FileCheck %s --check-prefix REFUSED
class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[4][1]cpu"):
        a: "f32[4][1]cpu" = torch.ops.aten.relu.default(x)
        b: "f32[4][1]cpu" = torch.ops.aten.relu.default(x)
        # File: model.py:3 in forward, code: odd(a, b)
        odd: "i64[2][1]cpu" = torch.ops.mine.odd.default(a, b)
        return (odd,)

# CHECK: odd: "i64[2][1]cpu" = torch.ops.mine.odd.default(
# REFUSED: unsupported operator mine.odd.default
# REFUSED-NEXT: node odd, from model.py:3 in forward
