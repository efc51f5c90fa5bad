// Upstream's warp-wide and block-wide ops, an asynchronous copy, and globals.
gpu.module @kernels {
  memref.global "private" @staged : memref<64xf32, 3>
  memref.global @scale : memref<f16> = dense<1.5>

  gpu.func @sums(%x: memref<64xf32>, %out: memref<3x64xf32>) kernel
      attributes {known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %thread = gpu.thread_id x
    %staged = memref.get_global @staged : memref<64xf32, 3>
    %copy = nvgpu.device_async_copy %x[%thread], %staged[%thread], 1 : memref<64xf32> to memref<64xf32, 3>
    %group = nvgpu.device_async_create_group %copy
    nvgpu.device_async_wait %group
    %v = memref.load %staged[%thread] : memref<64xf32, 3>

    %of_warp = gpu.subgroup_reduce add %v uniform : (f32) -> f32
    memref.store %of_warp, %out[%c0, %thread] : memref<3x64xf32>
    %of_block = gpu.all_reduce add %v uniform {} : (f32) -> f32
    memref.store %of_block, %out[%c1, %thread] : memref<3x64xf32>

    %cell = memref.get_global @scale : memref<f16>
    %half = memref.load %cell[] : memref<f16>
    %scale = arith.extf %half : f16 to f32
    %warp = gpu.subgroup_id : index
    %number = arith.index_cast %warp : index to i32
    %real = arith.sitofp %number : i32 to f32
    %scaled = arith.mulf %real, %scale : f32
    memref.store %scaled, %out[%c2, %thread] : memref<3x64xf32>
    gpu.return
  }
}
