//! Saying how the translation of a file's kernels went.

use std::{
    collections::BTreeMap,
    io::{Result, Write},
};

use anyhip_code_object::Target;

use crate::kernels::{Failure, Found};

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
