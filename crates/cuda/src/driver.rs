//! The part of `cuda.h` that we use, found in `libcuda.so.1` at run time.

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    fmt, ptr,
    sync::LazyLock,
};

use anyhip_device::Address;
use libloading::Library;

/// CUDA 12.1 is the first to take more than 4 KiB of kernel parameters.
const LEAST_VERSION: c_int = 12010;

macro_rules! handles {
    ($($name:ident),*) => {$(
        /// An opaque pointer, which any thread may give to the driver.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
        #[repr(transparent)]
        pub struct $name(usize);
    )*};
}
handles!(CuContext, CuStream, CuEvent, CuModule, CuFunction, CuGraph, CuGraphExec, CuNode, CuPages);

pub type CuDevice = c_int;

pub mod status {
    pub const INVALID_VALUE: u32 = 1;
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const NOT_READY: u32 = 600;
    pub const ILLEGAL_ADDRESS: u32 = 700;
    pub const LAUNCH_OUT_OF_RESOURCES: u32 = 701;
    pub const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;
    pub const ASSERT: u32 = 710;
    pub const HARDWARE_STACK_ERROR: u32 = 714;
    pub const ILLEGAL_INSTRUCTION: u32 = 715;
    pub const MISALIGNED_ADDRESS: u32 = 716;
    pub const INVALID_ADDRESS_SPACE: u32 = 717;
    pub const INVALID_PC: u32 = 718;
    pub const LAUNCH_FAILED: u32 = 719;
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: u32 = 720;
    pub const NOT_SUPPORTED: u32 = 801;
}

#[derive(Clone, Copy)]
#[repr(C)]
pub enum DeviceAttribute {
    ClockRate = 13,
    MultiprocessorCount = 16,
    PciBusId = 33,
    PciDeviceId = 34,
    MemoryClockRate = 36,
    GlobalMemoryBusWidth = 37,
    L2CacheSize = 38,
    MaxThreadsPerMultiprocessor = 39,
    PciDomainId = 50,
    ComputeCapabilityMajor = 75,
    ComputeCapabilityMinor = 76,
    HostNativeAtomicSupported = 86,
    MaxSharedMemoryPerBlockOptin = 97,
    VirtualMemoryManagementSupported = 102,
}

#[repr(C)]
pub enum FunctionAttribute {
    SharedSizeBytes = 1,
    MaxDynamicSharedSizeBytes = 8,
}

#[repr(C)]
pub enum JitOption {
    ErrorLogBuffer = 5,
    ErrorLogBufferSizeBytes = 6,
}

pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const STREAM_WAIT_VALUE_GEQ: c_uint = 0;
pub const EVENT_DISABLE_TIMING: c_uint = 2;
pub const MEM_ATTACH_GLOBAL: c_uint = 1;
/// `PORTABLE | DEVICEMAP`, whose values are the same for allocating and for registering.
pub const HOST_MEMORY_FOR_ALL_GPUS: c_uint = 3;
pub const MEMORY_TYPE_HOST: c_uint = 1;
pub const MEMORY_TYPE_UNIFIED: c_uint = 4;
pub const HANDLE_TYPE_DESCRIPTOR: c_uint = 1;
pub const IPC_LAZY_PEER_ACCESS: c_uint = 1;
pub const GRANULARITY_MINIMUM: c_uint = 0;

/// `CUipcMemHandle`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);

/// `CUmemLocation`.
#[repr(C)]
pub struct Location(c_uint, CuDevice);

impl Location {
    pub fn of(device: CuDevice) -> Self {
        const DEVICE: c_uint = 1;
        Self(DEVICE, device)
    }
}

/// `CUmemAccessDesc`.
#[repr(C)]
pub struct AccessGrant {
    pub location: Location,
    pub flags: c_uint,
}

/// `CUmemAllocationProp`.
#[repr(C)]
pub struct PageProperties {
    kind: c_uint,
    handle_types: c_uint,
    location: Location,
    unused: [u64; 2],
}

