# RUN: ingot compile %s --random-weights --emit loops -o - | FileCheck %s
class GraphModule(torch.nn.Module):
    def forward(self, cache: "f32[4, 256, 64][16384, 64, 1]cpu", new: "f32[4, 1, 64][64, 64, 1]cpu", position: "i64[1][1]cpu"):
        # Only the new position of the cache is written, once it has been checked.
        # CHECK: input [[CACHE:b[0-9]+]] cache
        # CHECK-NOT: temporary {{.*}} f32
        # CHECK: kernel
        # CHECK-NEXT: pointwise ()
        # CHECK-NEXT: = check(
        # CHECK-NEXT: kernel
        # CHECK-NEXT: pointwise (i0 < 4, i1 < 64)
        # CHECK-NEXT: [[CACHE]]:f32[{{.*}}check(
        # CHECK-NEXT: kernel {{.*$}}
        # CHECK-NEXT: reduce
        # CHECK-NEXT: sum([[CACHE]]
        # CHECK-NOT: kernel
        updated: "f32[4, 256, 64][16384, 64, 1]cpu" = torch.ops.aten.index_copy_.default(cache, 1, position, new)
        total: "f32[4, 64][64, 1]cpu" = torch.ops.aten.sum.dim_IntList(updated, [1])
        return (total,)
