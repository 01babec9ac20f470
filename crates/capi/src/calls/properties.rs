//! What a device says about itself: its own size and speed, and the limits of the GPU that it claims to be.

use anyhip_runtime::limits;
use anyhip_runtime::texture;

use super::prelude::*;

const REGISTERS: i32 = 64 << 10;
const COPY_ENGINES: i32 = 2;
/// `hipDeviceArch_t`: all but funnel shifts, extended barriers, surfaces and dynamic parallelism.
const FEATURES: u32 = 0b0_1001_0111_1111_1111;
const HDP_REGISTERS: std::ops::RangeInclusive<u32> = 10005..=10006;

fn text<const N: usize>(text: &str, most: usize) -> [u8; N] {
    let (mut bytes, length) = ([0; N], text.len().min(most));
    bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
    bytes
}

fn describe(call: Call, ordinal: i32) -> Result<hipDeviceProp_tR0600> {
    let device = call.device(ordinal)?;
    let target = device.target();
    let (facts, (major, minor, _)) = (device.description(), target.processor.version());
    let (lds_bytes, workgroup_size) = (facts.max_lds_bytes.into(), limits::WORKGROUP_SIZE as i32);
    // The checker holds programs to the rules of a GPU with memory of its own.
    let shares_host_memory = facts.shares_host_memory && anyhip_check::checker().is_none();
    let (shared, multi_device) = (shares_host_memory.into(), facts.host_atomics.into());
    Ok(hipDeviceProp_tR0600 {
        name: text(&facts.name, 255),
        gcnArchName: text(&target.to_string(), 255),
        uuid: text(&device.uuid(), 16),
        major: major as i32,
        minor: minor as i32,
        warpSize: target.processor.default_wave_size() as i32,
        arch: FEATURES,
        pciDomainID: facts.pci.domain as i32,
        pciBusID: facts.pci.bus as i32,
        pciDeviceID: facts.pci.device as i32,

        multiProcessorCount: facts.compute_units as i32,
        maxThreadsPerMultiProcessor: facts.max_threads_per_compute_unit as i32,
        maxBlocksPerMultiProcessor: (facts.max_threads_per_compute_unit as i32 / workgroup_size).max(1),
        maxThreadsPerBlock: workgroup_size,
        maxThreadsDim: [workgroup_size; 3],
        maxGridSize: limits::GRID_SIZE.map(|size| size as i32),
        regsPerBlock: REGISTERS,
        regsPerMultiprocessor: REGISTERS,
        sharedMemPerBlock: lds_bytes,
        sharedMemPerBlockOptin: lds_bytes,
        sharedMemPerMultiprocessor: lds_bytes,
        maxSharedMemoryPerMultiProcessor: lds_bytes,
        clockRate: facts.clock_khz as i32,
        clockInstructionRate: facts.clock_khz as i32,

        totalGlobalMem: facts.memory_bytes,
        totalConstMem: i32::MAX as u64,
        memPitch: i32::MAX as u64,
        memoryClockRate: facts.memory_clock_khz as i32,
        memoryBusWidth: facts.memory_bus_bits as i32,
        l2CacheSize: facts.l2_cache_bytes as i32,
        persistingL2CacheMaxSize: facts.l2_cache_bytes as i32,
        globalL1CacheSupported: 1,
        localL1CacheSupported: 1,
        textureAlignment: limits::ALIGNMENT,
        texturePitchAlignment: limits::ALIGNMENT,
        surfaceAlignment: limits::ALIGNMENT,

        unifiedAddressing: 1,
        canMapHostMemory: 1,
        hostRegisterSupported: 1,
        managedMemory: 1,
        concurrentManagedAccess: 1,
        memoryPoolsSupported: 1,
        memoryPoolSupportedHandleTypes: device.paging().is_ok().into(),
        ipcEventSupported: 1,
        hostNativeAtomicSupported: facts.host_atomics.into(),
        canUseHostPointerForRegisteredMem: shared,
        directManagedMemAccessFromHost: shared,
        pageableMemoryAccess: shared,
        pageableMemoryAccessUsesHostPageTables: shared,
        isLargeBar: shared,

        concurrentKernels: 1,
        deviceOverlap: 1,
        asyncEngineCount: COPY_ENGINES,
        streamPrioritiesSupported: 1,
        cooperativeLaunch: 1,
        cooperativeMultiDeviceLaunch: multi_device,
        cooperativeMultiDeviceUnmatchedFunc: multi_device,
        cooperativeMultiDeviceUnmatchedGridDim: multi_device,
        cooperativeMultiDeviceUnmatchedBlockDim: multi_device,
        cooperativeMultiDeviceUnmatchedSharedMem: multi_device,
        ..if texture::are_supported(call.runtime()?) { texture_limits() } else { hipDeviceProp_tR0600::ZERO }
    })
}

