//! How many workgroups fit in a multiprocessor, by the sizes of its register files and its LDS.

use anyhip_code_object::{Kernel, Processor};

/// What HIP counts: a compute unit, or from gfx10 on a pair of them.
pub struct Multiprocessor {
    pub compute_units: u32,
    simds: u32,
    lds_bytes: u32,
    waves_per_simd: u32,
    /// A SIMD's vector registers, each as wide as a wave of the usual size, and how many are handed out at a time.
    vector_registers: (u32, u32),
    wave_size: u32,
    /// From gfx10 on, every wave has its own.
    scalar_registers: Option<u32>,
}

/// What each of a kernel's waves takes.
#[derive(Clone, Copy)]
pub struct Demand {
    wave_size: u32,
    vector_registers: u32,
    scalar_registers: u32,
}

impl Demand {
    pub fn of(kernel: &Kernel) -> Self {
        let (wave_size, vector_registers) = (kernel.descriptor.wave_size, kernel.descriptor.vgpr_count);
        Self { wave_size, vector_registers, scalar_registers: kernel.sgpr_count }
    }
}

impl Multiprocessor {
    pub fn new(processor: Processor, simds_per_compute_unit: u32, lds_bytes: u32) -> Self {
        use Processor::*;
        let is_gfx9 = processor.family().generation() == 9;
        let compute_units = if is_gfx9 { 1 } else { 2 };
        let vector_registers = match processor {
            _ if processor.family().has_unified_accumulators() => (512, 8),
            _ if is_gfx9 => (256, 4),
            Gfx1010 | Gfx1011 | Gfx1012 | Gfx1013 => (1024, 8),
            Gfx1100 | Gfx1101 | Gfx1151 | Gfx1200 | Gfx1201 => (1536, 24),
            _ => (1024, 16),
        };
        Self {
            compute_units,
            simds: compute_units * simds_per_compute_unit,
            lds_bytes,
            waves_per_simd: if is_gfx9 { 8 } else { 16 },
            vector_registers,
            wave_size: processor.default_wave_size(),
            scalar_registers: is_gfx9.then_some(800),
        }
    }

    pub fn resident_workgroups(&self, demand: Demand, work_items: u32, lds_bytes: u32) -> u32 {
        const SCALAR_GRANULE: u32 = 16;

        let (registers, granule) = self.vector_registers;
        let wanted = demand.vector_registers.max(1) * (demand.wave_size / self.wave_size).max(1);
        let by_vectors = registers / wanted.next_multiple_of(granule);
        let by_scalars =
            self.scalar_registers.map(|all| all / demand.scalar_registers.max(1).next_multiple_of(SCALAR_GRANULE));
        let waves = self.simds * self.waves_per_simd.min(by_vectors).min(by_scalars.unwrap_or(u32::MAX));
        (waves / work_items.max(1).div_ceil(demand.wave_size)).min(self.lds_bytes / lds_bytes.max(1))
    }
}
