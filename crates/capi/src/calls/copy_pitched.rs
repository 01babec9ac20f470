//! Copies in two and three dimensions, in the runtime's style and the driver's.

use anyhip_device::Extent;
use anyhip_runtime::memory::{Array, Copy, Direction, Place};

use super::copy::{direction, kind};
use super::pointer::MemoryType;
use super::prelude::*;

impl From<hipExtent> for Extent {
    fn from(hipExtent { width, height, depth }: hipExtent) -> Self {
        Self { width, height, depth }
    }
}

pub fn place(memory: hipPitchedPtr, hipPos { x, y, z }: hipPos) -> Place {
    Place {
        base: memory.ptr,
        position: [x, y, z],
        pitch: memory.pitch,
        width: memory.xsize,
        rows: memory.ysize,
        array: Handle::NULL,
    }
}

pub fn rows(base: Address, pitch: u64) -> Place {
    Place { base, pitch, ..Place::default() }
}

pub fn rectangle(to: Place, from: Place, width: u64, height: u64, kind: u32) -> Result<Copy> {
    Copy::new(to, from, Extent { width, height, depth: 1 }, direction(kind)?)
}

fn texel_bytes(array: Handle<Array>) -> Result<Option<u64>> {
    let array = (!array.is_null()).then(|| array.get()).transpose();
    Ok(array.map_err(|error| error.with_status(Status::InvalidValue))?.map(|array| array.shape.texel_bytes()))
}

impl hipMemcpy3DParms {
    /// What the width counts: texels if an array takes part, and otherwise bytes.
    pub fn unit(&self) -> Result<u64> {
        let (to, from) = (texel_bytes(self.dstArray)?, texel_bytes(self.srcArray)?);
        require!(to.zip(from).is_none_or(|(to, from)| to == from), InvalidValue, "the arrays' texels differ in size");
        Ok(to.or(from).unwrap_or(1))
    }

    pub fn to_copy(self) -> Result<Copy> {
        let unit = self.unit()?;
        let end = |array: Handle<Array>, memory: hipPitchedPtr, at: hipPos| {
            require!(array.is_null() != memory.ptr.is_null(), InvalidValue, "each end is either an array or a pointer");
            if array.is_null() { Ok(place(memory, at)) } else { array.place([at.x.saturating_mul(unit), at.y, at.z]) }
        };
        let (to, from) = (end(self.dstArray, self.dstPtr, self.dstPos)?, end(self.srcArray, self.srcPtr, self.srcPos)?);
        let extent = Extent { width: self.extent.width.saturating_mul(unit), ..self.extent.into() };
        Copy::new(to, from, extent, direction(self.kind)?)
    }

