//! Kernels written in assembly, built into a code object and run through the module API.

use std::{
    fmt::{self, Write as _},
    fs,
    io::Write as _,
    path::PathBuf,
};

use anyhow::{Result, anyhow};

use crate::{Build, Engine, Run, accepted_assembly, assemble};

/// A processor, and the modes that kernels run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub processor: &'static str,
    pub lanes: usize,
    /// Whether `f32` denormals are flushed. IEEE mode is then off too, so that output modifiers apply.
    pub flushes: bool,
}

impl Target {
    pub const fn new(processor: &'static str, lanes: usize) -> Self {
        Self { processor, lanes, flushes: false }
    }

    /// 9 for gfx90a, 11 for gfx1100.
    pub fn generation(self) -> u32 {
        self.processor[3..self.processor.len() - 2].parse().expect("a processor is named by numbers")
    }

    /// Whether it has accumulation registers that any instruction may use.
    pub fn has_accumulators(self) -> bool {
        matches!(self.processor, "gfx90a" | "gfx942" | "gfx950")
    }

    /// Whether the hardware sets scratch up, and not the kernel's first instructions.
    fn has_architected_scratch(self) -> bool {
        self.generation() >= 11 || matches!(self.processor, "gfx942" | "gfx950")
    }

    /// Replaces `EXEC`, `VCC` and `_BW` by their spellings for this wave size.
    pub fn spell(self, text: &str) -> String {
        let [exec, vcc, width] = if self.lanes == 32 { ["exec_lo", "vcc_lo", "_b32"] } else { ["exec", "vcc", "_b64"] };
        text.replace("EXEC", exec).replace("VCC", vcc).replace("_BW", width)
    }

    fn features(self) -> Vec<String> {
        let halves = (self.generation() >= 11).then(|| "+real-true16".into());
        halves.into_iter().chain([format!("+wavefrontsize{}", self.lanes)]).collect()
    }

    /// The lines of `source` that are instructions here, as LLVM prints them.
    pub fn accepted(self, source: &str) -> Result<String> {
        accepted_assembly(self.processor, &self.features().join(","), source)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}_wave{}{}", self.processor, self.lanes, if self.flushes { "_flushing" } else { "" })
    }
}

/// A kernel with one buffer, of which each workgroup has an equal share.
#[derive(Default)]
pub struct Kernel {
    pub name: String,
    /// It starts with the share's address in `s[6:7]` and the work-item's number in `v0`.
    pub body: String,
    pub lds_bytes: usize,
    pub scratch_bytes: usize,
    pub groups: usize,
    pub threads: usize,
    pub memory: Vec<u8>,
}

impl Kernel {
    fn code(&self, target: Target) -> String {
        let Self { name, lds_bytes, scratch_bytes, .. } = self;
        let (generation, architected) = (target.generation(), target.has_architected_scratch());
        let (group, scratch) = match generation {
            12.. => ("ttmp9", ""),
            _ if architected => ("s2", ""),
            10 => ("s4", SCRATCH_BY_SETREG),
            _ => ("s4", "s_add_u32 flat_scratch_lo, s2, s5\ns_addc_u32 flat_scratch_hi, s3, 0\n"),
        };
        let private =
            if architected { "enable_private_segment" } else { "system_sgpr_private_segment_wavefront_offset" };
        let settings = [
            ("group_segment_fixed_size", Some(*lds_bytes)),
            ("private_segment_fixed_size", Some(*scratch_bytes)),
            ("kernarg_size", Some(8)),
            ("user_sgpr_kernarg_segment_ptr", Some(1)),
            ("user_sgpr_flat_scratch_init", (!architected).then_some(1)),
            (private, Some(1)),
            ("next_free_vgpr", Some(256)),
            ("next_free_sgpr", Some(96)),
            ("accum_offset", target.has_accumulators().then_some(128)),
            ("wavefront_size32", (generation >= 10).then_some((target.lanes == 32).into())),
            ("float_denorm_mode_32", Some(if target.flushes { 0 } else { 3 })),
            ("ieee_mode", (generation < 12).then_some((!target.flushes).into())),
        ];
        let settings = settings.iter().filter_map(|(key, value)| Some(format!(".amdhsa_{key} {}\n", (*value)?)));
        format!(
            ".text\n.globl {name}\n.protected {name}\n.p2align 8\n.type {name},@function\n{name}:\n{scratch}\
             s_load_dwordx2 s[6:7], s[0:1], 0\ns_mul_i32 s2, {group}, {}\ns_waitcnt 0\n\
             s_add_u32 s6, s6, s2\ns_addc_u32 s7, s7, 0\n{}s_endpgm\n.size {name}, .-{name}\n\
             .rodata\n.p2align 6\n.amdhsa_kernel {name}\n{}.end_amdhsa_kernel\n",
            self.memory.len() / self.groups,
            target.spell(&self.body),
            settings.collect::<String>(),
        )
    }

