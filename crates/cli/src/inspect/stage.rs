//! The forms that a kernel takes on its way through the translator.

use std::fmt::Display;

use anyhip_codegen::{AlignmentHistory, Variant, cpu, ptx};
use anyhip_ir::{Function, passes};

use crate::kernels::{Failure, Found, parse_block};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Stage {
    /// AMD's instructions
    #[value(alias = "asm")]
    Assembly,
    /// The wave IR, before any pass
    Lifted,
    /// The wave IR, optimised
    Ir,
    /// The LLVM IR for this CPU
    Llvm,
    /// The PTX for NVIDIA's GPUs
    Ptx,
}

/// The launch that LLVM IR and PTX are made for.
#[derive(clap::Args)]
pub struct Shape {
    /// The block size for llvm and ptx, such as 256 or 32x8 [default: 256, or the kernel's limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_block)]
    block: Option<[u16; 3]>,
    /// The compute capability for ptx
    #[arg(long, value_name = "NUMBER", default_value = "90", value_parser = parse_capability)]
    capability: u32,
    /// How much of the GPU the launch takes, for ptx: small, medium or large
    #[arg(long, value_name = "SCALE", default_value = "large", value_parser = parse_scale)]
    scale: ptx::Scale,
}

fn parse_scale(text: &str) -> Result<ptx::Scale, &'static str> {
    let is_named = |scale: &ptx::Scale| format!("{scale:?}").eq_ignore_ascii_case(text.trim());
    ptx::Scale::ALL.into_iter().find(is_named).ok_or("give small, medium or large")
}

fn parse_capability(text: &str) -> Result<u32, String> {
    let number = text.trim().to_ascii_lowercase().trim_start_matches("sm_").replace('.', "").parse().ok();
    number.filter(|&it| it >= ptx::LEAST_CAPABILITY).ok_or(format!("give a number from {} up", ptx::LEAST_CAPABILITY))
}

impl From<anyhip_lift::Error> for Failure {
    fn from(error: anyhip_lift::Error) -> Self {
        Self { cause: error.mnemonic().unwrap_or("lifting").into(), message: error.to_string() }
    }
}

impl Stage {
    /// Translates a kernel this far, verifying the IR on the way.
    pub(super) fn translate(self, found: &Found, shape: &Shape) -> Result<Box<dyn Display>, Failure> {
        let Found { code, kernel } = found;
        let failure = |cause: &str, error: &dyn Display| Failure {
            cause: cause.into(),
            message: format!("kernel {:?} fails in {cause}: {error}", kernel.name),
        };
        let verified =
            |function: Function, cause| function.verify().map_err(|it| failure(cause, &it)).map(|()| function);
        let lifted = || verified(anyhip_lift::lift(code, kernel)?, "verifying the lifted IR");
        let optimised = || verified(passes::optimise(lifted()?), "verifying the optimised IR");
        let variant = Variant::typical(kernel, shape.block.unwrap_or(Variant::likely_workgroup(kernel)));
        Ok(match self {
            Self::Assembly => Box::new(anyhip_lift::assembly(code, kernel)?),
            Self::Lifted => Box::new(lifted()?),
            Self::Ir => Box::new(optimised()?),
            Self::Llvm => {
                let text = cpu::llvm_ir(&optimised()?, &variant.facts(kernel));
                Box::new(text.map_err(|error| failure("generating CPU code", &error))?)
            }
            Self::Ptx => {
                let aligned = AlignmentHistory::likely(kernel);
                let text = ptx::compile(
                    &optimised()?,
                    &variant.with_alignment(aligned).facts(kernel),
                    shape.capability,
                    shape.scale,
                );
                Box::new(text.map_err(|error| failure("generating PTX", &error))?)
            }
        })
    }
}
