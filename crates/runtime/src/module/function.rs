//! A kernel on a device. It is translated when it is first needed.

use std::ffi::{CStr, CString};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhip_code_object::{CodeObject, Kernel, Placed};
use anyhip_device::LoadedKernel;
use parking_lot::Mutex;

use super::{Image, Module};
use crate::handle::object;
use crate::services::Needs;
use crate::{Device, Handle, Result, limits, require};

pub struct Function {
    /// Dropped before the image that it lies in.
    loaded: OnceLock<Arc<dyn LoadedKernel>>,
    linked: Mutex<Option<Linked>>,
    image: Arc<Image>,
    pub(crate) kernel: Kernel,
    pub(crate) needs: Needs,
    c_name: CString,
    parameters: Box<[Range<usize>]>,
    /// Recorded only: AMD's GPUs need no opting in to large LDS.
    max_dynamic_lds_bytes: AtomicU32,
}

/// A kernel that may call through pointers, made ready for the other code that was loaded at its last launch.
struct Linked {
    neighbours: Vec<Placed>,
    kernel: Arc<dyn LoadedKernel>,
}

object!(Function, "function", InvalidHandle);

#[derive(Clone, Copy, Debug)]
pub struct Attributes {
    pub max_workgroup_size: u32,
    pub lds_bytes: u32,
    pub max_dynamic_lds_bytes: u32,
    pub scratch_bytes: u32,
    pub registers: u32,
}

impl Function {
    pub(super) fn new(image: Arc<Image>, kernel: Kernel) -> Self {
        let parameters = kernel.explicit_arguments().map(|at| at.offset as usize..(at.offset + at.size) as usize);
        let spare_lds = image.device.description().max_lds_bytes.saturating_sub(kernel.descriptor.lds_bytes);
        Self {
            loaded: OnceLock::new(),
            linked: Mutex::default(),
            needs: Needs::of(&kernel),
            c_name: CString::new(kernel.name.as_str()).unwrap_or_default(),
            parameters: parameters.collect(),
            max_dynamic_lds_bytes: AtomicU32::new(spare_lds),
            image,
            kernel,
        }
    }

    pub fn name(&self) -> &str {
        &self.kernel.name
    }

    pub fn c_name(&self) -> &CStr {
        &self.c_name
    }

    pub fn device(&self) -> &'static Device {
        self.image.device
    }

    pub(crate) fn code(&self) -> Arc<CodeObject> {
        self.image.code.clone()
    }

    /// The module that the program loaded it from, if any.
    pub fn module(&self) -> Option<Handle<Module>> {
        self.image.handle.get().copied()
    }

    /// Where each of the program's arguments goes in the argument block.
    pub fn parameters(&self) -> &[Range<usize>] {
        &self.parameters
    }

    pub fn parameter_bytes(&self) -> usize {
        self.parameters.iter().map(|place| place.end).max().unwrap_or(0)
    }

    /// Fails if the kernel cannot be launched. It costs less than [`Self::loaded`].
    pub(crate) fn prepare(&self) -> Result<()> {
        self.loaded.get().map_or_else(|| self.loaded().map(drop), |_| Ok(()))
    }

    pub(crate) fn loaded(&self) -> Result<Arc<dyn LoadedKernel>> {
        // The compiler cannot bound the stack of a kernel that calls through a pointer.
        if self.kernel.descriptor.dynamic_stack {
            return self.linked();
        }
        if let Some(loaded) = self.loaded.get() {
            return Ok(loaded.clone());
        }
        let loaded = self.image.loaded.clone().prepare(&self.kernel)?;
        Ok(self.loaded.get_or_init(|| loaded).clone())
    }

    fn linked(&self) -> Result<Arc<dyn LoadedKernel>> {
        let (mut linked, callable) = (self.linked.lock(), self.device().callable.lock());
        let others = callable.iter().filter(|other| !Arc::ptr_eq(&other.code, &self.image.code));
        if let Some(linked) = linked.as_ref().filter(|linked| others.clone().eq(&linked.neighbours)) {
            return Ok(linked.kernel.clone());
        }
        let neighbours: Vec<Placed> = others.cloned().collect();
        drop(callable);
        let kernel =
            self.image.loaded.clone().prepare(&Kernel { neighbours: neighbours.clone(), ..self.kernel.clone() })?;
        Ok(linked.insert(Linked { neighbours, kernel }).kernel.clone())
    }

    pub fn attributes(&self) -> Attributes {
        Attributes {
            max_workgroup_size: self.max_workgroup_size(),
            lds_bytes: self.kernel.descriptor.lds_bytes,
            max_dynamic_lds_bytes: self.max_dynamic_lds_bytes.load(Relaxed),
            scratch_bytes: self.kernel.descriptor.scratch_bytes,
            registers: self.kernel.vgpr_count,
        }
    }

    fn max_workgroup_size(&self) -> u32 {
        self.kernel.max_group_size.min(limits::WORKGROUP_SIZE)
    }

    pub fn set_max_dynamic_lds_bytes(&self, bytes: u64) -> Result<()> {
        self.lds_bytes(bytes)?;
        self.max_dynamic_lds_bytes.store(bytes as u32, Relaxed);
        Ok(())
    }

    /// The LDS of a workgroup with this dynamic part, if the device has that much.
    pub(crate) fn lds_bytes(&self, dynamic: u64) -> Result<u32> {
        let (fixed, most) = (self.kernel.descriptor.lds_bytes, self.device().description().max_lds_bytes);
        let total = dynamic.saturating_add(fixed.into());
        require!(
            total <= most.into(),
            InvalidValue,
            "kernel {:?} has {fixed} bytes of shared memory and asks for {dynamic} more, but the device has {most}",
            self.name()
        );
        Ok(total as u32)
    }

    /// The workgroups of this size that one compute unit runs together; zero if it cannot run one.
    pub fn occupancy(&self, work_items: u32, dynamic_lds_bytes: u64) -> Result<u32> {
        require!(work_items != 0, InvalidValue, "the block is empty");
        match self.lds_bytes(dynamic_lds_bytes) {
            Ok(lds_bytes) if work_items <= limits::WORKGROUP_SIZE => {
                Ok(self.loaded()?.resident_workgroups(work_items, lds_bytes)?)
            }
            _ => Ok(0),
        }
    }

    /// The largest workgroup that the kernel allows, up to `limit`, and how many of them fill the device.
    pub fn best_occupancy(&self, limit: Option<u32>, dynamic_lds_bytes: u64) -> Result<(u32, u32)> {
        let work_items = self.max_workgroup_size().min(limit.unwrap_or(u32::MAX));
        Ok((work_items, self.resident_on_device(work_items, dynamic_lds_bytes)?))
    }

    /// The most dynamic LDS with which one compute unit still runs `workgroups` of this size together.
    pub fn spare_lds_bytes(&self, workgroups: u32, work_items: u32) -> Result<u32> {
        require!(workgroups != 0, InvalidValue, "the number of blocks is zero");
        let (mut fits, mut too_much) = (0, self.device().description().max_lds_bytes + 1);
        while too_much - fits > 1 {
            let bytes = fits.midpoint(too_much);
            *(if self.occupancy(work_items, bytes.into())? >= workgroups { &mut fits } else { &mut too_much }) = bytes;
        }
        Ok(fits)
    }

    pub(crate) fn resident_on_device(&self, work_items: u32, dynamic_lds_bytes: u64) -> Result<u32> {
        Ok(self.occupancy(work_items, dynamic_lds_bytes)?.saturating_mul(self.device().description().compute_units))
    }
}
