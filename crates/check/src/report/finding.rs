//! A finding, as text and as JSON.

use std::{fmt, str::FromStr};

use anyhip_device::MemoryKind;
use serde_json::{Value, json};

use crate::memory::{Allocation, Owner};

macro_rules! kinds {
    ($($variant:ident $name:literal $meaning:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kind { $($variant),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),* }
            }
        }
    };
}

kinds! {
    OutOfBounds "out-of-bounds" "An access to global memory is outside every allocation"
    LdsOutOfBounds "lds-out-of-bounds" "An access is outside the workgroup's shared memory"
    ScratchOutOfBounds "scratch-out-of-bounds" "An access is outside the work-item's private memory"
    UseAfterFree "use-after-free" "Memory is used after it is freed"
    HostPointer "host-pointer" "A kernel uses ordinary host memory"
    DevicePointer "device-pointer" "The host uses device memory"
    PeerAccess "peer-access" "A kernel uses another device's memory without peer access"
    Uninitialised "uninitialised" "A kernel uses global memory that was never written"
    Leak "leak" "An allocation is never freed"
    DoubleFree "double-free" "An allocation is freed twice"
    InteriorFree "interior-free" "An address inside an allocation is freed"
    InvalidFree "invalid-free" "An address that the host did not allocate with HIP is freed"
    Race "race" "Two waves access global memory in no fixed order, and one writes"
    LdsRace "lds-race" "Two waves access shared memory in no fixed order, and one writes"
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase().replace(['_', ' '], "-").replace("ized", "ised");
        Self::ALL.iter().copied().find(|kind| kind.name() == name).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
            format!("{text:?} is no kind of finding; use * or one of {}", names.join(", "))
        })
    }
}

/// A place in code. An inlined function has a frame of its own.
#[derive(Clone, Default)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// For host code, the file that it was loaded from.
    pub module: Option<String>,
    /// Within the module or the code object.
    pub address: u64,
    /// For device code that has no lines.
    pub instruction: Option<String>,
}

#[derive(Clone, Copy)]
pub struct WorkItem {
    pub workgroup: [u32; 3],
    pub thread: [u32; 3],
    pub wave: u32,
    pub lane: u32,
}

/// An access or a call.
pub struct Side {
    /// Such as `4-byte store` or `hipFree`.
    pub action: String,
    /// `None` for the host.
    pub by: Option<WorkItem>,
    /// Innermost first.
    pub frames: Vec<Frame>,
}

pub struct Described {
    pub allocation: Allocation,
    pub made: Side,
    pub freed: Option<Side>,
}

pub struct Finding {
    pub kind: Kind,
    pub message: String,
    pub kernel: Option<String>,
    pub address: u64,
    /// A race has two.
    pub sides: Vec<Side>,
    pub allocation: Option<Described>,
}

impl Frame {
    fn place(&self) -> String {
        match (&self.file, self.line, &self.module) {
            (Some(file), Some(line), _) => format!("{file}:{line}"),
            (.., Some(module)) => format!("{module}+{:#x}", self.address),
            _ => format!("{:#x}", self.address),
        }
    }

    /// Whether it is a line of the program's, and not of HIP's or the compiler's headers.
    fn is_own(&self) -> bool {
        const THEIRS: [&str; 4] = ["/include/hip/", "/include/c++/", "/lib/clang/", "/device-libs/"];
        self.line.is_some() && self.file.as_ref().is_some_and(|file| !THEIRS.iter().any(|part| file.contains(part)))
    }

    fn json(&self) -> Value {
        let Self { function, file, line, column, module, address, instruction } = self;
        json!({
            "function": function, "file": file, "line": line, "column": column,
            "module": module, "address": format!("{address:#x}"), "instruction": instruction,
        })
    }
}

impl Side {
    /// The frame to blame.
    fn location(&self) -> Option<&Frame> {
        let lined = self.frames.iter().take_while(|frame| frame.file.is_some());
        lined.into_iter().find(|frame| frame.is_own()).or(self.frames.first())
    }

