// Reverses and transforms rows of four, through workgroup memory and a device function.
!shared = memref<32x4xf32, #gpu.address_space<workgroup>>

gpu.module @kernels {
  func.func private @transform(%rows: !shared, %row: index) -> vector<4xf32> {
    %c0 = arith.constant 0 : index
    %v = vector.load %rows[%row, %c0] : !shared, vector<4xf32>
    %size = math.absf %v : vector<4xf32>
    %result = math.tanh %size : vector<4xf32>
    return %result : vector<4xf32>
  }

  gpu.func @reverse(%x: memref<?x?xf32>) workgroup(%rows: !shared) kernel {
    %c0 = arith.constant 0 : index
    %c31 = arith.constant 31 : index
    %zero = arith.constant 0.0 : f32
    %row = gpu.thread_id x
    %v = vector.transfer_read %x[%row, %c0], %zero {in_bounds = [true]} : memref<?x?xf32>, vector<4xf32>
    vector.store %v, %rows[%row, %c0] : !shared, vector<4xf32>
    gpu.barrier
    %other = arith.subi %c31, %row : index
    %w = func.call @transform(%rows, %other) : (!shared, index) -> vector<4xf32>
    vector.store %w, %x[%row, %c0] : memref<?x?xf32>, vector<4xf32>
    gpu.return
  }
}
