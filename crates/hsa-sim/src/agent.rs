//! The agents: one CPU, which is node 0, and the GPUs.

use std::{ffi::c_void, sync::Arc};

use anyhip_device::{Address, Device};
use anyhip_hsa_abi::{
    Agent, DeviceType, ISA_PREFIX, Isa, Profile, QueueType, Rounding, Status, Text, attribute,
    function::{Data, Visitor},
};

use crate::{
    copy::{self, Engines},
    export::{Result, give_all, mistake, visit},
    image::{MOST_LAYERS, MOST_TEXELS},
    queue,
    system::{System, extension_bits},
};

/// Handles start here, so that a small number is none.
const FIRST_HANDLE: u64 = 0xa6e0_0000;
pub const HOST: Agent = Agent(FIRST_HANDLE);
const OWN_ISA: Isa = Isa(1);
const GENERIC_ISA: Isa = Isa(2);
pub const MAX_WORKGROUP: u16 = 1024;

pub struct Gpu {
    pub node: u32,
    pub device: Arc<dyn Device>,
    pub engines: Engines,
}

impl Gpu {
    pub fn new(node: u32, device: Arc<dyn Device>) -> Self {
        Self { node, device, engines: Engines::default() }
    }

    pub fn agent(&self) -> Agent {
        Agent(FIRST_HANDLE + u64::from(self.node))
    }
}

/// A set of agents.
#[derive(Clone, Copy, Default)]
pub struct Agents(u128);

impl Agents {
    pub fn with(self, agent: Agent) -> Self {
        Self(self.0 | 1 << (agent.0 - FIRST_HANDLE))
    }

    pub fn and(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    pub fn has(self, agent: Agent) -> bool {
        self.with(agent).0 == self.0
    }
}

impl System {
    /// `None` is the CPU.
    pub fn node(&self, agent: Agent) -> Result<Option<&Gpu>> {
        let gpu = self.gpus.iter().find(|gpu| gpu.agent() == agent);
        require!(gpu.is_some() || agent == HOST, INVALID_AGENT, "{:#x} is no agent", agent.0);
        Ok(gpu)
    }

    pub fn gpu(&self, agent: Agent) -> Result<&Gpu> {
        self.node(agent)?.ok_or_else(|| mistake(Status::INVALID_AGENT, "the agent is the CPU, and must be a GPU"))
    }

    pub fn agents(&self) -> impl Iterator<Item = Agent> {
        [HOST].into_iter().chain(self.gpus.iter().map(Gpu::agent))
    }

    pub fn set_of(&self, agents: &[Agent]) -> Result<Agents> {
        agents.iter().try_fold(Agents::default(), |set, &agent| self.node(agent).map(|_| set.with(agent)))
    }

    fn isa_name(&self, isa: Isa) -> Result<String> {
        let generic =
            self.target.processor.generic().map(|processor| anyhip_code_object::Target { processor, ..self.target });
        let target = if isa == OWN_ISA { Some(self.target) } else { generic.filter(|_| isa == GENERIC_ISA) };
        Ok(format!("{ISA_PREFIX}{}", target.ok_or(Status::INVALID_ISA)?))
    }

