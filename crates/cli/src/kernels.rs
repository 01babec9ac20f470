//! Finding the kernels that a command line names in a file, and working through them on all cores.

use std::{
    fs,
    num::NonZeroUsize,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use anyhip_code_object::{Bundle, CodeObject, Kernel, Target, bundles_in_file, limits};
use anyhip_device::{Settings, settings::Arch};
use anyhip_runtime::identity;
use anyhow::{Context, Result, ensure};
use indicatif::{BinaryBytes, ProgressBar, ProgressStyle};

/// LLVM recurses deeply on large kernels.
const STACK_BYTES: usize = 256 << 20;

#[derive(clap::Args)]
pub struct Selection {
    /// A program, library, bundle or code object
    file: PathBuf,
    /// The GPU whose code to take [default: ANYHIP_ARCH, or the one that anyhip would choose]
    #[arg(long, value_name = "GPU")]
    arch: Option<Target>,
    /// Only the kernel of this name, or else those whose mangled or plain names contain it
    #[arg(long, short, value_name = "NAME")]
    pub kernel: Option<String>,
}

/// A kernel and where it is.
pub struct Found {
    pub code: Arc<CodeObject>,
    pub kernel: Kernel,
}

impl Found {
    /// The name as the source has it.
    pub fn plain_name(&self) -> String {
        plain_name(&self.kernel.name)
    }
}

pub fn plain_name(name: &str) -> String {
    let plain = anyhip_check::plain_name(name);
    if plain.contains(char::is_control) { plain.escape_debug().to_string() } else { plain }
}

impl Selection {
    /// The file's bundles, and the GPU that the devices would claim to be.
    pub fn open(&self, settings: &Settings) -> Result<(Vec<Bundle>, Target)> {
        let bundles = read(&self.file).with_context(|| format!("{:?}", self.file))?;
        let targets = || bundles.iter().map(|bundle| bundle.targets().collect()).collect::<Vec<_>>();
        let chosen = self.arch.or(settings.arch.map(|Arch(target)| target));
        let device = chosen.unwrap_or_else(|| identity::choose(&targets(), false));
        Ok((bundles, device))
    }

    /// The kernels that `device` would run. A bundle with no code for it is passed over, unless all are like that.
    pub fn kernels(&self, bundles: &[Bundle], device: Target) -> Result<Vec<Found>> {
        if bundles.iter().all(|bundle| bundle.select(device).is_err()) {
            bundles[0].select(device)?;
        }
        let mut kernels = Vec::new();
        for bundle in bundles.iter().filter(|bundle| bundle.select(device).is_ok()) {
            let code = Arc::new(bundle.open_for(device)?);
            kernels.extend(code.kernels()?.into_iter().map(|kernel| Found { code: code.clone(), kernel }));
        }
        let Some(wanted) = self.kernel.as_deref().map(str::trim) else { return Ok(kernels) };
        let is_named =
            |found: &Found| found.kernel.name == wanted || found.plain_name().split('(').next() == Some(wanted);
        if kernels.iter().any(is_named) {
            kernels.retain(is_named);
        } else {
            kernels.retain(|found| found.kernel.name.contains(wanted) || found.plain_name().contains(wanted));
        }
        ensure!(!kernels.is_empty(), "no kernel's name contains {wanted:?}");
        Ok(kernels)
    }
}

fn read(file: &Path) -> Result<Vec<Bundle>> {
    let metadata = fs::metadata(file)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= limits::CONTAINER_BYTES, "it is larger than {}", BinaryBytes(limits::CONTAINER_BYTES));
    let bundles = bundles_in_file(fs::read(file)?)?;
    ensure!(!bundles.is_empty(), "it has no GPU code of its own; if it uses a library such as rocBLAS, name that");
    Ok(bundles)
}

/// Why a kernel does not translate.
pub struct Failure {
    /// What it has in common with other kernels' failures: the instruction, or else the step that failed.
    pub cause: String,
    pub message: String,
}

/// Each kernel's failure, if it has one. A terminal gets a progress bar meanwhile.
pub fn translate_all(
    kernels: &[Found],
    threads: NonZeroUsize,
    translate: impl Fn(&Found) -> Result<(), Failure> + Sync,
) -> Vec<Option<Failure>> {
    let failures: Vec<_> = kernels.iter().map(|_| OnceLock::new()).collect();
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} kernels, {eta} left").expect("it is a template");
    let (next, bar) = (AtomicUsize::new(0), ProgressBar::new(kernels.len() as u64).with_style(style));
    let work = || {
        while let index = next.fetch_add(1, Relaxed)
            && let Some(found) = kernels.get(index)
        {
            let crashed = |_| {
                let message = format!("anyhip's translator crashed on kernel {:?}", found.kernel.name);
                Err(Failure { cause: "a crash".into(), message })
            };
            if let Err(failure) = catch_unwind(AssertUnwindSafe(|| translate(found))).unwrap_or_else(crashed) {
                failures[index].get_or_init(|| failure);
            }
            bar.inc(1);
        }
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        // A thread that cannot start leaves its share to the others.
        if (0..threads.get().min(kernels.len())).filter_map(spawn).count() == 0 {
            work();
        }
    });
    bar.finish_and_clear();
    failures.into_iter().map(OnceLock::into_inner).collect()
}

pub fn parse_block(text: &str) -> Result<[u16; 3], String> {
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
