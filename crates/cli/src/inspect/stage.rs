//! The forms that a kernel takes on its way through the translator.

use std::fmt::Display;

use anyhip_code_object::Kernel;
use anyhip_codegen::{AlignmentHistory, Variant, cpu, ptx};
use anyhip_ir::{Function, passes};

use super::Found;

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
}

fn parse_block(text: &str) -> Result<[u16; 3], String> {
    let sizes = text.split(|c: char| "xX*, ".contains(c)).filter(|size| !size.is_empty()).map(str::parse);
    let block = match sizes.collect::<Result<Vec<u16>, _>>().as_deref() {
        Ok(&[x]) => [x, 1, 1],
        Ok(&[x, y]) => [x, y, 1],
        Ok(&[x, y, z]) => [x, y, z],
        _ => [0; 3],
    };
    let is_valid = (1..=1024).contains(&block.map(u64::from).iter().product::<u64>());
    is_valid.then_some(block).ok_or("give one to three sizes, as in 32x8, that make from 1 to 1024 work-items".into())
}

fn parse_capability(text: &str) -> Result<u32, String> {
    let number = text.trim().to_ascii_lowercase().trim_start_matches("sm_").replace('.', "").parse().ok();
    number.filter(|&it| it >= ptx::LEAST_CAPABILITY).ok_or(format!("give a number from {} up", ptx::LEAST_CAPABILITY))
}

impl Shape {
    fn variant(&self, kernel: &Kernel) -> Variant {
        let required = kernel.required_group_size.map(|size| size.map(|items| items.clamp(1, 1024) as u16));
        Variant::typical(kernel, self.block.or(required).unwrap_or([kernel.max_group_size.clamp(1, 256) as u16, 1, 1]))
    }
}

pub struct Failure {
    /// What it has in common with other kernels' failures: the instruction, or else the step that failed.
    pub cause: String,
    pub message: String,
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
        let variant = shape.variant(kernel);
        Ok(match self {
            Self::Assembly => Box::new(anyhip_lift::assembly(code, kernel)?),
            Self::Lifted => Box::new(lifted()?),
            Self::Ir => Box::new(optimised()?),
            Self::Llvm => {
                let text = cpu::llvm_ir(&optimised()?, &variant.facts(kernel));
                Box::new(text.map_err(|error| failure("generating CPU code", &error))?)
            }
            Self::Ptx => {
                // Null stands for the aligned pointers that `hipMalloc` gives.
                let aligned = AlignmentHistory::new(kernel).observe(&vec![0; kernel.argument_bytes as usize]);
                let text =
                    ptx::compile(&optimised()?, &variant.with_alignment(aligned).facts(kernel), shape.capability);
                Box::new(text.map_err(|error| failure("generating PTX", &error))?)
            }
        })
    }
}