    pub fn of(copy: &Copy) -> Self {
        let arrays = Self { dstArray: copy.to.array, srcArray: copy.from.array, ..Self::default() };
        let unit = arrays.unit().unwrap_or(1);
        let [(to, to_position), (from, from_position)] = [copy.to, copy.from].map(|place| {
            let Place { base, position: [x, y, z], pitch, width, rows, array } = place;
            if array.is_null() {
                (hipPitchedPtr { ptr: base, pitch, xsize: width, ysize: rows }, hipPos { x, y, z })
            } else {
                (hipPitchedPtr::default(), hipPos { x: x / unit, y, z })
            }
        });
        let Extent { width, height, depth } = copy.extent;
        Self {
            srcPos: from_position,
            srcPtr: from,
            dstPos: to_position,
            dstPtr: to,
            extent: hipExtent { width: width / unit, height, depth },
            kind: kind(copy.direction),
            ..arrays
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
        let extent = Extent { width: self.WidthInBytes, height: self.Height, depth: self.Depth };
        let end = |kind, [host, device]: [Address; 2], array: Handle<Array>, position: [u64; 3], pitch, rows| {
            if kind == MemoryType::Array {
                return array.place(position).map_err(|error| error.with_status(Status::InvalidValue));
            }
            // A pitch or a height of zero stands for that of the copy itself.
            Ok(Place {
                base: if kind == MemoryType::Host { host } else { device },
                position,
                pitch: if pitch == 0 { position[0].saturating_add(extent.width) } else { pitch },
                width: extent.width,
                rows: if rows == 0 { position[1].saturating_add(extent.height) } else { rows },
                array: Handle::NULL,
            })
        };
        let (source, from) = ([self.srcHost, self.srcDevice], [self.srcXInBytes, self.srcY, self.srcZ]);
        let (destination, to) = ([self.dstHost, self.dstDevice], [self.dstXInBytes, self.dstY, self.dstZ]);
        let from = end(types[0], source, self.srcArray, from, self.srcPitch, self.srcHeight)?;
        let to = end(types[1], destination, self.dstArray, to, self.dstPitch, self.dstHeight)?;
        let types = types.map(|kind| if kind == MemoryType::Array { MemoryType::Device } else { kind });
        let direction = ENDS.into_iter().find(|&(_, ends)| ends == types).map_or(Direction::Inferred, |(way, _)| way);
        Copy::new(to, from, extent, direction).map_err(|error| error.with_status(Status::InvalidValue))
    }

    pub fn of(Copy { to, from, extent, direction, .. }: &Copy, abi: Abi) -> Self {
        let types =
            ENDS.into_iter().find(|(way, _)| way == direction).map_or([MemoryType::Unified; 2], |(_, ends)| ends);
        let [source, destination] = [(types[0], from), (types[1], to)].map(|(kind, place)| match kind {
            _ if !place.array.is_null() => (MemoryType::Array, Address::NULL, Address::NULL),
            MemoryType::Host => (kind, place.base, Address::NULL),
            _ => (kind, Address::NULL, place.base),
        });
        Self {
            srcXInBytes: from.position[0],
            srcY: from.position[1],
            srcZ: from.position[2],
            srcMemoryType: source.0.code(abi),
            srcHost: source.1,
            srcDevice: source.2,
            srcArray: from.array,
            srcPitch: from.pitch,
            srcHeight: from.rows,
            dstXInBytes: to.position[0],
            dstY: to.position[1],
            dstZ: to.position[2],
            dstMemoryType: destination.0.code(abi),
            dstHost: destination.1,
            dstDevice: destination.2,
            dstArray: to.array,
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
        call.perform(rectangle(rows(to, to_pitch), rows(from, from_pitch), width, height, kind)?)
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
        call.enqueue(rectangle(rows(to, to_pitch), rows(from, from_pitch), width, height, kind)?, stream)
    }

    #[export(hipMemcpy3D, 4.2, synchronous)]
    #[export(hipMemcpy3D_spt, 5.2, synchronous, per_thread)]
    fn copy_3d(call: Call, copy: In<hipMemcpy3DParms>) -> Result<()> {
        call.perform(copy.get()?.to_copy()?)
    }

    #[export(hipMemcpy3DAsync, 4.2)]
    #[export(hipMemcpy3DAsync_spt, 5.3, per_thread)]
    fn copy_3d_async(call: Call, copy: In<hipMemcpy3DParms>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(copy.get()?.to_copy()?, stream)
    }

    #[export(hipMemcpyParam2D, 4.2, synchronous)]
    #[export(hipDrvMemcpy2DUnaligned, 4.3, synchronous)]
    fn driver_copy_2d(call: Call, copy: In<hip_Memcpy2D>) -> Result<()> {
        call.perform(HIP_MEMCPY3D::from(copy.get()?).to_copy(call.abi)?)
    }

    #[export(hipMemcpyParam2DAsync, 4.2)]
    fn driver_copy_2d_async(call: Call, copy: In<hip_Memcpy2D>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(HIP_MEMCPY3D::from(copy.get()?).to_copy(call.abi)?, stream)
    }

    #[export(hipDrvMemcpy3D, 4.2, synchronous)]
    fn driver_copy_3d(call: Call, copy: In<HIP_MEMCPY3D>) -> Result<()> {
        call.perform(HIP_MEMCPY3D::read(call, copy)?)
    }

    #[export(hipDrvMemcpy3DAsync, 4.2)]
    fn driver_copy_3d_async(call: Call, copy: In<HIP_MEMCPY3D>, stream: Handle<Stream>) -> Result<()> {
        call.enqueue(HIP_MEMCPY3D::read(call, copy)?, stream)
    }
);
