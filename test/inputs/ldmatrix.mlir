// One warp multiplies a 16x128 matrix by the transpose of an 8x128 one, in upstream dialects.
!shared_a = memref<16x136xf16, #gpu.address_space<workgroup>>
!shared_b = memref<8x136xf16, #gpu.address_space<workgroup>>

gpu.module @kernels {
  gpu.func @product(%a: memref<16x128xf16>, %b: memref<8x128xf16>, %c: memref<16x8xf32>, %depth: index)
      workgroup(%sa: !shared_a, %sb: !shared_b) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %lane = gpu.thread_id x
    %column = arith.muli %lane, %c4 : index
    scf.for %row = %c0 to %c16 step %c1 {
      %v = vector.load %a[%row, %column] : memref<16x128xf16>, vector<4xf16>
      vector.store %v, %sa[%row, %column] : !shared_a, vector<4xf16>
    }
    scf.for %row = %c0 to %c8 step %c1 {
      %v = vector.load %b[%row, %column] : memref<8x128xf16>, vector<4xf16>
      vector.store %v, %sb[%row, %column] : !shared_b, vector<4xf16>
    }
    gpu.barrier

    %zero = arith.constant dense<0.0> : vector<2x2xf32>
    %total = scf.for %k = %c0 to %depth step %c16 iter_args(%sum = %zero) -> vector<2x2xf32> {
      %row_a = arith.remui %lane, %c16 : index
      %half_a = arith.divui %lane, %c16 : index
      %skip_a = arith.muli %half_a, %c8 : index
      %k_a = arith.addi %skip_a, %k : index
      %x = nvgpu.ldmatrix %sa[%row_a, %k_a] {numTiles = 4 : i32, transpose = false} : !shared_a -> vector<4x2xf16>
      %row_b = arith.remui %lane, %c8 : index
      %k_b = affine.apply affine_map<()[lane, k] -> ((lane floordiv 8) mod 2 * 8 + k)>()[%lane, %k]
      %y = nvgpu.ldmatrix %sb[%row_b, %k_b] {numTiles = 2 : i32, transpose = false} : !shared_b -> vector<2x2xf16>
      %next = nvgpu.mma.sync(%x, %y, %sum) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
      scf.yield %next : vector<2x2xf32>
    }

    %top = arith.divui %lane, %c4 : index
    %bottom = arith.addi %top, %c8 : index
    %quad = arith.remui %lane, %c4 : index
    %pair = arith.muli %quad, %c2 : index
    %upper = vector.extract %total[0] : vector<2xf32> from vector<2x2xf32>
    %lower = vector.extract %total[1] : vector<2xf32> from vector<2x2xf32>
    vector.store %upper, %c[%top, %pair] : memref<16x8xf32>, vector<2xf32>
    vector.store %lower, %c[%bottom, %pair] : memref<16x8xf32>, vector<2xf32>
    gpu.return
  }
}
