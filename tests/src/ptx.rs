//! Checks generated PTX with NVIDIA's assembler, which needs no GPU.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result};

use crate::{CommandExt, Trial, module::Module, needing, paths};

/// A test named `name::ptxas`. It is skipped where there is no assembler, and where a GPU runs the PTX instead.
pub fn assembling(name: &str, test: impl FnOnce(Assembler) -> Result<()> + Send + 'static) -> Trial {
    let ptxas = paths::ptxas().filter(|_| !crate::Engine::Cuda.is_present());
    needing(&format!("{name}::ptxas"), "no ptxas, or a GPU in its place", ptxas, |ptxas| test(Assembler(&ptxas)))
}

#[derive(Clone, Copy)]
pub struct Assembler<'a>(&'a Path);

impl Assembler<'_> {
    pub fn check_module(self, module: &Module) -> Result<()> {
        module.kernels.iter().try_for_each(|kernel| self.check(&module.code_object, &kernel.name, kernel.threads))
    }

    /// Translates a kernel of a program or code object, for workgroups of this many work-items.
    pub fn check(self, file: &Path, kernel: &str, threads: usize) -> Result<()> {
        let mut inspect = Command::new(paths::command());
        inspect.arg("inspect").arg(file).args(["--kernel", kernel, "--show", "ptx", "--capability", "90", "--block"]);
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("kernel.ptx"), inspect.arg(threads.to_string()).text()?)?;
        let mut ptxas = Command::new(self.0);
        ptxas.current_dir(&folder).args(["--gpu-name=sm_90", "--opt-level=0", "kernel.ptx"]);
        ptxas.text().map(drop).with_context(|| format!("the PTX of {inspect:?} is wrong"))
    }
}
