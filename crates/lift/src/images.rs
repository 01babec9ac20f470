//! The code that a kernel can reach, in one range of 32-bit addresses: its own code object's image at 0, and after it
//! those whose functions it may call through pointers.

use anyhip_code_object::{CodeObject, Kernel};

use crate::Cause;

#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub code: &'a CodeObject,
    pub start: u32,
    /// Where it is on the device. The kernel's own may be anywhere.
    pub base: Option<u64>,
}

pub struct Images<'a>(Vec<Image<'a>>);

impl<'a> Images<'a> {
    pub fn new(code: &'a CodeObject, kernel: &'a Kernel) -> Result<Self, Cause> {
        let others = kernel.neighbours.iter().map(|other| (&*other.code, Some(other.base)));
        let mut end = 0u64;
        let place = |(code, base): (&'a CodeObject, _)| {
            let start = end.next_multiple_of(256);
            end = start.saturating_add(code.image_bytes());
            (end <= u32::MAX.into()).then_some(Image { code, start: start as u32, base }).ok_or(Cause::ImageTooLarge)
        };
        Ok(Self([(code, None)].into_iter().chain(others).map(place).collect::<Result<_, _>>()?))
    }

    pub fn all(&self) -> &[Image<'a>] {
        &self.0
    }

    /// The image that an address is in or past, and the address within it.
    pub fn find(&self, address: u32) -> (Image<'a>, u64) {
        let image = self.0[self.0.partition_point(|image| image.start <= address) - 1];
        (image, (address - image.start).into())
    }
}

impl Image<'_> {
    /// One of its own addresses, among those of all images.
    pub fn place(self, address: u64) -> Option<u32> {
        (address < self.code.image_bytes()).then(|| self.start + address as u32)
    }
}
