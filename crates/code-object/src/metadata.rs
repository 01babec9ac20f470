//! The metadata note. One pass finds where each kernel's record is; a record is decoded when its kernel is wanted.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use crate::{Argument, ArgumentKind, Descriptor, Error, Kernel, KernelKind, Result, elf, limits, message_pack::Cursor};

#[derive(Default)]
pub(crate) struct Metadata {
    names: Vec<Bytes>,
    init_and_fini_names: Vec<Bytes>,
    records: FxHashMap<Bytes, Bytes>,
    pub printf_formats: Vec<String>,
}

fn damaged(cause: impl ToString) -> Error {
    Error::damaged("kernel metadata", cause)
}

/// Names come from [`Cursor::text`], which has checked them.
fn texts(names: &[Bytes]) -> impl ExactSizeIterator<Item = &str> {
    names.iter().map(|name| str::from_utf8(name).unwrap_or_default())
}

impl Metadata {
    pub fn index(file: &Bytes) -> Result<Self> {
        let mut metadata = Self::default();
        for note in elf::metadata_notes(file)? {
            Cursor(note).map(|key, value| match key {
                "amdhsa.kernels" => value.array(|record| metadata.add(file, record)),
                "amdhsa.printf" => {
                    value.array(|format| format.text().map(|it| metadata.printf_formats.push(it.into())))
                }
                _ => value.skip(),
            })?;
        }
        Ok(metadata)
    }

    fn add(&mut self, file: &Bytes, cursor: &mut Cursor) -> Result<()> {
        let record = file.slice_ref(cursor.0);
        let (mut name, mut kind) = (None, "normal");
        cursor.map(|key, value| match key {
            ".name" => value.text().map(|text| name = Some(text)),
            ".kind" => value.text().map(|text| kind = text),
            _ => value.skip(),
        })?;
        let name = file.slice_ref(name.ok_or_else(|| damaged("a kernel has no name"))?.as_bytes());
        if self.records.insert(name.clone(), record).is_none() {
            if kind != "normal" {
                self.init_and_fini_names.push(name.clone());
            }
            self.names.push(name);
        }
        Ok(())
    }

    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        texts(&self.names)
    }

    pub fn init_and_fini_names(&self) -> impl Iterator<Item = &str> {
        texts(&self.init_and_fini_names)
    }

    pub fn kernel(&self, name: &str) -> Result<Record<'_>> {
        Record::decode(&mut Cursor(self.records.get(name.as_bytes()).ok_or_else(|| Error::NoKernel(name.into()))?))
    }
}

/// What the metadata says of one kernel.
#[derive(Default)]
pub(crate) struct Record<'a> {
    /// The name of the descriptor.
    pub symbol: &'a str,
    kind: &'a str,
    arguments: Vec<Argument>,
    argument_bytes: u32,
    argument_alignment: u32,
    max_group_size: Option<u32>,
    required_group_size: Vec<u32>,
    uniform_group_size: bool,
    sgpr_count: u32,
    vgpr_count: u32,
}

impl<'a> Record<'a> {
    fn decode(cursor: &mut Cursor<'a>) -> Result<Self> {
        let mut record = Self::default();
        cursor.map(|key, value| {
            match key {
                ".symbol" => record.symbol = value.text()?,
                ".kind" => record.kind = value.text()?,
                ".args" => value.array(|element| argument(element).map(|it| record.arguments.push(it)))?,
                ".kernarg_segment_size" => record.argument_bytes = value.number()?,
                ".kernarg_segment_align" => record.argument_alignment = value.number()?,
                ".max_flat_workgroup_size" => record.max_group_size = Some(value.number()?),
                ".reqd_workgroup_size" => {
                    value.array(|element| element.number().map(|it| record.required_group_size.push(it)))?
                }
                ".uniform_work_group_size" => record.uniform_group_size = value.flag()?,
                ".sgpr_count" => record.sgpr_count = value.number()?,
                ".vgpr_count" => record.vgpr_count = value.number()?,
                _ => value.skip()?,
            }
            Ok(())
        })?;
        Ok(record)
    }

    pub fn into_kernel(
        self,
        name: &str,
        entry: u64,
        descriptor_address: u64,
        descriptor: Descriptor,
    ) -> Result<Kernel> {
        // Hand-written metadata may list arguments past the size that it declares.
        let ends = self.arguments.iter().map(|argument| u64::from(argument.offset) + u64::from(argument.size));
        let argument_bytes = ends.fold(self.argument_bytes.into(), u64::max);
        limits::check("the size of a kernel's arguments", argument_bytes, limits::ARGUMENT_BYTES)?;
        let argument_alignment = self.argument_alignment.max(1);
        if !argument_alignment.is_power_of_two() || u64::from(argument_alignment) > limits::ARGUMENT_BYTES {
            return Err(damaged(format_args!("kernel {name:?} aligns its arguments to {argument_alignment}")));
        }
        Ok(Kernel {
            name: name.into(),
            kind: match self.kind {
                "init" => KernelKind::Init,
                "fini" => KernelKind::Fini,
                _ => KernelKind::Normal,
            },
            entry,
            descriptor_address,
            descriptor,
            arguments: self.arguments,
            argument_bytes: argument_bytes as u32,
            argument_alignment,
            max_group_size: self.max_group_size.unwrap_or(1024),
            required_group_size: self.required_group_size.try_into().ok().filter(|size| *size != [0; 3]),
            uniform_group_size: self.uniform_group_size,
            sgpr_count: self.sgpr_count,
            vgpr_count: self.vgpr_count,
            neighbours: Vec::new(),
        })
    }
}

fn argument(cursor: &mut Cursor) -> Result<Argument> {
    let (mut offset, mut size, mut kind) = (None, None, None);
    cursor.map(|key, value| match key {
        ".offset" => value.number().map(|number| offset = Some(number)),
        ".size" => value.number().map(|number| size = Some(number)),
        ".value_kind" => value.text().map(|text| kind = Some(text)),
        _ => value.skip(),
    })?;
    let (Some(offset), Some(size), Some(kind)) = (offset, size, kind) else {
        return Err(damaged("an argument lacks its offset, size or kind"));
    };
    let unknown = || Error::Unsupported(format!("a kernel argument of kind {kind:?}"));
    Ok(Argument { offset, size, kind: ArgumentKind::from_name(kind).ok_or_else(unknown)? })
}
