//! Finding the GPUs, their memory pools and their links.

use std::ptr;

use anyhip_code_object::Target;
use anyhip_device::{Backend, Description, Error, PciAddress, Result};
use anyhip_hsa_abi::{
    Agent, DeviceType, Extension, ISA_PREFIX, LinkType, LoaderTable, Pool, PoolAccess, PoolFlags, Segment,
    attribute::{agent, pool, route, system},
};
use parking_lot::Mutex;

use crate::{
    Options,
    arguments::Placement,
    blit,
    copy::LastCopies,
    device::Gpu,
    fault,
    memory::Slabs,
    occupancy::Multiprocessor,
    rocr::{Outcome, Rocr, answer},
    signal::IdleSignals,
};

/// What the GPUs share.
pub struct Machine {
    pub rocr: &'static Rocr,
    pub options: Options,
    pub loader: LoaderTable,
    /// Of the clock that times packets.
    pub ticks_per_second: u64,
    pub signals: IdleSignals,
    pub slabs: Mutex<Slabs>,
    pub last_copies: LastCopies,
}

/// A GPU's place in the machine.
pub struct Topology {
    pub agent: Agent,
    /// The nearest CPU.
    pub host: Agent,
    pub device_pool: Pool,
    /// Coherent with kernels while they run.
    pub pinned_pool: Pool,
    pub arguments: Placement,
    /// The agents that can be given this GPU's memory.
    pub reached_by: Vec<Agent>,
    pub multiprocessor: Multiprocessor,
    pub most_packets: u32,
}

/// An agent's pools of global memory, and the size of its LDS.
struct Pools {
    global: Vec<(Pool, PoolFlags)>,
    lds_bytes: u64,
}

impl Pools {
    fn of(rocr: &Rocr, owner: Agent) -> Outcome<Self> {
        let mut pools = Self { global: Vec::new(), lds_bytes: 0 };
        for it in rocr.pools(owner)? {
            match rocr.pool(it, pool::SEGMENT)? {
                Segment::GLOBAL => pools.global.push((it, rocr.pool(it, pool::GLOBAL_FLAGS)?)),
                Segment::GROUP => pools.lds_bytes = rocr.pool(it, pool::SIZE)?,
                _ => {}
            }
        }
        Ok(pools)
    }

    /// The pool with this flag and the fewest others.
    fn with(&self, flag: PoolFlags) -> Option<Pool> {
        self.global.iter().filter(|(_, flags)| flags.has(flag)).min_by_key(|(_, flags)| flags.0).map(|&(pool, _)| pool)
    }
}

struct Host {
    agent: Agent,
    pinned_pool: Pool,
    argument_pool: Pool,
}

/// ROCr is left running only if there is a GPU to use.
pub fn start(options: Options) -> Result<Vec<Gpu>> {
    let rocr: &'static Rocr = Box::leak(Box::new(Rocr::open()?));
    // SAFETY: nothing that ROCr has given is kept.
    survey(rocr, options).inspect_err(|_| unsafe { release!(rocr, hsa_shut_down()) })
}

fn survey(rocr: &'static Rocr, options: Options) -> Result<Vec<Gpu>> {
    let (mut hosts, mut gpus, mut unknown) = (Vec::new(), Vec::new(), Vec::new());
    for it in rocr.agents()? {
        match rocr.agent(it, agent::DEVICE)? {
            DeviceType::CPU => {
                // A NUMA node may have no memory.
                let pools = Pools::of(rocr, it)?;
                let both = pools.with(PoolFlags::FINE_GRAINED).zip(pools.with(PoolFlags::KERNARG_INIT));
                hosts.extend(both.map(|(pinned_pool, argument_pool)| Host { agent: it, pinned_pool, argument_pool }));
            }
            DeviceType::GPU => {
                let name = rocr.isa_name(rocr.agent(it, agent::ISA)?)?;
                let name = name.trim_start_matches(ISA_PREFIX);
                match name.parse::<Target>().ok().filter(|target| blit::code_for(target.processor).is_some()) {
                    Some(target) => gpus.push((it, target)),
                    None => unknown.push(name.to_owned()),
                }
            }
            _ => {}
        }
    }
    if gpus.is_empty() {
        let known =
            if unknown.is_empty() { String::new() } else { format!(" that anyhip knows, only {}", unknown.join(", ")) };
        return Err(Error::Unavailable(format!("ROCr finds no AMD GPU{known}")));
    }
    let bytes = size_of::<LoaderTable>();
    let machine = Machine {
        rocr,
        options,
        // SAFETY: the table has that size.
        loader: answer(|table| unsafe {
            call!(rocr, hsa_system_get_major_extension_table(Extension::AMD_LOADER, 1, bytes, table))
        })?,
        ticks_per_second: rocr.system(system::TIMESTAMP_FREQUENCY)?,
        signals: IdleSignals::default(),
        slabs: Mutex::default(),
        last_copies: LastCopies::default(),
    };
    let agents = Vec::from_iter(gpus.iter().map(|&(agent, _)| agent));
    let described = gpus.iter().map(|&(agent, target)| describe(&machine, agent, target, &hosts, &agents));
    let described = described.collect::<Result<Vec<_>>>()?;
    // SAFETY: the handler needs no data, and this library is never unloaded.
    unsafe { call!(rocr, hsa_amd_register_system_event_handler(Some(fault::on_system_event), ptr::null_mut())) }?;
    let machine = &*Box::leak(Box::new(machine));
    Ok(described
        .into_iter()
        .enumerate()
        .map(|(index, (topology, it))| Gpu::new(machine, index, topology, it))
        .collect())
}