    fn metadata(&self, target: Target) -> String {
        let Self { name, lds_bytes, scratch_bytes, threads, .. } = self;
        format!(
            "  - {{ .name: {name}, .symbol: {name}.kd, .kernarg_segment_size: 8, .kernarg_segment_align: 8, \
             .group_segment_fixed_size: {lds_bytes}, .private_segment_fixed_size: {scratch_bytes}, \
             .wavefront_size: {}, .sgpr_count: 96, .vgpr_count: 256, .max_flat_workgroup_size: {threads}, \
             .args: [{{ .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }}] }}\n",
            target.lanes
        )
    }
}

const SCRATCH_BY_SETREG: &str = "s_add_u32 s2, s2, s5\ns_addc_u32 s3, s3, 0\n\
    s_setreg_b32 hwreg(HW_REG_FLAT_SCR_LO), s2\ns_setreg_b32 hwreg(HW_REG_FLAT_SCR_HI), s3\n";

pub struct Module {
    /// Its source lies beside it, with the extension `s`.
    pub code_object: PathBuf,
    pub kernels: Vec<Kernel>,
    target: Target,
}

impl Module {
    pub fn assemble(target: Target, kernels: Vec<Kernel>) -> Result<Self> {
        let mut source: String = kernels.iter().map(|kernel| kernel.code(target)).collect();
        let metadata: String = kernels.iter().map(|kernel| kernel.metadata(target)).collect();
        write!(source, ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n{metadata}.end_amdgpu_metadata\n")?;
        let features = target.features();
        let flags: Vec<_> = features.iter().flat_map(|it| ["-Xclangas", "-target-feature", "-Xclangas", it]).collect();
        Ok(Self { code_object: assemble(target.processor, &source, &flags)?, kernels, target })
    }

    /// Gives each kernel's buffer as it left it, or why it failed.
    pub fn run(&self, engine: Engine) -> Result<Vec<Result<Vec<u8>>>> {
        let mut file = tempfile::NamedTempFile::new()?;
        let mut run = Run::new(Build::file("tests/src/launch.hip").program()?, engine);
        run = run.env("ANYHIP_ARCH", self.target.processor).args([&self.code_object, file.path()]);
        for kernel in &self.kernels {
            file.write_all(&kernel.memory)?;
            let sizes = [kernel.groups, kernel.threads, kernel.memory.len()];
            run = run.args([&kernel.name]).args(sizes.map(|size| size.to_string()));
        }
        let outcome = run.launches()?;
        let mut memory = &fs::read(file.path())?[..];
        let results = self.kernels.iter().map(|kernel| {
            let buffer = memory.split_off(..kernel.memory.len()).expect("the file keeps its size");
            let Some(failure) = outcome.stdout.lines().find(|line| line.split(' ').next() == Some(&kernel.name)) else {
                return Ok(buffer.to_vec());
            };
            let cause = outcome.stderr.lines().find(|line| line.contains(&kernel.name)).unwrap_or_default();
            Err(anyhow!("{failure}: {cause}"))
        });
        Ok(results.collect())
    }
}
