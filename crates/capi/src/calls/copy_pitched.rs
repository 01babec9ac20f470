//! Copies in two and three dimensions, in the runtime's style and the driver's.

use anyhip_device::Extent;
use anyhip_runtime::memory::{Copy, Direction, Place};

use super::copy::{direction, kind};
use super::pointer::MemoryType;
use super::prelude::*;

pub const NO_ARRAYS: &str = "not to or from arrays";

impl From<hipExtent> for Extent {
    fn from(hipExtent { width, height, depth }: hipExtent) -> Self {
        Self { width, height, depth }
    }
}

pub fn place(memory: hipPitchedPtr, hipPos { x, y, z }: hipPos) -> Place {
    Place { base: memory.ptr, position: [x, y, z], pitch: memory.pitch, width: memory.xsize, rows: memory.ysize }
}

fn rectangle(
    (to, to_pitch): (Address, u64),
    (from, from_pitch): (Address, u64),
    size: [u64; 2],
    kind: u32,
) -> Result<Copy> {
    let extent = Extent { width: size[0], height: size[1], depth: 1 };
    Copy::new(Place::pitched(to, to_pitch, extent), Place::pitched(from, from_pitch, extent), extent, direction(kind)?)
}

impl hipMemcpy3DParms {
    pub fn to_copy(self) -> Result<Copy> {
        require!(self.srcArray.is_null() && self.dstArray.is_null(), InvalidValue, "anyhip has created no such array");
        let (to, from) = (place(self.dstPtr, self.dstPos), place(self.srcPtr, self.srcPos));
        require!(!to.base.is_null() && !from.base.is_null(), InvalidValue, "the source or the destination is null");
        Copy::new(to, from, self.extent.into(), direction(self.kind)?)
    }

    pub fn of(copy: &Copy) -> Self {
        let [(to, to_position), (from, from_position)] = [copy.to, copy.from].map(|place| {
            let Place { base, position: [x, y, z], pitch, width, rows } = place;
            (hipPitchedPtr { ptr: base, pitch, xsize: width, ysize: rows }, hipPos { x, y, z })
        });
        let Extent { width, height, depth } = copy.extent;
        Self {
            srcPos: from_position,
            srcPtr: from,
            dstPos: to_position,
            dstPtr: to,
            extent: hipExtent { width, height, depth },
            kind: kind(copy.direction),
            ..Self::default()
        }
    }
}

/// The memory types of source and destination that each direction stands for.
const ENDS: [(Direction, [MemoryType; 2]); 4] = [
    (Direction::HostToHost, [MemoryType::Host, MemoryType::Host]),
    (Direction::HostToDevice, [MemoryType::Host, MemoryType::Device]),
    (Direction::DeviceToHost, [MemoryType::Device, MemoryType::Host]),
    (Direction::DeviceToDevice, [MemoryType::Device, MemoryType::Device]),
];

impl HIP_MEMCPY3D {
    pub fn read(call: Call, copy: In<Self>) -> Result<Copy> {
        let copy = if call.abi == Abi::V5 { copy.cast::<Memcpy3DOfAbi5>().get()?.into() } else { copy.get()? };
        copy.to_copy(call.abi)
    }

    fn to_copy(self, abi: Abi) -> Result<Copy> {
        let types = [MemoryType::from_code(self.srcMemoryType, abi)?, MemoryType::from_code(self.dstMemoryType, abi)?];
        require!(!types.contains(&MemoryType::Array), InvalidValue, "anyhip has created no such array");
        let extent = Extent { width: self.WidthInBytes, height: self.Height, depth: self.Depth };
        // A pitch or a height of zero stands for that of the copy itself.
        let end = |kind, [host, device]: [Address; 2], position: [u64; 3], pitch, rows| Place {
            base: if kind == MemoryType::Host { host } else { device },
            position,
            pitch: if pitch == 0 { position[0].saturating_add(extent.width) } else { pitch },
            width: extent.width,
            rows: if rows == 0 { position[1].saturating_add(extent.height) } else { rows },
        };
        let (source, from) = ([self.srcHost, self.srcDevice], [self.srcXInBytes, self.srcY, self.srcZ]);
        let (destination, to) = ([self.dstHost, self.dstDevice], [self.dstXInBytes, self.dstY, self.dstZ]);
        let from = end(types[0], source, from, self.srcPitch, self.srcHeight);
        let to = end(types[1], destination, to, self.dstPitch, self.dstHeight);
        let direction = ENDS.into_iter().find(|&(_, ends)| ends == types).map_or(Direction::Inferred, |(way, _)| way);
        Copy::new(to, from, extent, direction).map_err(|error| error.with_status(Status::InvalidValue))
    }

