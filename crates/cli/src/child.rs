//! Running a program as a child, for the commands that have work left when it ends.

use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitCode, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

/// Passes on the signals that other processes send. Those from the terminal reach the program by themselves.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let sent = signals.wait().filter(|info| info.si_signo != SIGCHLD && info.si_code <= 0);
        for signal in sent.filter_map(|info| Signal::from_named_raw(info.si_signo)) {
            kill_process(Pid::from_child(&child), signal)?;
        }
    }
}

/// Dies of the signal that killed the child, or gives its status.
pub fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