fn texture_limits() -> hipDeviceProp_tR0600 {
    let volume @ [width, height, layers] = limits::TEXTURE_SIZE.map(|size| size as i32);
    let cubes = [width, layers / 6 * 6];
    hipDeviceProp_tR0600 {
        maxTexture1D: width,
        maxTexture1DMipmap: width,
        maxTexture1DLinear: limits::LINEAR_TEXTURE_WIDTH as i32,
        maxTexture2D: [width, height],
        maxTexture2DMipmap: [width, height],
        maxTexture2DLinear: [width, height, texture::most_pitch() as i32],
        maxTexture2DGather: [width, height],
        maxTexture3D: volume,
        maxTextureCubemap: width,
        maxTexture1DLayered: [width, layers],
        maxTexture2DLayered: volume,
        maxTextureCubemapLayered: cubes,
        maxSurface1D: width,
        maxSurface2D: [width, height],
        maxSurface3D: volume,
        maxSurface1DLayered: [width, layers],
        maxSurface2DLayered: volume,
        maxSurfaceCubemap: width,
        maxSurfaceCubemapLayered: cubes,
        ..hipDeviceProp_tR0600::ZERO
    }
}

/// `hipDeviceAttribute_t`, whose numbers are the same in every ABI.
fn attribute_value(call: Call, attribute: u32, ordinal: i32) -> Result<i32> {
    let (device, index) = (describe(call, ordinal)?, attribute as usize);
    let size = |bytes: u64| bytes.try_into().unwrap_or(i32::MAX);
    Ok(match attribute {
        2 => device.asyncEngineCount,
        3 => device.canMapHostMemory,
        4 => device.canUseHostPointerForRegisteredMem,
        5 => device.clockRate,
        8 => device.concurrentKernels,
        9 => device.concurrentManagedAccess,
        10 => device.cooperativeLaunch,
        11 | 10007..=10010 => device.cooperativeMultiDeviceLaunch,
        12 => device.deviceOverlap,
        13 => device.directManagedMemAccessFromHost,
        14 => device.globalL1CacheSupported,
        15 => device.hostNativeAtomicSupported,
        19 => device.l2CacheSize,
        20 => device.localL1CacheSupported,
        23 => device.major,
        24 => device.managedMemory,
        25 => device.maxBlocksPerMultiProcessor,
        26..=28 => device.maxThreadsDim[index - 26],
        29..=31 => device.maxGridSize[index - 29],
        32 => device.maxSurface1D,
        39 | 42 => device.maxTexture1D,
        41 => device.maxTexture1DLinear,
        43 | 44 => device.maxTexture2D[index - 43],
        49..=51 => device.maxTexture3D[index - 49],
        53 => device.maxTextureCubemap,
        55 | 56 => device.maxThreadsPerBlock,
        57 => device.maxThreadsPerMultiProcessor,
        58 => size(device.memPitch),
        59 => device.memoryBusWidth,
        60 => device.memoryClockRate,
        61 => device.minor,
        63 | 10015 => device.multiProcessorCount,
        65 => device.pageableMemoryAccess,
        66 => device.pageableMemoryAccessUsesHostPageTables,
        67 => device.pciBusID,
        68 => device.pciDeviceID,
        69 => device.pciDomainID,
        70 => device.persistingL2CacheMaxSize,
        71 => device.regsPerBlock,
        72 => device.regsPerMultiprocessor,
        74 => size(device.sharedMemPerBlock),
        75 => size(device.sharedMemPerBlockOptin),
        76 => size(device.sharedMemPerMultiprocessor),
        78 => device.streamPrioritiesSupported,
        79 => size(device.surfaceAlignment),
        81 => size(device.textureAlignment),
        82 => size(device.texturePitchAlignment),
        83 => size(device.totalConstMem),
        84 => size(device.totalGlobalMem),
        85 => device.unifiedAddressing,
        87 => device.warpSize,
        88 => device.memoryPoolsSupported,
        // Virtual memory management, then the type of handle that is a descriptor.
        89 | 91 => device.memoryPoolSupportedHandleTypes as i32,
        90 => device.hostRegisterSupported,
        10000 => device.clockInstructionRate,
        10002 => size(device.maxSharedMemoryPerMultiProcessor),
        10011 => device.isLargeBar,
        // Waiting on values in streams, and fine-grained memory.
        10013 | 10016 => 1,
        10014 => texture::are_supported(call.runtime()?).into(),
        10017 => call.device(ordinal)?.description().wall_clock_khz as i32,
        // Compute dies, then vector registers for a work-item.
        10018 if call.abi >= Abi::V7 => 1,
        10019 if call.abi >= Abi::V7 => 256,
        92 if call.abi >= Abi::V7 => call.device(ordinal)?.numa_node() as i32,
        // The chip; DMA-BUF, RDMA and fabric handles; expert scheduling and prefetch regions.
        93..=95 | 10020..=10022 if call.abi >= Abi::V7 => 0,
        // What no device has: ECC and the like.
        0..=63 | 65..=85 | 10012 => 0,
        _ => return unknown("device attribute", attribute),
    })
}