impl PageProperties {
    pub fn new(device: CuDevice, exportable: bool) -> Self {
        const PINNED: c_uint = 1;
        let handle_types = if exportable { HANDLE_TYPE_DESCRIPTOR } else { 0 };
        Self { kind: PINNED, handle_types, location: Location::of(device), unused: [0; 2] }
    }
}

/// `CUDA_MEMCPY3D`, whose source and destination fields are laid out alike.
#[repr(C)]
pub struct Memcpy3d {
    pub from: Memcpy3dSide,
    pub to: Memcpy3dSide,
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

#[derive(Default)]
#[repr(C)]
pub struct Memcpy3dSide {
    pub origin_and_level: [u64; 4],
    pub memory_type: c_uint,
    pub host: Address,
    pub device: Address,
    pub array_and_reserved: [u64; 2],
    pub pitch: u64,
    pub height: u64,
}

const _: () = assert!(size_of::<Memcpy3d>() == 200);

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub struct KernelNode {
    pub function: CuFunction,
    pub blocks: [c_uint; 3],
    pub threads: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub parameters: *mut *mut u8,
    pub extra: *mut *mut c_void,
}

/// `CUDA_MEMSET_NODE_PARAMS`.
#[repr(C)]
pub struct FillNode {
    pub to: Address,
    pub pitch: u64,
    pub value: c_uint,
    pub element_bytes: c_uint,
    pub width: u64,
    pub height: u64,
}

/// The `CUgraphEdgeData` by which a kernel may start once the one before it has said `launch_dependents`.
pub const PROGRAMMATIC_EDGE: [u8; 8] = [1, 0, 1, 0, 0, 0, 0, 0];

/// `CUlaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    id: u64,
    value: [u64; 8],
}

/// Does for a launch in a stream what [`PROGRAMMATIC_EDGE`] does in a graph.
pub static PROGRAMMATIC_LAUNCH: LaunchAttribute = LaunchAttribute { id: 6, value: [1, 0, 0, 0, 0, 0, 0, 0] };

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfiguration {
    pub blocks: [c_uint; 3],
    pub threads: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: CuStream,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

/// A call that did not return `CUDA_SUCCESS`.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub status: u32,
    call: &'static str,
    describe: unsafe extern "C" fn(u32, *mut *const c_char) -> u32,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = ptr::null();
        // SAFETY: the driver gives a static string, or null for a status that it does not know.
        let text = unsafe {
            (self.describe)(self.status, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        write!(f, "NVIDIA's driver failed in {}: {} ({})", self.call, text.to_string_lossy(), self.status)
    }
}

pub type Outcome<T = ()> = Result<T, Failure>;

/// Makes a call that gives its result through a pointer.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Outcome) -> Outcome<T> {
    let mut value = T::default();
    call(&mut value).map(|()| value)
}

