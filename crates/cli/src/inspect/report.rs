//! Translating every kernel of a file, and saying how that went.

use std::{
    collections::BTreeMap,
    io::{Result, Write},
    num::NonZeroUsize,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use anyhip_code_object::Target;
use indicatif::ProgressBar;

use super::{
    Found,
    stage::{Failure, Shape, Stage},
};

/// LLVM recurses deeply on large kernels.
const STACK_BYTES: usize = 64 << 20;

/// Each kernel's failure, if it has one.
pub(super) fn check(kernels: &[Found], stage: Stage, shape: &Shape, threads: NonZeroUsize) -> Vec<Option<Failure>> {
    let failures: Vec<_> = kernels.iter().map(|_| OnceLock::new()).collect();
    let (next, bar) = (AtomicUsize::new(0), ProgressBar::new(kernels.len() as u64));
    let work = || {
        while let index = next.fetch_add(1, Relaxed)
            && let Some(found) = kernels.get(index)
        {
            let outcome = catch_unwind(AssertUnwindSafe(|| stage.translate(found, shape).map(drop)));
            let crashed = |_| {
                let message = format!("anyhip's translator crashed on kernel {:?}", found.kernel.name);
                Err(Failure { cause: "a crash".into(), message })
            };
            if let Err(failure) = outcome.unwrap_or_else(crashed) {
                failures[index].get_or_init(|| failure);
            }
            bar.inc(1);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.get().min(kernels.len()) {
            // A thread that cannot start leaves its share to the others.
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        }
        work();
    });
    bar.finish_and_clear();
    failures.into_iter().map(OnceLock::into_inner).collect()
}

pub(super) fn table(kernels: &[Found], failures: Option<&[Option<Failure>]>, out: &mut impl Write) -> Result<()> {
    writeln!(out, "wave  vgprs     lds  scratch  arguments  max block  kernel")?;
    for (index, found) in kernels.iter().enumerate() {
        let (kernel, descriptor) = (&found.kernel, &found.kernel.descriptor);
        write!(out, "{:4} {:6} {:7} ", descriptor.wave_size, kernel.vgpr_count, descriptor.lds_bytes)?;
        write!(out, "{:8} {:10} ", descriptor.scratch_bytes, kernel.explicit_arguments().count())?;
        writeln!(out, "{:10}  {}", kernel.max_group_size, found.plain_name())?;
        if let Some(failure) = failures.and_then(|failures| failures[index].as_ref()) {
            writeln!(out, "      {}", failure.message)?;
        }
    }
    writeln!(out)
}

pub(super) fn summary(
    kernels: &[Found],
    failures: Option<&[Option<Failure>]>,
    device: Target,
    out: &mut impl Write,
) -> Result<()> {
    let Some(failures) = failures else { return writeln!(out, "{} kernels for {device}", kernels.len()) };
    let translated = failures.iter().filter(|failure| failure.is_none()).count();
    writeln!(out, "{translated} of {} kernels for {device} translate", kernels.len())?;
    let mut causes = BTreeMap::<_, Vec<_>>::new();
    for failure in failures.iter().flatten() {
        causes.entry(&failure.cause).or_default().push(&failure.message);
    }
    let mut causes: Vec<_> = causes.into_iter().collect();
    causes.sort_by_key(|(_, messages)| std::cmp::Reverse(messages.len()));
    for (cause, messages) in causes {
        let example = messages.iter().min_by_key(|message| message.len()).map_or("", |message| message.as_str());
        writeln!(out, "{:7} stop at {cause}, for example: {example}", messages.len())?;
    }
    Ok(())
}
