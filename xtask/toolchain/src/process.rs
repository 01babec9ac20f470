//! Running other programs, with errors that say which one failed and how.

use std::{
    env,
    ffi::OsStr,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

pub fn find_program(name: impl AsRef<OsStr>) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(name.as_ref())).find(|path| path.is_file())
}

pub trait CommandExt {
    /// Runs it with its output on show, and fails unless it succeeds.
    fn check(&mut self) -> Result<()>;

    /// Gives its standard output, or fails with all that it printed.
    fn text(&mut self) -> Result<String>;
}

/// The program and its arguments, without the environment.
fn line(command: &Command) -> String {
    format!("{:?}", Command::new(command.get_program()).args(command.get_args()))
}

impl CommandExt for Command {
    fn check(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {:?}", self.get_program()))?;
        ensure!(status.success(), "{} failed ({status})", line(self));
        Ok(())
    }

    fn text(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::null()).output();
        let output = output.with_context(|| format!("cannot start {:?}", self.get_program()))?;
        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.success(), "{} failed ({})\n{stdout}{stderr}", line(self), output.status);
        Ok(stdout.into_owned())
    }
}