    fn json(&self) -> Value {
        json!({
            "action": self.action,
            "workgroup": self.by.map(|by| by.workgroup), "thread": self.by.map(|by| by.thread),
            "wave": self.by.map(|by| by.wave), "lane": self.by.map(|by| by.lane),
            "location": self.location().map(Frame::json),
            "stack": Vec::from_iter(self.frames.iter().map(Frame::json)),
        })
    }
}

impl Described {
    fn memory(&self) -> &'static str {
        match (self.allocation.owner, self.allocation.kind) {
            (Owner::Module, MemoryKind::Device) => "module",
            (_, MemoryKind::Device) => "device",
            (_, MemoryKind::Pinned) => "pinned",
            (_, MemoryKind::Managed) => "managed",
        }
    }
}

impl Finding {
    /// Findings with the same key are repeats, in whichever process they are found.
    pub fn key(&self) -> String {
        let mut places: Vec<_> =
            self.sides.iter().map(|side| side.location().map(Frame::place).unwrap_or_default()).collect();
        places.sort();
        format!("{} {} {}", self.kind.name(), places.join(" "), self.kernel.as_deref().unwrap_or("host"))
    }

    /// What a suppression may name: the kernel, and each function and place of a side.
    pub fn names(&self) -> impl Iterator<Item = String> {
        let frames = self.sides.iter().flat_map(|side| &side.frames);
        let of_frames = frames.flat_map(|frame| [frame.function.clone(), frame.module.clone(), Some(frame.place())]);
        of_frames.chain([Some(self.kernel.clone().unwrap_or_default())]).flatten()
    }

    pub fn json(&self) -> Value {
        let allocation = self.allocation.as_ref().map(|it| {
            let Allocation { base, bytes, device, .. } = it.allocation;
            json!({
                "base": format!("{base:#x}"), "bytes": bytes, "memory": it.memory(), "device": device,
                "offset": self.address.wrapping_sub(base) as i64,
                "allocated": it.made.json(), "freed": it.freed.as_ref().map(Side::json),
            })
        });
        json!({
            "kind": self.kind.name(), "message": self.message, "kernel": self.kernel,
            "address": format!("{:#x}", self.address),
            "sides": Vec::from_iter(self.sides.iter().map(Side::json)), "allocation": allocation,
        })
    }
}

/// Names and paths come from the program's files, and must not drive the terminal.
fn tame(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.into() }).collect()
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.action)?;
        if let Some(WorkItem { workgroup: [x, y, z], thread: [i, j, k], wave, lane }) = self.by {
            write!(f, " by workgroup ({x}, {y}, {z}), thread ({i}, {j}, {k}), wave {wave}, lane {lane}")?;
        }
        self.frames.iter().try_for_each(|frame| {
            let instruction = frame.instruction.as_ref().map(|text| format!(" `{text}`")).unwrap_or_default();
            let function = frame.function.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            write!(f, "\n      at {}", tame(&format!("{}{instruction}{function}", frame.place())))
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "anyhip: {}: {}", self.kind.name(), self.message)?;
        self.kernel.iter().try_for_each(|kernel| writeln!(f, "  in kernel {}", tame(kernel)))?;
        self.sides.iter().try_for_each(|side| writeln!(f, "  {side}"))?;
        let Some(described) = self.allocation.as_ref().filter(|_| self.kind != Kind::Leak) else { return Ok(()) };
        let Allocation { base, bytes, device, .. } = described.allocation;
        let (address, offset, memory) = (self.address, self.address.wrapping_sub(base) as i64, described.memory());
        writeln!(f, "  {address:#x} is at offset {offset} in {bytes} bytes of {memory} memory, on device {device}")?;
        writeln!(f, "  allocated by {}", described.made)?;
        described.freed.iter().try_for_each(|freed| writeln!(f, "  freed by {freed}"))
    }
}
