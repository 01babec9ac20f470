//! The table of where the time went.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
};

use anyhip_device::trace::{Kind, Span};

use super::Name;

const SECTIONS: [(&str, &[Kind]); 4] = [
    ("Kernels", &[Kind::Kernel]),
    ("Copies, fills and host functions", &[Kind::Copy, Kind::Fill, Kind::HostFunction]),
    ("Translation", &[Kind::Translation]),
    ("Calls, with their waits", &[Kind::Call]),
];
/// The timeline has the whole of a longer name.
const NAME_CHARACTERS: usize = 100;

pub struct Summary {
    run_nanoseconds: u64,
    totals: BTreeMap<(Kind, Name), Total>,
}

#[derive(Clone, Copy, Default)]
struct Total {
    nanoseconds: u64,
    count: u64,
}

impl Total {
    fn plus(self, other: Self) -> Self {
        Self { nanoseconds: self.nanoseconds + other.nanoseconds, count: self.count + other.count }
    }
}

impl Summary {
    pub fn new(run_nanoseconds: u64) -> Self {
        Self { run_nanoseconds, totals: BTreeMap::new() }
    }

    pub fn add(&mut self, span: &Span<Name>) {
        let total = self.totals.entry((span.kind, span.name.clone())).or_default();
        *total = total.plus(Total { nanoseconds: span.end.saturating_sub(span.start), count: 1 });
    }

    pub fn print(&self, top: usize, timeline: &Path, out: &mut impl Write) -> io::Result<()> {
        if self.totals.is_empty() {
            return writeln!(out, "anyhip: the program made no HIP call, so the timeline in {timeline:?} is empty");
        }
        writeln!(out, "\n{:>11} {:>7} {:>9} {:>11}", "total ms", "of run", "count", "mean µs")?;
        for (title, kinds) in SECTIONS {
            let mut rows: Vec<_> = self.totals.iter().filter(|((kind, _), _)| kinds.contains(kind)).collect();
            rows.sort_by_key(|(_, total)| Reverse(total.nanoseconds));
            let Some(all) = rows.iter().map(|(_, total)| **total).reduce(Total::plus) else { continue };
            self.row(all, title, out)?;
            for ((_, name), total) in rows.into_iter().take(top) {
                let mut shown = name.chars();
                let start: String = shown.by_ref().take(NAME_CHARACTERS).collect();
                self.row(*total, &format!("  {start}{}", shown.next().map_or("", |_| "…")), out)?;
            }
        }
        let milliseconds = self.run_nanoseconds as f64 / 1e6;
        writeln!(out, "anyhip: the run took {milliseconds:.1} ms; open {timeline:?} in https://ui.perfetto.dev")
    }

    fn row(&self, Total { nanoseconds, count }: Total, name: &str, out: &mut impl Write) -> io::Result<()> {
        let time = nanoseconds as f64;
        let (share, mean) = (100.0 * time / self.run_nanoseconds as f64, time / 1e3 / count as f64);
        writeln!(out, "{:11.3} {share:6.1}% {count:9} {mean:11.1}  {name}", time / 1e6)
    }
}
