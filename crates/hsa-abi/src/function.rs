//! The type of each function.

#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

use anyhip_device::Address;

use crate::{constants::*, structures::*};

/// Where a call puts a result.
pub type Out<'a, T> = Option<&'a mut T>;
/// The caller's own, which is given back to its callback.
pub type Data = *mut c_void;
/// Is shown each item until it gives something other than success.
pub type Visitor<T> = Option<unsafe extern "C" fn(T, Data) -> Status>;
pub type SymbolVisitor = Option<unsafe extern "C" fn(Executable, Symbol, Data) -> Status>;
/// Gives whether to go on watching.
pub type SignalHandler = Option<unsafe extern "C" fn(i64, Data) -> bool>;
pub type QueueErrorHandler = Option<unsafe extern "C" fn(Status, Queue, Data)>;
/// Gives success if it has dealt with the event. Otherwise ROCr aborts the process.
pub type EventHandler = Option<unsafe extern "C" fn(&Event, Data) -> Status>;
pub type Allocator = Option<unsafe extern "C" fn(usize) -> *mut c_void>;

functions! { facts:
    fn hsa_init() -> Status;
    fn hsa_shut_down() -> Status;
    fn hsa_status_string(status: Status, text: Out<*const c_char>) -> Status;
    fn hsa_system_get_info(attribute: u32, value: *mut c_void) -> Status;
    fn hsa_system_extension_supported(extension: Extension, major: u16, minor: u16, supported: Out<u8>) -> Status;
    fn hsa_system_get_major_extension_table(extension: Extension, major: u16, bytes: usize, table: *mut c_void) -> Status;
    fn hsa_amd_register_system_event_handler(handler: EventHandler, data: Data) -> Status;
    fn hsa_amd_enable_logging(flags: *mut u8, file: *mut c_void) -> Status;

    fn hsa_iterate_agents(visitor: Visitor<Agent>, data: Data) -> Status;
    fn hsa_agent_get_info(agent: Agent, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_agent_extension_supported(extension: Extension, agent: Agent, major: u16, minor: u16, supported: Out<u8>) -> Status;
    fn hsa_agent_iterate_isas(agent: Agent, visitor: Visitor<Isa>, data: Data) -> Status;
    fn hsa_isa_get_info_alt(isa: Isa, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_coherency_set_type(agent: Agent, coherency: u32) -> Status;
    fn hsa_amd_agent_set_async_scratch_limit(agent: Agent, bytes: u64) -> Status;

    fn hsa_signal_create(value: i64, count: u32, consumers: *const Agent, signal: Out<Signal>) -> Status;
    fn hsa_amd_signal_create(value: i64, count: u32, consumers: *const Agent, flags: SignalFlags, signal: Out<Signal>) -> Status;
    fn hsa_signal_destroy(signal: Signal) -> Status;
    fn hsa_signal_load_relaxed(signal: Signal) -> i64;
    fn hsa_signal_load_scacquire(signal: Signal) -> i64;
    fn hsa_signal_store_relaxed(signal: Signal, value: i64);
    fn hsa_signal_store_screlease(signal: Signal, value: i64);
    fn hsa_signal_silent_store_relaxed(signal: Signal, value: i64);
    fn hsa_signal_add_relaxed(signal: Signal, value: i64);
    fn hsa_signal_subtract_relaxed(signal: Signal, value: i64);
    fn hsa_signal_wait_scacquire(signal: Signal, condition: Condition, value: i64, ticks: u64, state: WaitState) -> i64;
    fn hsa_amd_signal_value_pointer(signal: Signal, pointer: Out<Address>) -> Status;
    fn hsa_amd_signal_async_handler(signal: Signal, condition: Condition, value: i64, handler: SignalHandler, data: Data) -> Status;

    fn hsa_queue_create(
        agent: Agent, size: u32, kind: QueueType, handler: QueueErrorHandler, data: Data, scratch_bytes: u32,
        lds_bytes: u32, queue: Out<Queue>,
    ) -> Status;
    fn hsa_queue_destroy(queue: Queue) -> Status;
    fn hsa_queue_inactivate(queue: Queue) -> Status;
    fn hsa_queue_load_read_index_relaxed(queue: Queue) -> u64;
    fn hsa_queue_load_read_index_scacquire(queue: Queue) -> u64;
    fn hsa_queue_load_write_index_relaxed(queue: Queue) -> u64;
    fn hsa_queue_add_write_index_relaxed(queue: Queue, count: u64) -> u64;
    fn hsa_queue_add_write_index_screlease(queue: Queue, count: u64) -> u64;
    fn hsa_amd_queue_set_priority(queue: Queue, priority: QueuePriority) -> Status;
    fn hsa_amd_queue_cu_set_mask(queue: Queue, bits: u32, mask: *const u32) -> Status;

    fn hsa_amd_profiling_set_profiler_enabled(queue: Queue, enabled: c_int) -> Status;
    fn hsa_amd_profiling_async_copy_enable(enabled: bool) -> Status;
    fn hsa_amd_profiling_get_dispatch_time(agent: Agent, signal: Signal, time: Out<Interval>) -> Status;
    fn hsa_amd_profiling_get_async_copy_time(signal: Signal, time: Out<Interval>) -> Status;

    fn hsa_amd_agent_iterate_memory_pools(agent: Agent, visitor: Visitor<Pool>, data: Data) -> Status;
    fn hsa_amd_memory_pool_get_info(pool: Pool, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_agent_memory_pool_get_info(agent: Agent, pool: Pool, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_amd_memory_pool_allocate(pool: Pool, bytes: u64, flags: u32, address: Out<Address>) -> Status;
    fn hsa_amd_memory_pool_free(address: Address) -> Status;
    fn hsa_amd_agents_allow_access(count: u32, agents: *const Agent, flags: *const u32, address: Address) -> Status;
    fn hsa_amd_memory_lock_to_pool(
        host: Address, bytes: u64, agents: *const Agent, count: c_int, pool: Pool, flags: u32, mapped: Out<Address>,
    ) -> Status;
    fn hsa_amd_memory_unlock(host: Address) -> Status;
    fn hsa_memory_register(host: Address, bytes: u64) -> Status;
    fn hsa_memory_deregister(host: Address, bytes: u64) -> Status;
    fn hsa_amd_pointer_info(
        address: Address, info: *mut PointerInfo, allocator: Allocator, count: Out<u32>, agents: Out<*mut Agent>,
    ) -> Status;

    fn hsa_memory_copy(to: Address, from: Address, bytes: u64) -> Status;
    fn hsa_amd_memory_copy_engine_status(to: Agent, from: Agent, free_engines: Out<u32>) -> Status;
    fn hsa_amd_memory_async_copy(
        to: Address, to_agent: Agent, from: Address, from_agent: Agent, bytes: u64, count: u32, awaited: *const Signal,
        completion: Signal,
    ) -> Status;
    fn hsa_amd_memory_async_copy_on_engine(
        to: Address, to_agent: Agent, from: Address, from_agent: Agent, bytes: u64, count: u32, awaited: *const Signal,
        completion: Signal, engine: u32, never_by_kernel: bool,
    ) -> Status;
    fn hsa_amd_memory_async_copy_rect(
        to: Option<&Pitched>, to_origin: Option<&Dimensions>, from: Option<&Pitched>, from_origin: Option<&Dimensions>,
        size: Option<&Dimensions>, agent: Agent, direction: u32, count: u32, awaited: *const Signal, completion: Signal,
    ) -> Status;

    fn hsa_amd_ipc_memory_create(address: Address, bytes: u64, handle: Out<IpcMemory>) -> Status;
    fn hsa_amd_ipc_memory_attach(
        handle: Option<&IpcMemory>, bytes: u64, count: u32, agents: *const Agent, address: Out<Address>,
    ) -> Status;
    fn hsa_amd_ipc_memory_detach(address: Address) -> Status;

    fn hsa_amd_vmem_address_reserve(address: Out<Address>, bytes: u64, wanted: Address, flags: u64) -> Status;
    fn hsa_amd_vmem_address_reserve_align(
        address: Out<Address>, bytes: u64, wanted: Address, alignment: u64, flags: u64,
    ) -> Status;
    fn hsa_amd_vmem_address_free(address: Address, bytes: u64) -> Status;
    fn hsa_amd_vmem_handle_create(pool: Pool, bytes: u64, kind: MemoryType, flags: u64, memory: Out<Physical>) -> Status;
    fn hsa_amd_vmem_handle_release(memory: Physical) -> Status;
    fn hsa_amd_vmem_map(address: Address, bytes: u64, offset: u64, memory: Physical, flags: u64) -> Status;
    fn hsa_amd_vmem_unmap(address: Address, bytes: u64) -> Status;
    fn hsa_amd_vmem_set_access(address: Address, bytes: u64, rules: *const AccessRule, count: usize) -> Status;
    fn hsa_amd_vmem_get_access(address: Address, permission: Out<Permission>, agent: Agent) -> Status;
    fn hsa_amd_vmem_export_shareable_handle(file: Out<c_int>, memory: Physical, flags: u64) -> Status;
    fn hsa_amd_vmem_import_shareable_handle(file: c_int, memory: Out<Physical>) -> Status;
    fn hsa_amd_vmem_retain_alloc_handle(memory: Out<Physical>, address: Address) -> Status;

    fn hsa_code_object_reader_create_from_memory(code: *const u8, bytes: usize, reader: Out<Reader>) -> Status;
    fn hsa_code_object_reader_destroy(reader: Reader) -> Status;
    fn hsa_executable_create_alt(
        profile: Profile, rounding: Rounding, options: *const c_char, executable: Out<Executable>,
    ) -> Status;
    fn hsa_executable_destroy(executable: Executable) -> Status;
    fn hsa_executable_load_agent_code_object(
        executable: Executable, agent: Agent, reader: Reader, options: *const c_char, loaded: Out<LoadedCode>,
    ) -> Status;
    fn hsa_executable_freeze(executable: Executable, options: *const c_char) -> Status;
    fn hsa_executable_get_symbol_by_name(
        executable: Executable, name: *const c_char, agent: Option<&Agent>, symbol: Out<Symbol>,
    ) -> Status;
    fn hsa_executable_iterate_symbols(executable: Executable, visitor: SymbolVisitor, data: Data) -> Status;
    fn hsa_executable_symbol_get_info(symbol: Symbol, attribute: u32, value: *mut c_void) -> Status;
    fn hsa_ven_amd_loader_query_host_address(address: Address, host: Out<Address>) -> Status;
    fn hsa_ven_amd_loader_loaded_code_object_get_info(loaded: LoadedCode, attribute: u32, value: *mut c_void) -> Status;

    fn hsa_ext_image_data_get_info(
        agent: Agent, descriptor: Option<&ImageDescriptor>, permission: Permission, data: Out<ImageData>,
    ) -> Status;
    fn hsa_ext_image_create(
        agent: Agent, descriptor: Option<&ImageDescriptor>, texels: Address, permission: Permission, image: Out<Image>,
    ) -> Status;
    fn hsa_ext_image_create_with_layout(
        agent: Agent, descriptor: Option<&ImageDescriptor>, texels: Address, permission: Permission,
        layout: ImageLayout, row_pitch: u64, slice_pitch: u64, image: Out<Image>,
    ) -> Status;
    fn hsa_ext_image_destroy(agent: Agent, image: Image) -> Status;
    fn hsa_ext_image_import(
        agent: Agent, from: Address, row_pitch: u64, slice_pitch: u64, image: Image, region: Option<&ImageRegion>,
    ) -> Status;
    fn hsa_ext_image_export(
        agent: Agent, image: Image, to: Address, row_pitch: u64, slice_pitch: u64, region: Option<&ImageRegion>,
    ) -> Status;
    fn hsa_ext_sampler_create(agent: Agent, descriptor: Option<&SamplerDescriptor>, sampler: Out<Sampler>) -> Status;
    fn hsa_ext_sampler_destroy(agent: Agent, sampler: Sampler) -> Status;
}

functions! { facts_since_rocm_7:
    fn hsa_amd_memory_get_preferred_copy_engine(to: Agent, from: Agent, engines: Out<u32>) -> Status;
    fn hsa_ext_sampler_create_v2(agent: Agent, descriptor: Option<&SamplerDescriptor2>, sampler: Out<Sampler>) -> Status;
}