    fn describe_host(&self, attribute: u32, value: *mut c_void) -> Result {
        let machine = self.host.description();
        answer!(attribute, value, agent {
            NAME | PRODUCT_NAME => Text::new(&machine.name),
            VENDOR_NAME => Text::new("CPU"),
            UUID => Text::new("CPU-XX"),
            DEVICE => DeviceType::CPU,
            PROFILE => Profile::FULL,
            DEFAULT_FLOAT_ROUNDING_MODE => Rounding::NEAR,
            QUEUE_TYPE => QueueType::MULTI,
            ISA => Isa(0),
            NEAREST_CPU => HOST,
            COMPUTE_UNIT_COUNT => machine.compute_units,
            MAX_CLOCK_FREQUENCY => machine.clock_khz / 1000,
            CACHELINE_SIZE => 64,
            MACHINE_MODEL | VERSION_MAJOR | VERSION_MINOR | MAX_ADDRESS_WATCH_POINTS | SVM_DIRECT_HOST_ACCESS => 1,
            EXTENSIONS => [0; _],
            FEATURE | WAVEFRONT_SIZE | WORKGROUP_MAX_DIM | WORKGROUP_MAX_SIZE | GRID_MAX_DIM | GRID_MAX_SIZE
            | FBARRIER_MAX_SIZE | QUEUES_MAX | QUEUE_MIN_SIZE | QUEUE_MAX_SIZE | NODE | DRIVER_NODE_ID | CACHE_SIZE
            | FAST_F16_OPERATION | CHIP_ID | BDFID | DOMAIN | ASIC_REVISION | MAX_WAVES_PER_CU | NUM_SIMDS_PER_CU
            | NUM_SHADER_ENGINES | NUM_SHADER_ARRAYS_PER_SE | MEMORY_WIDTH | MEMORY_MAX_FREQUENCY | MEMORY_PROPERTIES
            | UCODE_VERSION | SDMA_UCODE_VERSION | IOMMU_SUPPORT => Default::default(),
        })
    }

