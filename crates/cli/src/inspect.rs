//! `anyhip inspect`: finds the kernels in a file, and lists them or prints one.

mod report;
mod stage;

use std::{
    collections::BTreeMap,
    fs,
    io::{BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhip_code_object::{Bundle, CodeObject, Kernel, Target, bundles_in_file, limits};
use anyhip_device::{Settings, settings::Arch};
use anyhip_runtime::identity;
use anyhow::{Context, Result, bail, ensure};
use indicatif::BinaryBytes;

use self::stage::{Shape, Stage};

#[derive(clap::Args)]
pub struct Options {
    /// A program, library, bundle or code object
    file: PathBuf,
    /// The GPU whose code to look at [default: ANYHIP_ARCH, or the one that anyhip would choose]
    #[arg(long, value_name = "GPU")]
    arch: Option<Target>,
    /// Only the kernel of this name, or else those whose mangled or plain names contain it
    #[arg(long, short, value_name = "NAME")]
    kernel: Option<String>,
    /// Print one kernel in this form, and nothing else
    #[arg(long, value_name = "FORM", ignore_case = true)]
    show: Option<Stage>,
    /// Check that each kernel translates as far as this form
    #[arg(long, value_name = "FORM", ignore_case = true, default_value = "lifted", conflicts_with = "show")]
    through: Stage,
    /// List the kernels without translating them
    #[arg(long, conflicts_with_all = ["show", "through"])]
    list: bool,
    /// Leave out the line for each kernel
    #[arg(long, conflicts_with = "show")]
    summary: bool,
    #[command(flatten)]
    shape: Shape,
}

/// A kernel and where it is.
struct Found {
    code: Arc<CodeObject>,
    kernel: Kernel,
}

impl Found {
    /// The name as the source has it.
    fn plain_name(&self) -> String {
        let name = &self.kernel.name;
        let symbol = cpp_demangle::Symbol::new(name.as_bytes()).ok().filter(|_| name.starts_with("_Z"));
        let plain = symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.clone());
        if plain.contains(char::is_control) { plain.escape_debug().to_string() } else { plain }
    }
}

/// Exits with 1 if a kernel does not translate.
pub fn run(options: &Options, out: &mut impl Write) -> Result<ExitCode> {
    let settings = Settings::from_environment()?;
    let bundles = read(options).with_context(|| format!("{:?}", options.file))?;
    let device = match options.arch.or(settings.arch.map(|Arch(target)| target)) {
        Some(target) => target,
        None => identity::choose(&bundles.iter().map(|bundle| bundle.targets().collect()).collect::<Vec<_>>(), false),
    };
    if options.show.is_none() {
        list_targets(&bundles, out)?;
    }
    let kernels = kernels(&bundles, device, options.kernel.as_deref())?;

    if let Some(stage) = options.show {
        let [found] = &kernels[..] else {
            let some: Vec<_> = kernels.iter().take(5).map(|found| &found.kernel.name).collect();
            bail!("--show needs one kernel, and there are {}: choose with --kernel among {some:?}", kernels.len());
        };
        return match stage.translate(found, &options.shape) {
            Ok(text) => Ok(write!(out, "{text}").map(|()| ExitCode::SUCCESS)?),
            Err(failure) => {
                eprintln!("anyhip: {}", failure.message);
                Ok(ExitCode::FAILURE)
            }
        };
    }

    let failures =
        (!options.list).then(|| report::check(&kernels, options.through, &options.shape, settings.worker_threads()));
    let out = &mut BufWriter::new(out);
    if !options.summary {
        report::table(&kernels, failures.as_deref(), out)?;
    }
    report::summary(&kernels, failures.as_deref(), device, out)?;
    out.flush()?;
    Ok(if failures.iter().flatten().any(Option::is_some) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn read(options: &Options) -> Result<Vec<Bundle>> {
    let metadata = fs::metadata(&options.file)?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= limits::CONTAINER_BYTES, "it is larger than {}", BinaryBytes(limits::CONTAINER_BYTES));
    let bundles = bundles_in_file(fs::read(&options.file)?)?;
    ensure!(!bundles.is_empty(), "it has no GPU code of its own; if it uses a library such as rocBLAS, inspect that");
    Ok(bundles)
}

fn list_targets(bundles: &[Bundle], out: &mut impl Write) -> Result<()> {
    let mut targets = BTreeMap::<_, (usize, u64)>::new();
    for entry in bundles.iter().flat_map(Bundle::entries) {
        let (count, bytes) = targets.entry((entry.target, &entry.name)).or_default();
        (*count, *bytes) = (*count + 1, *bytes + entry.size);
    }
    writeln!(out, "{:24} {:>12} {:>11}", "target", "code objects", "size")?;
    for ((target, name), (count, bytes)) in targets {
        let (name, size) = (name.escape_debug().to_string(), BinaryBytes(bytes).to_string());
        writeln!(out, "{name:24} {count:12} {size:>11}{}", if target.is_some() { "" } else { "  not supported" })?;
    }
    Ok(writeln!(out)?)
}

/// The kernels that `device` would run. A bundle with no code for it is passed over, unless all are like that.
fn kernels(bundles: &[Bundle], device: Target, wanted: Option<&str>) -> Result<Vec<Found>> {
    if bundles.iter().all(|bundle| bundle.select(device).is_err()) {
        bundles[0].select(device)?;
    }
    let mut kernels = Vec::new();
    for bundle in bundles.iter().filter(|bundle| bundle.select(device).is_ok()) {
        let code = Arc::new(bundle.open_for(device)?);
        kernels.extend(code.kernels()?.into_iter().map(|kernel| Found { code: code.clone(), kernel }));
    }
    let Some(wanted) = wanted.map(str::trim) else { return Ok(kernels) };
    let is_named = |found: &Found| found.kernel.name == wanted || found.plain_name().split('(').next() == Some(wanted);
    if kernels.iter().any(is_named) {
        kernels.retain(is_named);
    } else {
        kernels.retain(|found| found.kernel.name.contains(wanted) || found.plain_name().contains(wanted));
    }
    // Each translation unit that uses a template has its own copy.
    kernels.sort_by(|a, b| a.kernel.name.cmp(&b.kernel.name));
    kernels.dedup_by(|a, b| a.kernel.name == b.kernel.name);
    ensure!(!kernels.is_empty(), "no kernel's name contains {wanted:?}");
    Ok(kernels)
}
