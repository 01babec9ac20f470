//! What is told to whoever carries out a function's [probes](anyhip_ir::Op::Probe).

/// One for each thread that runs workgroups.
pub trait Observer {
    fn start_group(&mut self, id: [u32; 3]);

    /// Each wave of the workgroup is at a barrier, or has ended.
    fn waves_meet(&mut self);

    /// It is not called if the mask is empty.
    fn probe(&mut self, probe: Probe<'_, '_>);
}

/// Up to 32 lanes of one wave. A uniform probe comes as the first lane of its mask alone.
pub struct Probe<'a, 'frame> {
    pub number: u32,
    pub wave: u32,
    /// The lane of the wave that bit 0 of the mask, and entry 0 of each operand and result, stand for.
    pub first_lane: u32,
    pub mask: u32,
    /// The `B64` operand. It is empty if there is none.
    pub addresses: &'frame [u64],
    pub words: &'a [&'frame [u32]],
    /// They start as zeros.
    pub results: &'a mut [&'frame mut [u32]],
    pub lds: &'frame [u8],
}
