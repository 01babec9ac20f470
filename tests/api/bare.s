// A bare code object: one kernel that anyhip cannot translate, and one that it can.
.macro kernel name
.p2align 8
.globl \name
.type \name, @function
.pushsection .rodata
.p2align 6
.amdhsa_kernel \name
    .amdhsa_next_free_vgpr 16
    .amdhsa_next_free_sgpr 8
    .amdhsa_wavefront_size32 1
.end_amdhsa_kernel
.popsection
\name:
.endm

.text
kernel traces_rays
    image_bvh_intersect_ray v[0:3], [v4, v5, v[6:8], v[9:11], v[12:14]], s[4:7]
    s_endpgm

kernel does_nothing
    s_endpgm

.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - { .name: traces_rays, .symbol: traces_rays.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 4,
      .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 32, .sgpr_count: 8,
      .vgpr_count: 16, .max_flat_workgroup_size: 1024 }
  - { .name: does_nothing, .symbol: does_nothing.kd, .kernarg_segment_size: 0, .kernarg_segment_align: 4,
      .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 32, .sgpr_count: 8,
      .vgpr_count: 16, .max_flat_workgroup_size: 1024 }
.end_amdgpu_metadata
