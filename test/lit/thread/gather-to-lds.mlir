// RUN: heddle-opt %s --thread-pipeline | FileCheck %s

#lds = #gpu.address_space<workgroup>

gpu.module @kernels {
  // CHECK-LABEL: @forgets
  // CHECK-NOT: memref.cast
  // CHECK: amdgpu.gather_to_lds {{.*}} : f32, memref<64xf32>, memref<64xf32, #gpu
  func.func @forgets(%from: memref<64xf32>, %to: memref<64xf32, #lds>, %i: index) {
    %source = memref.cast %from : memref<64xf32> to memref<?xf32>
    %destination = memref.cast %to : memref<64xf32, #lds> to memref<?xf32, #lds>
    amdgpu.gather_to_lds %source[%i], %destination[%i] : f32, memref<?xf32>, memref<?xf32, #lds>
    return
  }

  // CHECK-LABEL: @learns
  // CHECK: %[[SOURCE:.*]] = memref.cast
  // CHECK: %[[DESTINATION:.*]] = memref.cast
  // CHECK: amdgpu.gather_to_lds %[[SOURCE]][{{.*}}], %[[DESTINATION]][
  func.func @learns(%from: memref<?xf32>, %to: memref<?xf32, #lds>, %i: index) {
    %source = memref.cast %from : memref<?xf32> to memref<64xf32>
    %destination = memref.cast %to : memref<?xf32, #lds> to memref<64xf32, #lds>
    amdgpu.gather_to_lds %source[%i], %destination[%i] : f32, memref<64xf32>, memref<64xf32, #lds>
    return
  }
}
