//! Pointers, pools and texel formats.

use anyhip_device::Address;

structures!(
    #[derive(Default)]
    pub struct hipPointerAttribute_t {
        pub r#type: u32,
        pub device: i32,
        pub devicePointer: Address,
        pub hostPointer: Address,
        pub isManaged: i32,
        pub allocationFlags: u32,
    }

    pub struct hipMemLocation {
        pub r#type: u32,
        pub id: i32,
    }

    pub struct hipMemAccessDesc {
        pub location: hipMemLocation,
        pub flags: u32,
    }

    pub struct hipMemAllocationProp {
        pub r#type: u32,
        pub requestedHandleType: u32,
        pub location: hipMemLocation,
        pub win32HandleMetaData: Address,
        pub allocFlags: u32,
    }

    pub struct hipMemPoolProps {
        pub allocType: u32,
        pub handleTypes: u32,
        pub location: hipMemLocation,
        pub win32SecurityAttributes: Address,
        pub maxSize: u64,
        pub reserved: [u8; 56],
    }

    #[derive(Default, PartialEq)]
    pub struct hipChannelFormatDesc {
        pub x: i32,
        pub y: i32,
        pub z: i32,
        pub w: i32,
        pub f: u32,
    }

    pub struct HIP_ARRAY_DESCRIPTOR {
        pub Width: u64,
        pub Height: u64,
        pub Format: u32,
        pub NumChannels: u32,
    }

    pub struct HIP_ARRAY3D_DESCRIPTOR {
        pub Width: u64,
        pub Height: u64,
        pub Depth: u64,
        pub Format: u32,
        pub NumChannels: u32,
        pub Flags: u32,
    }
);
