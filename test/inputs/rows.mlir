// Two hand-written kernels that leave their block size to the launch.
module attributes {gpu.container_module} {
  gpu.module @kernels {
    // Copies the last row of `from`, widened.
    gpu.func @last_row(%from: memref<?x4xbf16>, %to: memref<4xf32>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %rows = memref.dim %from, %c0 : memref<?x4xbf16>
      %last = arith.subi %rows, %c1 : index
      %column = gpu.thread_id x
      %narrow = memref.load %from[%last, %column] : memref<?x4xbf16>
      %wide = arith.extf %narrow : bf16 to f32
      memref.store %wide, %to[%column] : memref<4xf32>
      gpu.return
    }

    gpu.func @choose(%to: memref<1xi16>, %first: i1, %a: i16, %b: i16) kernel {
      %c0 = arith.constant 0 : index
      %chosen = arith.select %first, %a, %b : i16
      memref.store %chosen, %to[%c0] : memref<1xi16>
      gpu.return
    }
  }
}