/// A function that is newer than the oldest driver we take says so, and gives `NOT_SUPPORTED` where it is missing.
macro_rules! functions {
    ($($(#[since = $since:literal])? $name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        pub struct Driver {
            describe: unsafe extern "C" fn(u32, *mut *const c_char) -> u32,
            $($name: Option<unsafe extern "C" fn($($type),*) -> u32>,)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Driver {
            fn resolve(library: &'static Library) -> Result<Self, String> {
                // SAFETY: each field has the type that `cuda.h` gives the function of its name.
                unsafe {
                    Ok(Self {
                        describe: symbol(library, "cuGetErrorString")?,
                        $($name: match symbol(library, stringify!($name)) {
                            $(Err(_) if $since > LEAST_VERSION => None,)?
                            found => Some(found?),
                        },)*
                    })
                }
            }

            $(pub unsafe fn $name(&self, $($argument: $type),*) -> Outcome {
                // SAFETY: the caller keeps to the driver's documentation.
                match self.$name.map_or(status::NOT_SUPPORTED, |call| unsafe { call($($argument),*) }) {
                    0 => Ok(()),
                    status => Err(Failure { status, call: stringify!($name), describe: self.describe }),
                }
            })*
        }
    };
}

functions! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CuDevice, ordinal: c_int);
    cuDeviceGetName(name: *mut u8, length: c_int, device: CuDevice);
    cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: CuDevice);
    cuDeviceTotalMem_v2(bytes: *mut u64, device: CuDevice);
    cuDeviceGetAttribute(value: *mut c_int, attribute: DeviceAttribute, device: CuDevice);
    cuDeviceCanAccessPeer(can: *mut c_int, device: CuDevice, peer: CuDevice);
    cuDevicePrimaryCtxRetain(context: *mut CuContext, device: CuDevice);
    cuCtxGetCurrent(context: *mut CuContext);
    cuCtxSetCurrent(context: CuContext);
    cuCtxSynchronize();
    cuCtxEnablePeerAccess(peer: CuContext, flags: c_uint);
    cuCtxGetStreamPriorityRange(least: *mut c_int, greatest: *mut c_int);

    cuMemGetInfo_v2(free: *mut u64, total: *mut u64);
    cuMemAlloc_v2(address: *mut Address, bytes: u64);
    cuMemAllocManaged(address: *mut Address, bytes: u64, flags: c_uint);
    cuMemFree_v2(address: Address);
    cuMemHostAlloc(address: *mut Address, bytes: u64, flags: c_uint);
    cuMemFreeHost(address: Address);
    cuMemHostRegister_v2(address: Address, bytes: u64, flags: c_uint);
    cuMemHostUnregister(address: Address);
    cuMemHostGetDevicePointer_v2(device: *mut Address, host: Address, flags: c_uint);
    cuMemcpyAsync(to: Address, from: Address, bytes: u64, stream: CuStream);
    cuMemcpy3DAsync_v2(copy: *const Memcpy3d, stream: CuStream);
    cuMemsetD8Async(to: Address, value: u8, count: u64, stream: CuStream);
    cuMemsetD16Async(to: Address, value: u16, count: u64, stream: CuStream);
    cuMemsetD32Async(to: Address, value: u32, count: u64, stream: CuStream);
    cuMemsetD2D8Async(to: Address, pitch: u64, value: u8, width: u64, height: u64, stream: CuStream);
    cuMemsetD2D16Async(to: Address, pitch: u64, value: u16, width: u64, height: u64, stream: CuStream);
    cuMemsetD2D32Async(to: Address, pitch: u64, value: u32, width: u64, height: u64, stream: CuStream);

    cuMemGetAllocationGranularity(bytes: *mut u64, properties: *const PageProperties, which: c_uint);
    cuMemAddressReserve(address: *mut Address, bytes: u64, alignment: u64, hint: Address, flags: u64);
    cuMemAddressFree(address: Address, bytes: u64);
    cuMemCreate(pages: *mut CuPages, bytes: u64, properties: *const PageProperties, flags: u64);
    cuMemRelease(pages: CuPages);
    cuMemMap(address: Address, bytes: u64, offset: u64, pages: CuPages, flags: u64);
    cuMemUnmap(address: Address, bytes: u64);
    cuMemSetAccess(address: Address, bytes: u64, grants: *const AccessGrant, count: usize);
    cuMemExportToShareableHandle(descriptor: *mut c_int, pages: CuPages, handle_type: c_uint, flags: u64);
    cuMemImportFromShareableHandle(pages: *mut CuPages, descriptor: usize, handle_type: c_uint);
    cuIpcGetMemHandle(handle: *mut IpcHandle, address: Address);
    cuIpcOpenMemHandle_v2(address: *mut Address, handle: IpcHandle, flags: c_uint);
    cuIpcCloseMemHandle(address: Address);

    cuStreamCreateWithPriority(stream: *mut CuStream, flags: c_uint, priority: c_int);
    cuStreamDestroy_v2(stream: CuStream);
    cuStreamSynchronize(stream: CuStream);
    cuStreamWaitEvent(stream: CuStream, event: CuEvent, flags: c_uint);
    cuStreamWaitValue32_v2(stream: CuStream, address: Address, value: u32, flags: c_uint);
    cuLaunchHostFunc(stream: CuStream, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void);
    cuEventCreate(event: *mut CuEvent, flags: c_uint);
    cuEventRecord(event: CuEvent, stream: CuStream);
    cuEventQuery(event: CuEvent);
    cuEventSynchronize(event: CuEvent);
    cuEventElapsedTime(milliseconds: *mut f32, start: CuEvent, end: CuEvent);

    cuGraphCreate(graph: *mut CuGraph, flags: c_uint);
    cuGraphDestroy(graph: CuGraph);
    cuGraphAddEmptyNode(node: *mut CuNode, graph: CuGraph, after: *const CuNode, count: usize);
    cuGraphAddKernelNode(node: *mut CuNode, graph: CuGraph, after: *const CuNode, count: usize, kernel: *const KernelNode);
    cuGraphAddMemcpyNode(
        node: *mut CuNode, graph: CuGraph, after: *const CuNode, count: usize, copy: *const Memcpy3d, context: CuContext
    );
    cuGraphAddMemsetNode(
        node: *mut CuNode, graph: CuGraph, after: *const CuNode, count: usize, fill: *const FillNode, context: CuContext
    );
    cuGraphAddDependencies(graph: CuGraph, from: *const CuNode, to: *const CuNode, count: usize);
    #[since = 12030]
    cuGraphAddDependencies_v2(graph: CuGraph, from: *const CuNode, to: *const CuNode, data: *const [u8; 8], count: usize);
    cuGraphInstantiateWithFlags(executable: *mut CuGraphExec, graph: CuGraph, flags: u64);
    cuGraphExecKernelNodeSetParams(executable: CuGraphExec, node: CuNode, kernel: *const KernelNode);
    cuGraphExecDestroy(executable: CuGraphExec);
    cuGraphLaunch(executable: CuGraphExec, stream: CuStream);

    cuModuleLoadDataEx(
        module: *mut CuModule, image: *const u8, count: c_uint, options: *mut JitOption, values: *mut usize
    );
    cuModuleUnload(module: CuModule);
    cuModuleGetFunction(function: *mut CuFunction, module: CuModule, name: *const c_char);
    cuFuncGetAttribute(value: *mut c_int, attribute: FunctionAttribute, function: CuFunction);
    cuFuncSetAttribute(function: CuFunction, attribute: FunctionAttribute, value: c_int);
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut c_int, function: CuFunction, threads: c_int, shared: usize);
    cuLaunchKernelEx(
        configuration: *const LaunchConfiguration, function: CuFunction, parameters: *mut *mut u8, extra: *mut *mut c_void
    );
    cuLaunchCooperativeKernel(
        function: CuFunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared: c_uint, stream: CuStream, parameters: *mut *mut u8
    );
}