fn describe(
    machine: &Machine,
    gpu: Agent,
    target: Target,
    hosts: &[Host],
    all: &[Agent],
) -> Result<(Topology, Description)> {
    let (rocr, pools) = (machine.rocr, Pools::of(machine.rocr, gpu)?);
    let lacks = |what| Error::Unavailable(format!("ROCr offers no {what} for a {target}"));
    let device_pool = pools.with(PoolFlags::COARSE_GRAINED).ok_or_else(|| lacks("device memory"))?;
    let reaches = |user| rocr.route(user, device_pool, route::ACCESS).map(|it| it != PoolAccess::NEVER_ALLOWED);
    let routes =
        hosts.iter().map(|host| Ok((host, rocr.links(gpu, host.pinned_pool)?))).collect::<Outcome<Vec<_>>>()?;
    let nearest = routes.into_iter().min_by_key(|(_, links)| links.iter().map(|link| link.numa_distance).sum::<u32>());
    let (host, links) = nearest.ok_or_else(|| lacks("host memory"))?;
    let mut reached_by = Vec::new();
    for &other in all {
        reached_by.extend(reaches(other)?.then_some(other));
    }

    let over_xgmi = links.first().is_some_and(|link| link.kind == LinkType::XGMI);
    let wants_device = Placement::prefers_device(target.processor, over_xgmi, machine.options.device_arguments);
    let in_device = wants_device && reaches(host.agent)?;
    let arguments = Placement {
        pool: if in_device { device_pool } else { host.argument_pool },
        needs_flush: in_device && !over_xgmi,
        alignment: Placement::LEAST_ALIGNMENT.max(rocr.agent(gpu, agent::CACHELINE_SIZE)?.next_power_of_two().into()),
    };
    let (units, waves) = (rocr.agent(gpu, agent::COMPUTE_UNIT_COUNT)?, rocr.agent(gpu, agent::MAX_WAVES_PER_CU)?);
    let multiprocessor =
        Multiprocessor::new(target.processor, rocr.agent(gpu, agent::NUM_SIMDS_PER_CU)?, pools.lds_bytes as u32);
    let (bdf, domain) = (rocr.agent(gpu, agent::BDFID)?, rocr.agent(gpu, agent::DOMAIN)?);
    let (uuid, name) = (rocr.agent(gpu, agent::UUID)?.get(), rocr.agent(gpu, agent::PRODUCT_NAME)?.get());
    // A GPU with no serial number gives `GPU-XX`.
    let serial = uuid.strip_prefix("GPU-").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let description = Description {
        backend: Backend::Hsa,
        target: Some(target),
        name: if name.is_empty() { target.processor.to_string() } else { name },
        unique_id: serial.unwrap_or(u64::from(domain) << 32 | u64::from(bdf)),
        pci: PciAddress { domain, bus: bdf >> 8 & 0xff, device: bdf >> 3 & 0x1f },
        compute_units: (rocr.agent(gpu, agent::COOPERATIVE_COMPUTE_UNIT_COUNT)? / multiprocessor.compute_units).max(1),
        max_threads_per_compute_unit: waves * multiprocessor.compute_units * target.processor.default_wave_size(),
        max_resident_waves: units * waves,
        clock_khz: rocr.agent(gpu, agent::MAX_CLOCK_FREQUENCY)? * 1000,
        wall_clock_khz: (rocr.agent(gpu, agent::TIMESTAMP_FREQUENCY)? / 1000) as u32,
        memory_bytes: rocr.pool(device_pool, pool::SIZE)?,
        memory_clock_khz: rocr.agent(gpu, agent::MEMORY_MAX_FREQUENCY)? * 1000,
        memory_bus_bits: rocr.agent(gpu, agent::MEMORY_WIDTH)?,
        l2_cache_bytes: rocr.agent(gpu, agent::CACHE_SIZE)?[1],
        max_lds_bytes: pools.lds_bytes as u32,
        shares_host_memory: false,
        host_atomics: links.iter().all(|link| link.atomics_64 != 0),
    };
    let most_packets = rocr.agent(gpu, agent::QUEUE_MAX_SIZE)?;
    let (host, pinned_pool) = (host.agent, host.pinned_pool);
    Ok((
        Topology { agent: gpu, host, device_pool, pinned_pool, arguments, reached_by, multiprocessor, most_packets },
        description,
    ))
}
