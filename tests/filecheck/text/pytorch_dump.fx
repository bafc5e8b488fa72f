# RUN: ingot print %s | FileCheck %s
# RUN: ingot print %s > %t && ingot print %t --format json | ingot print - | diff - %t
# RUN: ingot verify %s --graph-only
class <lambda>(torch.nn.Module):
    def forward(
        self,
        x: "f32[s0, 4]",  # PlainAOTInput(idx=0)
        frozen,
    ):
         # File: model.py:7 in forward, code: return x[: len(x) // 2].max(1)
        size: "Sym(s0)" = torch.ops.aten.sym_size.int(x, 0)
        half: "Sym((s0//2))" = size // 2;  size = None
        slice_1: "f32[(s0//2), 4]" = torch.ops.aten.slice.Tensor(x, 0, None, half);  x = half = None
        max_1 = torch.ops.aten.max.dim(slice_1, 1);  slice_1 = None
        getitem: "f32[(s0//2)]" = max_1[0];  max_1 = None
        odd: "DTensor(f32[16, 8][8, 1]cuda:0, S(0))" = torch.ops.mine.odd.default(getitem, 'mean', (1, -inf))
        return (getitem, None, odd)

# CHECK: def forward(self, x: "f32[s0, 4]cpu"):
# CHECK: ingot: size s0, min=1
# CHECK: ingot: outputs "out.0", "out.2"
# CHECK: File: model.py:7 in forward, code: return x[: len(x) // 2].max(1)
# CHECK: half: "Sym((s0 // 2))" = size // 2{{$}}
# CHECK: odd: "DTensor(f32[16, 8][8, 1]cuda:0)" = torch.ops.mine.odd.default(getitem, "mean", [1, -inf])
# CHECK-NEXT: return (getitem, odd)