    pub fn of(Copy { to, from, extent, direction, .. }: &Copy, abi: Abi) -> Self {
        let types =
            ENDS.into_iter().find(|(way, _)| way == direction).map_or([MemoryType::Unified; 2], |(_, ends)| ends);
        let [source, destination] = [(types[0], from.base), (types[1], to.base)]
            .map(|(kind, base)| if kind == MemoryType::Host { [base, Address::NULL] } else { [Address::NULL, base] });
        Self {
            srcXInBytes: from.position[0],
            srcY: from.position[1],
            srcZ: from.position[2],
            srcMemoryType: types[0].code(abi),
            srcHost: source[0],
            srcDevice: source[1],
            srcPitch: from.pitch,
            srcHeight: from.rows,
            dstXInBytes: to.position[0],
            dstY: to.position[1],
            dstZ: to.position[2],
            dstMemoryType: types[1].code(abi),
            dstHost: destination[0],
            dstDevice: destination[1],
            dstPitch: to.pitch,
            dstHeight: to.rows,
            WidthInBytes: extent.width,
            Height: extent.height,
            Depth: extent.depth,
            ..Self::default()
        }
    }
}

exports!(
    #[export(hipMemcpy2D, 4.2, synchronous)]
    #[export(hipMemcpy2D_spt, 5.2, synchronous, per_thread)]
    fn copy_2d(
        call: Call,
        to: Address,
        to_pitch: u64,
        from: Address,
        from_pitch: u64,
        width: u64,
        height: u64,
        kind: u32,
    ) -> Result<()> {
        call.perform(rectangle((to, to_pitch), (from, from_pitch), [width, height], kind)?)
    }

    #[export(hipMemcpy2DAsync, 4.2)]
    #[export(hipMemcpy2DAsync_spt, 5.3, per_thread)]
    fn copy_2d_async(
        call: Call,
        to: Address,
        to_pitch: u64,
        from: Address,
        from_pitch: u64,
        width: u64,
        height: u64,
        kind: u32,
        stream: Handle<Stream>,
    ) -> Result<()> {
        call.enqueue(rectangle((to, to_pitch), (from, from_pitch), [width, height], kind)?, stream)
    }

    #[export(hipMemcpy3D, 4.2, synchronous, limited(NO_ARRAYS))]
    #[export(hipMemcpy3D_spt, 5.2, synchronous, per_thread, limited(NO_ARRAYS))]
    fn copy_3d(call: Call, copy: In<hipMemcpy3DParms>) -> Result<()> {
        call.perform(copy.get()?.to_copy()?)
    }

    #[export(hipMemcpy3DAsync, 4.2, limited(NO_ARRAYS))]
    #[export(hipMemcpy3DAsync_spt, 5.3, per_thread, limited(NO_ARRAYS))]
    fn copy_3d_async(call: Call, copy: In<hipMemcpy3DParms>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(copy.get()?.to_copy()?, stream)
    }

    #[export(hipMemcpyParam2D, 4.2, synchronous, limited(NO_ARRAYS))]
    #[export(hipDrvMemcpy2DUnaligned, 4.3, synchronous, limited(NO_ARRAYS))]
    fn driver_copy_2d(call: Call, copy: In<hip_Memcpy2D>) -> Result<()> {
        call.perform(HIP_MEMCPY3D::from(copy.get()?).to_copy(call.abi)?)
    }

    #[export(hipMemcpyParam2DAsync, 4.2, limited(NO_ARRAYS))]
    fn driver_copy_2d_async(call: Call, copy: In<hip_Memcpy2D>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(HIP_MEMCPY3D::from(copy.get()?).to_copy(call.abi)?, stream)
    }

    #[export(hipDrvMemcpy3D, 4.2, synchronous, limited(NO_ARRAYS))]
    fn driver_copy_3d(call: Call, copy: In<HIP_MEMCPY3D>) -> Result<()> {
        call.perform(HIP_MEMCPY3D::read(call, copy)?)
    }

    #[export(hipDrvMemcpy3DAsync, 4.2, limited(NO_ARRAYS))]
    fn driver_copy_3d_async(call: Call, copy: In<HIP_MEMCPY3D>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(HIP_MEMCPY3D::read(call, copy)?, stream)
    }
);