/// # Safety
/// `T` is the function's type.
unsafe fn symbol<T: Copy>(library: &'static Library, name: &str) -> Result<T, String> {
    // SAFETY: by the caller's word, and the library is never unloaded.
    unsafe { library.get::<T>(name) }.map(|symbol| *symbol).map_err(|_| too_old(&format!("it lacks {name}")))
}

fn too_old(evidence: &str) -> String {
    format!("NVIDIA's driver is too old: {evidence}, and anyhip needs one for CUDA 12.1 (release 530) or later")
}

impl Driver {
    /// Loads and starts the driver, once, or says why that cannot be done.
    pub fn get() -> Result<&'static Self, String> {
        static DRIVER: LazyLock<Result<Driver, String>> = LazyLock::new(|| {
            // SAFETY: the driver's constructors ask nothing of the process.
            let library = unsafe { Library::new("libcuda.so.1") }.map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                format!("NVIDIA's driver cannot be loaded: {cause}")
            })?;
            let driver = Driver::resolve(Box::leak(Box::new(library)))?;
            // SAFETY: it takes no pointer.
            let started = unsafe { driver.cuInit(0) }.and_then(|()| driver.version());
            match started.map_err(|failure| failure.to_string())? {
                LEAST_VERSION.. => Ok(driver),
                old => Err(too_old(&format!("it is for CUDA {}.{}", old / 1000, old % 1000 / 10))),
            }
        });
        DRIVER.as_ref().map_err(String::clone)
    }

    fn version(&self) -> Outcome<c_int> {
        // SAFETY: the driver writes one integer.
        output(|version| unsafe { self.cuDriverGetVersion(version) })
    }
}
