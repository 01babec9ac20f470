//! A running `benches/kernels/harness.cpp`. One that crashes or hangs loses its kernel and starts again for the next.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhip_toolchain::paths;
use anyhow::{Context, Result, anyhow, bail};

use super::Contender;

pub struct Harness {
    pub contender: Contender,
    limit: Duration,
    running: Option<(Child, Receiver<String>)>,
}

pub struct Kernel {
    pub name: String,
    /// The file that it is in.
    pub kind: String,
    /// Whether OpenCL C can express it.
    pub is_portable: bool,
}

/// In bytes.
pub struct Memory {
    /// All that the kernels so far have been given.
    pub device: u64,
    /// Resident now, with a page that is mapped twice counted once.
    pub process: u64,
}

/// Sums over a kernel's result.
pub struct Digest {
    tolerance: f64,
    sums: Vec<f64>,
}

impl Digest {
    fn parse(line: &str) -> Result<Self> {
        let mut numbers = line.split_whitespace().map(str::parse);
        Ok(Self { tolerance: numbers.next().context("no digest")??, sums: numbers.collect::<Result<_, _>>()? })
    }

    pub fn difference(&self, other: &Self) -> Option<(f64, f64)> {
        let close = |(a, b): &(f64, f64)| b.is_finite() && (a - b).abs() <= self.tolerance * b.abs();
        self.sums.iter().copied().zip(other.sums.iter().copied()).find(|pair| !close(pair))
    }
}

impl Harness {
    pub fn new(mut contender: Contender, limit: Duration) -> Self {
        contender.command.current_dir(paths::root().join("benches")).stdin(Stdio::piped()).stdout(Stdio::piped());
        Self { contender, limit, running: None }
    }

    pub fn list(&mut self) -> Result<Vec<Kernel>> {
        let kernel = |entry: &str| match entry.split(':').collect::<Vec<_>>()[..] {
            [name, kind, needs] => {
                Ok(Kernel { name: name.into(), kind: kind.into(), is_portable: needs == "portable" })
            }
            _ => bail!("the harness listed {entry:?}"),
        };
        self.ask("list")?.split_whitespace().map(kernel).collect()
    }

    pub fn prepare(&mut self, kernel: &Kernel, size: &str) -> Result<()> {
        self.ask(&format!("prepare {} {size}", kernel.name)).map(drop)
    }

    /// The milliseconds of its fastest launch in about this long.
    pub fn time(&mut self, duration: Duration) -> Result<f64> {
        Ok(self.ask(&format!("time {}", duration.as_millis()))?.parse()?)
    }

    pub fn digest(&mut self) -> Result<Digest> {
        Digest::parse(&self.ask("digest")?)
    }

    pub fn memory(&mut self) -> Result<Memory> {
        let device = self.ask("memory")?.parse()?;
        let (child, _) = self.running.as_ref().context("it is not running")?;
        let totals = fs::read_to_string(format!("/proc/{}/smaps_rollup", child.id()))?;
        let own = totals.lines().filter(|line| line.starts_with("Pss_Anon:") || line.starts_with("Pss_Shmem:"));
        let kib: u64 = own.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok()).sum();
        Ok(Memory { device, process: kib << 10 })
    }

    fn start(&mut self) -> Result<(Child, Receiver<String>)> {
        let mut child = self.contender.command.spawn().context("cannot start")?;
        let (output, (sender, answers)) = (child.stdout.take().context("no output")?, mpsc::channel());
        thread::spawn(move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|it| sender.send(it)));
        Ok((child, answers))
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        let (mut child, answers) = self.running.take().map_or_else(|| self.start(), Ok)?;
        // A harness that has died shows in the missing answer.
        writeln!(child.stdin.as_ref().context("no input")?, "{request}").ok();
        match answers.recv_timeout(self.limit) {
            Ok(answer) => {
                self.running = Some((child, answers));
                Ok(answer)
            }
            Err(RecvTimeoutError::Disconnected) => Err(anyhow!("`{request}` ended with {}", child.wait()?)),
            Err(RecvTimeoutError::Timeout) => {
                child.kill().and_then(|()| child.wait())?;
                Err(anyhow!("`{request}` took more than {:?}", self.limit))
            }
        }
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        if let Some((mut child, answers)) = self.running.take() {
            // It exits when its input ends, and then its output does.
            drop(child.stdin.take());
            answers.recv_timeout(self.limit).ok();
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn digests_differ_past_their_tolerance() {
        let differ = |a, b| Digest::parse(a).unwrap().difference(&Digest::parse(b).unwrap()).is_some();
        assert!(!differ("1e-4 1000.05 0", "1e-4 1000 0"));
        assert!(differ("1e-4 1001 0", "1e-4 1000 0") && differ("0 5 1000001", "0 5 1000000"));
        assert!(differ("1e-4 -nan", "1e-4 1") && differ("1e-4 1", "1e-4 inf"));
    }

    #[test]
    fn a_hang_or_a_crash_costs_one_request() {
        let mut command = Command::new("sh");
        command.args(["-c", "while read it; do case $it in hang) read it;; crash) exit 3;; *) echo $it;; esac; done"]);
        let mut harness = Harness::new(Contender::peer("sh", command), Duration::from_millis(10));
        assert!(harness.ask("hang").unwrap_err().to_string().contains("took more than"));
        harness.limit = Duration::from_mins(1);
        assert!(harness.ask("crash").unwrap_err().to_string().contains("exit status: 3"));
        assert_eq!(harness.ask("next").unwrap(), "next");
    }
}
