//! Textures and surfaces.

use anyhip_device::Address;

use super::hipChannelFormatDesc;

/// The union in `hipResourceDesc`. Each of its members is the start of this.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct ResourceFields {
    /// Or the handle of an array.
    pub base: Address,
    pub texel: hipChannelFormatDesc,
    /// The bytes of linear memory, or the width, height and pitch of pitched memory.
    pub sizes: [u64; 3],
}

/// The same for `HIP_RESOURCE_DESC`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct DriverResourceFields {
    pub base: Address,
    pub format: u32,
    pub channels: u32,
    pub sizes: [u64; 3],
    pub reserved: [u32; 22],
}

/// `HIP_RESOURCE_VIEW_DESC`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct DriverView {
    pub view: hipResourceViewDesc,
    pub reserved: [u32; 16],
}

/// Newer than the headers that the layouts are tested against.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct hipArrayMemoryRequirements {
    pub alignment: u64,
    pub size: u64,
}

structures!(
    pub struct hipResourceDesc {
        pub resType: u32,
        pub res: ResourceFields,
    }

    pub struct HIP_RESOURCE_DESC {
        pub resType: u32,
        pub res: DriverResourceFields,
        pub flags: u32,
    }

    pub struct hipResourceViewDesc {
        pub format: u32,
        pub width: u64,
        pub height: u64,
        pub depth: u64,
        pub firstMipmapLevel: u32,
        pub lastMipmapLevel: u32,
        pub firstLayer: u32,
        pub lastLayer: u32,
    }

    pub struct hipTextureDesc {
        pub addressMode: [u32; 3],
        pub filterMode: u32,
        pub readMode: u32,
        pub sRGB: i32,
        pub borderColor: [f32; 4],
        pub normalizedCoords: i32,
        pub maxAnisotropy: u32,
        pub mipmapFilterMode: u32,
        pub mipmapLevelBias: f32,
        pub minMipmapLevelClamp: f32,
        pub maxMipmapLevelClamp: f32,
    }

    pub struct HIP_TEXTURE_DESC {
        pub addressMode: [u32; 3],
        pub filterMode: u32,
        pub flags: u32,
        pub maxAnisotropy: u32,
        pub mipmapFilterMode: u32,
        pub mipmapLevelBias: f32,
        pub minMipmapLevelClamp: f32,
        pub maxMipmapLevelClamp: f32,
        pub borderColor: [f32; 4],
        pub reserved: [i32; 12],
    }

    #[derive(Default)]
    pub struct textureReference {
        pub normalized: i32,
        pub readMode: u32,
        pub filterMode: u32,
        pub addressMode: [u32; 3],
        pub channelDesc: hipChannelFormatDesc,
        pub sRGB: i32,
        pub maxAnisotropy: u32,
        pub mipmapFilterMode: u32,
        pub mipmapLevelBias: f32,
        pub minMipmapLevelClamp: f32,
        pub maxMipmapLevelClamp: f32,
        pub textureObject: Address,
        pub numChannels: i32,
        pub format: u32,
    }
);