/// The first device that has all that is asked for, or else device 0.
fn choose(call: Call, wanted: &hipDeviceProp_tR0000) -> Result<i32> {
    macro_rules! has_at_least {
        ($device:ident: $($field:ident)*) => { true $(&& $device.$field >= wanted.$field)* };
    }
    for ordinal in 0..call.runtime()?.devices().len() as i32 {
        let device = describe(call, ordinal)?;
        let suits = has_at_least! {
            device: major minor warpSize totalGlobalMem totalConstMem sharedMemPerBlock maxSharedMemoryPerMultiProcessor
                regsPerBlock maxThreadsPerBlock maxThreadsPerMultiProcessor multiProcessorCount
                memoryClockRate memoryBusWidth l2CacheSize
        };
        if suits {
            return Ok(ordinal);
        }
    }
    Ok(0)
}

exports!(
    #[export(hipGetDevicePropertiesR0600, 6.0)]
    fn properties(call: Call, properties: Out<hipDeviceProp_tR0600>, device: i32) -> Result<()> {
        properties.set_with(|| describe(call, device))
    }

    #[export(hipGetDeviceProperties, 4.2)]
    #[export(hipGetDevicePropertiesR0000, 4.2, [6, 7])]
    fn old_properties(call: Call, properties: Out<hipDeviceProp_tR0000>, device: i32) -> Result<()> {
        let (major, minor, stepping) = call.runtime()?.target().processor.version();
        let number = (major * 100 + minor * 10 + stepping) as i32;
        properties.set_with(|| Ok(hipDeviceProp_tR0000 { gcnArch: number, ..describe(call, device)?.into() }))
    }

    #[export(hipChooseDeviceR0600, 6.0)]
    fn choose_device(call: Call, device: Out<i32>, wanted: In<hipDeviceProp_tR0600>) -> Result<()> {
        device.set(choose(call, &wanted.get()?.into())?)
    }

    #[export(hipChooseDevice, 4.2)]
    #[export(hipChooseDeviceR0000, 4.2, [6, 7])]
    fn old_choose_device(call: Call, device: Out<i32>, wanted: In<hipDeviceProp_tR0000>) -> Result<()> {
        device.set(choose(call, &wanted.get()?)?)
    }

    #[export(hipDeviceGetAttribute, 4.2)]
    fn attribute(call: Call, value: Out<i32>, attribute: u32, device: i32) -> Result<()> {
        if HDP_REGISTERS.contains(&attribute) {
            return value.cast().set_with(|| call.device(device).map(|_| Address::NULL));
        }
        value.set_with(|| attribute_value(call, attribute, device))
    }

    #[export(hipDeviceComputeCapability, 4.2)]
    fn compute_capability(call: Call, major: Out<i32>, minor: Out<i32>, device: i32) -> Result<()> {
        let device = describe(call, device)?;
        major.set(device.major).and(minor.set(device.minor))
    }

    #[export(hipDeviceGetName, 4.2)]
    fn name(call: Call, name: Out<u8>, capacity: i32, device: i32) -> Result<()> {
        name.set_text(&call.device(device)?.description().name, capacity.max(0) as usize)
    }

    #[export(hipDeviceGetUuid, 5.1)]
    fn uuid(call: Call, uuid: Out<u8>, device: i32) -> Result<()> {
        uuid.set_all(call.device(device)?.uuid().bytes())
    }

    #[export(hipDeviceTotalMem, 4.2)]
    fn total_memory(call: Call, bytes: Out<u64>, device: i32) -> Result<()> {
        bytes.set(call.device(device)?.description().memory_bytes)
    }
);
