//! Compiling HIP source and AMD assembly. Results are kept by the hash of what went into them.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    hash::Hash,
    path::{Path, PathBuf},
    process::Command,
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use xxhash_rust::xxh3::Xxh3Default;

use crate::{Compiler, paths, process::CommandExt};

/// HIP source and how to compile it: for gfx1100, as C++17 at `-O3`, unless told otherwise.
///
/// Paths are relative to the repository's root. Headers named by `#include "..."` count as part of the source.
#[derive(Clone, Debug, Hash)]
pub struct Build {
    source: Source,
    targets: Vec<String>,
    include_folders: Vec<PathBuf>,
    flags: Vec<String>,
    /// Another major version of HIP than 6.
    abi: Option<u8>,
}

#[derive(Clone, Debug, Hash)]
enum Source {
    File(PathBuf),
    Text(String),
}

impl Build {
    pub fn file(path: impl AsRef<Path>) -> Self {
        Self::new(Source::File(relative(path.as_ref())))
    }

    pub fn text(source: impl Into<String>) -> Self {
        Self::new(Source::Text(source.into()))
    }

    fn new(source: Source) -> Self {
        let flags = vec!["-std=c++17".into(), "-O3".into()];
        Self { source, targets: vec!["gfx1100".into()], include_folders: Vec::new(), flags, abi: None }
    }

    pub fn targets(mut self, targets: &[&str]) -> Self {
        self.targets = targets.iter().map(|&target| target.into()).collect();
        self
    }

    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.include_folders.push(relative(folder.as_ref()));
        self
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    /// Builds against the headers and the library of HIP 5 or 7. It needs [`paths::headers`].
    pub fn abi(self, abi: u8) -> Self {
        Self { abi: Some(abi), ..self }
    }

    /// An ordinary AMD program, which needs `libamdhip64`.
    pub fn program(&self) -> Result<PathBuf> {
        self.compile(&[], true)
    }

    /// A host object file, which needs no HIP runtime to build.
    pub fn object(&self) -> Result<PathBuf> {
        self.compile(&["-c"], false)
    }

    /// The device code alone, as an offload bundle.
    pub fn bundle(&self) -> Result<PathBuf> {
        self.compile(&["--cuda-device-only"], false)
    }

    /// The device code alone, as a bare ELF file for one target.
    pub fn code_object(&self) -> Result<PathBuf> {
        self.compile(&["--cuda-device-only", "--no-gpu-bundle-output"], false)
    }

    fn compile(&self, mode: &[&str], links: bool) -> Result<PathBuf> {
        stored(&(self, mode, self.contents()?), |output| {
            ensure!(!links || paths::library().exists(), "anyhip is not built: run `cargo xtask dist`");
            let mut command = Compiler::find().hip(&self.targets, links, self.abi);
            command.current_dir(paths::root());
            match &self.source {
                Source::File(path) => command.arg(path),
                Source::Text(text) => command.arg(write_beside(output, "hip", text)?),
            };
            for folder in &self.include_folders {
                command.arg("-I").arg(folder);
            }
            command.args(mode).args(&self.flags).arg("-o").arg(output).text().map(drop)
        })
    }

    /// The text of the source and of its own headers.
    fn contents(&self) -> Result<Vec<String>> {
        let read = |path: &Path| fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()));
        let mut files = vec![match &self.source {
            Source::File(path) => (Some(paths::root().join(path)), read(&paths::root().join(path))?),
            Source::Text(text) => (None, text.clone()),
        }];
        let mut seen = BTreeSet::new();
        let mut contents = Vec::new();
        while let Some((path, text)) = files.pop() {
            for header in text.lines().filter_map(quoted_include) {
                let folders = path.as_deref().and_then(Path::parent).into_iter();
                let mut folders = folders.chain(self.include_folders.iter().map(PathBuf::as_path));
                let found = folders.find_map(|folder| paths::root().join(folder).join(header).canonicalize().ok());
                if let Some(found) = found.filter(|found| seen.insert(found.clone())) {
                    files.push((Some(found.clone()), read(&found)?));
                }
            }
            contents.push(text);
        }
        Ok(contents)
    }
}

/// Assembles and links a whole file of AMD assembly into a code object.
pub fn assemble(processor: &str, source: &str, flags: &[&str]) -> Result<PathBuf> {
    stored(&(processor, source, flags), |output| {
        let mut command = Command::new(Compiler::CLANG);
        command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", &format!("-mcpu={processor}")]).args(flags);
        command.arg(write_beside(output, "s", source)?).arg("-o").arg(output).text().map(drop)
    })
}

/// The lines of `source` that a processor has, as LLVM's assembler prints them. It leaves the others out.
pub fn accepted_assembly(processor: &str, features: &str, source: &str) -> Result<String> {
    let path = stored(&("accepted", processor, features, source), |output| {
        let mut command = Command::new("llvm-mc-22");
        command.args(["-triple=amdgcn-amd-amdhsa", &format!("-mcpu={processor}"), &format!("-mattr={features}")]);
        let printed = command.arg(write_beside(output, "s", source)?).output().context("cannot start llvm-mc-22")?;
        ensure!(printed.status.code().is_some(), "{command:?} failed ({})", printed.status);
        Ok(fs::write(output, printed.stdout)?)
    })?;
    Ok(fs::read_to_string(path)?)
}

fn relative(path: &Path) -> PathBuf {
    path.strip_prefix(paths::root()).unwrap_or(path).into()
}

fn quoted_include(line: &str) -> Option<&str> {
    let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
    Some(rest.trim_start().strip_prefix('"')?.split_once('"')?.0)
}

/// Keeps generated source, so that a compiler's message points at a file that is there.
fn write_beside(output: &Path, extension: &str, text: &str) -> Result<PathBuf> {
    let path = output.with_extension(extension);
    fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

/// Gives the stored file for `inputs`, which `make` writes if it is not there yet. Its time records its last use.
fn stored(inputs: &impl Hash, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut hasher = Xxh3Default::new();
    inputs.hash(&mut hasher);
    let path = Compiler::store().join(format!("{:032x}", hasher.digest128()));
    if !path.exists() {
        ensure!(!paths::is_packed(), "this program was not compiled before the pack was made");
        fs::create_dir_all(Compiler::store())?;
        let lock = File::create(path.with_extension("lock"))?;
        lock.lock()?;
        if !path.exists() {
            let unfinished = path.with_extension("out");
            make(&unfinished)?;
            fs::rename(unfinished, &path)?;
        }
    }
    File::open(&path)?.set_modified(SystemTime::now())?;
    Ok(path)
}
