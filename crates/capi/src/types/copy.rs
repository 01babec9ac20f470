//! Copies in two and three dimensions.

use anyhip_device::Address;
use anyhip_runtime::Handle;
use anyhip_runtime::memory::Array;

structures!(
    #[derive(Default)]
    pub struct hipPos {
        pub x: u64,
        pub y: u64,
        pub z: u64,
    }

    #[derive(Default)]
    pub struct hipExtent {
        pub width: u64,
        pub height: u64,
        pub depth: u64,
    }

    #[derive(Default)]
    pub struct hipPitchedPtr {
        pub ptr: Address,
        pub pitch: u64,
        pub xsize: u64,
        pub ysize: u64,
    }

    #[derive(Default)]
    pub struct hipMemcpy3DParms {
        pub srcArray: Handle<Array>,
        pub srcPos: hipPos,
        pub srcPtr: hipPitchedPtr,
        pub dstArray: Handle<Array>,
        pub dstPos: hipPos,
        pub dstPtr: hipPitchedPtr,
        pub extent: hipExtent,
        pub kind: u32,
    }

    #[derive(Default)]
    pub struct hip_Memcpy2D {
        pub srcXInBytes: u64,
        pub srcY: u64,
        pub srcMemoryType: u32,
        pub srcHost: Address,
        pub srcDevice: Address,
        pub srcArray: Handle<Array>,
        pub srcPitch: u64,
        pub dstXInBytes: u64,
        pub dstY: u64,
        pub dstMemoryType: u32,
        pub dstHost: Address,
        pub dstDevice: Address,
        pub dstArray: Handle<Array>,
        pub dstPitch: u64,
        pub WidthInBytes: u64,
        pub Height: u64,
    }

    #[derive(Default)]
    pub struct HIP_MEMCPY3D {
        pub srcXInBytes: u64,
        pub srcY: u64,
        pub srcZ: u64,
        pub srcLOD: u64,
        pub srcMemoryType: u32,
        pub srcHost: Address,
        pub srcDevice: Address,
        pub srcArray: Handle<Array>,
        pub srcPitch: u64,
        pub srcHeight: u64,
        pub dstXInBytes: u64,
        pub dstY: u64,
        pub dstZ: u64,
        pub dstLOD: u64,
        pub dstMemoryType: u32,
        pub dstHost: Address,
        pub dstDevice: Address,
        pub dstArray: Handle<Array>,
        pub dstPitch: u64,
        pub dstHeight: u64,
        pub WidthInBytes: u64,
        pub Height: u64,
        pub Depth: u64,
    }

    /// `HIP_MEMCPY3D` before its sizes became 64-bit.
    pub struct Memcpy3DOfAbi5 {
        pub srcXInBytes: u32,
        pub srcY: u32,
        pub srcZ: u32,
        pub srcLOD: u32,
        pub srcMemoryType: u32,
        pub srcHost: Address,
        pub srcDevice: Address,
        pub srcArray: Handle<Array>,
        pub srcPitch: u32,
        pub srcHeight: u32,
        pub dstXInBytes: u32,
        pub dstY: u32,
        pub dstZ: u32,
        pub dstLOD: u32,
        pub dstMemoryType: u32,
        pub dstHost: Address,
        pub dstDevice: Address,
        pub dstArray: Handle<Array>,
        pub dstPitch: u32,
        pub dstHeight: u32,
        pub WidthInBytes: u32,
        pub Height: u32,
        pub Depth: u32,
    }
);

macro_rules! from_narrower {
    ($from:ty: $($field:ident)*; $($other:ident: $value:expr),*) => {
        impl From<$from> for HIP_MEMCPY3D {
            #[allow(clippy::needless_update, clippy::useless_conversion)]
            fn from(narrow: $from) -> Self {
                Self {
                    $($field: narrow.$field.into(),)*
                    $($other: $value,)*
                    ..Self::default()
                }
            }
        }
    };
}

from_narrower! {
    hip_Memcpy2D: srcXInBytes srcY srcMemoryType srcHost srcDevice srcArray srcPitch
        dstXInBytes dstY dstMemoryType dstHost dstDevice dstArray dstPitch WidthInBytes Height;
    Depth: 1
}

from_narrower! {
    Memcpy3DOfAbi5: srcXInBytes srcY srcZ srcLOD srcMemoryType srcHost srcDevice srcArray srcPitch srcHeight
        dstXInBytes dstY dstZ dstLOD dstMemoryType dstHost dstDevice dstArray dstPitch dstHeight
        WidthInBytes Height Depth;
}
