//! `anyhip run`.

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhip_device::Settings;
use anyhow::{Context, Result, ensure};

const REDIRECT: &str = "libanyhip_redirect.so";

#[derive(clap::Args)]
pub struct Options {
    /// auto, or a list of hsa, cuda, cpu and cpu:COUNT (ANYHIP_DEVICES)
    #[arg(long, value_name = "LIST")]
    devices: Option<OsString>,
    /// The GPU that the devices claim to be, such as gfx1100 (ANYHIP_ARCH)
    #[arg(long, value_name = "GPU")]
    arch: Option<OsString>,
    /// On the CPU: auto, interpret or jit (ANYHIP_ENGINE)
    #[arg(long)]
    engine: Option<OsString>,
    /// Worker threads on the CPU (ANYHIP_THREADS)
    #[arg(long, value_name = "COUNT")]
    threads: Option<OsString>,
    /// Where compiled kernels are kept (ANYHIP_CACHE_DIR)
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// At exit, print the kernels launched and the time in translation (ANYHIP_STATS)
    #[arg(long)]
    stats: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Becomes the program, whose signals and exit status are then its own. It returns only if that cannot be done.
pub fn run(options: Options) -> Result<ExitCode> {
    let mut command = options.into_command()?;
    let error = command.exec();
    Ok(not_started(&command, &error))
}

impl Options {
    /// The program, in an environment that leads it to anyhip.
    pub fn into_command(self) -> Result<Command> {
        // The program may change its folder before it starts HIP.
        let cache_dir =
            self.cache_dir.map(|it| if it.starts_with("~") { it } else { std::path::absolute(&it).unwrap_or(it) });
        let flags = [
            ("ANYHIP_DEVICES", self.devices),
            ("ANYHIP_ARCH", self.arch),
            ("ANYHIP_ENGINE", self.engine),
            ("ANYHIP_THREADS", self.threads),
            ("ANYHIP_CACHE_DIR", cache_dir.map(Into::into)),
            ("ANYHIP_STATS", self.stats.then(|| "1".into())),
        ];
        let flags: Vec<_> = flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let flag = |name: &str| flags.iter().find(|(flag, _)| *flag == name).map(|(_, value)| value.clone());
        Settings::from_variables(|name| flag(name).or_else(|| env::var_os(name)))?;

        let libraries = library_folder()?;
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).envs(flags);
        command.env("LD_AUDIT", prepend("LD_AUDIT", &libraries.join(REDIRECT))?);
        // For programs that look for the file before they load it, as Triton does.
        command.env("LD_LIBRARY_PATH", prepend("LD_LIBRARY_PATH", &libraries)?);
        Ok(command)
    }
}

/// Says why, and gives the status that shells use.
pub fn not_started(command: &Command, error: &io::Error) -> ExitCode {
    eprintln!("anyhip: cannot run {:?}: {error}", command.get_program());
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

pub fn library_folder() -> Result<PathBuf> {
    let executable = env::current_exe().context("cannot find this executable")?;
    let folder = executable.ancestors().nth(2).unwrap_or(Path::new("/")).join("lib");
    ensure!(
        folder.join(REDIRECT).exists(),
        "anyhip's libraries are not in {folder:?}: keep its bin and lib folders side by side"
    );
    Ok(folder)
}

/// A list of paths from the environment, with `first` at its start and no other copy of it.
fn prepend(variable: &str, first: &Path) -> Result<OsString> {
    let inherited = env::var_os(variable).filter(|list| !list.is_empty());
    let rest = inherited.iter().flat_map(env::split_paths).filter(|path| path != first);
    env::join_paths([first.into()].into_iter().chain(rest))
        .with_context(|| format!("the loader cannot be given {first:?}, which has a colon in it"))
}
