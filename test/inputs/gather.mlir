// Reverses an array, as one wave of CDNA copies it straight to LDS.
!array = memref<64xf32, #gpu.address_space<global>>
!lds = memref<64xf32, #gpu.address_space<workgroup>>

gpu.module @kernels {
  gpu.func @reverse(%x: !array, %y: !array) workgroup(%staged: !lds) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c63 = arith.constant 63 : index
    %lane = gpu.thread_id x
    %other = arith.subi %c63, %lane : index
    %any = memref.cast %x : !array to memref<?xf32, #gpu.address_space<global>>
    amdgpu.gather_to_lds %any[%other], %staged[%c0]
        : f32, memref<?xf32, #gpu.address_space<global>>, !lds
    amdgpu.memory_counter_wait load(0)
    gpu.barrier
    %v = memref.load %staged[%lane] : !lds
    memref.store %v, %y[%lane] : !array
    gpu.return
  }
}