    fn describe_gpu(&self, gpu: &Gpu, attribute: u32, value: *mut c_void) -> Result {
        let (device, processor) = (gpu.device.description(), self.target.processor);
        let generation = processor.family().generation();
        // Clients size hostcall buffers by this shape, so it holds as many waves as the CPU device may have under way.
        let (units_per_thread, simds) = if generation == 9 { (2, 4) } else { (4, 2) };
        let has_images = processor.family().has_images();
        answer!(attribute, value, agent {
            NAME => Text::new(processor.name()),
            PRODUCT_NAME => Text::new(&format!("anyhip simulated {processor}")),
            VENDOR_NAME => Text::new("AMD"),
            UUID => Text::new(&format!("GPU-{:016x}", device.unique_id)),
            DEVICE => DeviceType::GPU,
            PROFILE => Profile::BASE,
            DEFAULT_FLOAT_ROUNDING_MODE => Rounding::NEAR,
            ISA => OWN_ISA,
            NEAREST_CPU => HOST,
            NODE | DRIVER_NODE_ID | DRIVER_UID => gpu.node,
            BDFID => device.pci.bus << 8 | device.pci.device << 3,
            DOMAIN => device.pci.domain,
            WAVEFRONT_SIZE => processor.default_wave_size(),
            WORKGROUP_MAX_DIM => [MAX_WORKGROUP; 3],
            WORKGROUP_MAX_SIZE => MAX_WORKGROUP.into(),
            GRID_MAX_DIM => [u32::MAX; 3],
            GRID_MAX_SIZE => u32::MAX,
            FBARRIER_MAX_SIZE | MAX_WAVES_PER_CU => 32,
            COMPUTE_UNIT_COUNT | COOPERATIVE_COMPUTE_UNIT_COUNT => units_per_thread * device.compute_units,
            NUM_SIMDS_PER_CU => simds,
            QUEUE_TYPE => QueueType::MULTI,
            QUEUES_MAX => queue::MOST_QUEUES as u32,
            QUEUE_MIN_SIZE => *queue::SIZES.start(),
            QUEUE_MAX_SIZE => *queue::SIZES.end(),
            CACHE_SIZE => [32 << 10, 4 << 20, 0, 0],
            CACHELINE_SIZE => if generation == 12 { 256 } else { 64 },
            MAX_CLOCK_FREQUENCY => device.clock_khz / 1000,
            TIMESTAMP_FREQUENCY => u64::from(device.wall_clock_khz) * 1000,
            MEMORY_AVAIL => gpu.device.memory_usage()?.free + self.memory.idle_bytes(gpu.agent()),
            NUM_SDMA_ENG => copy::DMA_ENGINES as u32,
            SCRATCH_LIMIT_MAX | SCRATCH_LIMIT_CURRENT => device.memory_bytes / 8,
            EXTENSIONS => extension_bits(),
            HDP_FLUSH => [Address::NULL; 2],
            FEATURE | MACHINE_MODEL | VERSION_MAJOR | VERSION_MINOR | FAST_F16_OPERATION | COOPERATIVE_QUEUES
            | NUM_SHADER_ENGINES | NUM_SHADER_ARRAYS_PER_SE | NUM_XCC => 1,
            CHIP_ID | ASIC_REVISION | MAX_ADDRESS_WATCH_POINTS | MEMORY_WIDTH | MEMORY_MAX_FREQUENCY | MEMORY_PROPERTIES
            | SVM_DIRECT_HOST_ACCESS | UCODE_VERSION | SDMA_UCODE_VERSION | NUM_SDMA_XGMI_ENG | IOMMU_SUPPORT
            | AQL_EXTENSIONS => Default::default(),
            IMAGE_1D_MAX_ELEMENTS | IMAGE_1DA_MAX_ELEMENTS => MOST_TEXELS,
            IMAGE_1DB_MAX_ELEMENTS => u32::MAX,
            IMAGE_2D_MAX_ELEMENTS | IMAGE_2DA_MAX_ELEMENTS => [MOST_TEXELS; 2],
            IMAGE_3D_MAX_ELEMENTS => [MOST_TEXELS, MOST_TEXELS, MOST_LAYERS],
            IMAGE_ARRAY_MAX_LAYERS => MOST_LAYERS,
            MAX_IMAGE_RD_HANDLES | MAX_IMAGE_RORW_HANDLES | MAX_SAMPLER_HANDLERS => if has_images { 64 } else { 0 },
        })
    }
}

exports! {
    fn hsa_iterate_agents(system, visitor: Visitor<Agent>, data: Data) {
        // SAFETY: the caller gives both.
        unsafe { visit(system.agents(), visitor, data) }
    }

    fn hsa_agent_get_info(system, agent: Agent, attribute: u32, value: *mut c_void) {
        match system.node(agent)? {
            Some(gpu) => system.describe_gpu(gpu, attribute, value),
            None => system.describe_host(attribute, value),
        }
    }

    fn hsa_agent_iterate_isas(system, agent: Agent, visitor: Visitor<Isa>, data: Data) {
        let is_gpu = system.node(agent)?.is_some();
        let isas = [OWN_ISA, GENERIC_ISA].into_iter().filter(|&isa| is_gpu && system.isa_name(isa).is_ok());
        // SAFETY: the caller gives both.
        unsafe { visit(isas, visitor, data) }
    }

    fn hsa_isa_get_info_alt(system, isa: Isa, attribute: u32, value: *mut c_void) {
        // ROCr counts and writes the name's terminator, though the specification does not.
        let name = system.isa_name(isa)? + "\0";
        if attribute == attribute::isa::NAME.number {
            // SAFETY: the caller has asked for the length.
            return unsafe { give_all(value, name.as_bytes()) };
        }
        answer!(attribute, value, isa {
            NAME_LENGTH => name.len() as u32,
            MACHINE_MODELS => [0, 1],
            PROFILES => [1, 0],
            DEFAULT_FLOAT_ROUNDING_MODES | BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => [0, 0, 1],
            FAST_F16_OPERATION => 1,
            WORKGROUP_MAX_DIM => [MAX_WORKGROUP; 3],
            WORKGROUP_MAX_SIZE => MAX_WORKGROUP.into(),
            GRID_MAX_DIM => [u32::MAX; 3],
            GRID_MAX_SIZE => u64::MAX,
            FBARRIER_MAX_SIZE => 32,
        })
    }

    // Memory is always coherent here, and scratch belongs to a workgroup's thread, so there is nothing to set.
    fn hsa_amd_coherency_set_type(system, agent: Agent, _coherency: u32) {
        system.gpu(agent).map(drop)
    }

    fn hsa_amd_agent_set_async_scratch_limit(system, agent: Agent, _bytes: u64) {
        system.gpu(agent).map(drop)
    }
}
