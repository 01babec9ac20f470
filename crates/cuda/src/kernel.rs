//! A kernel's compiled variants, and launching them.

use std::{
    fmt::Display,
    ptr::null_mut,
    sync::{Arc, OnceLock},
};

use anyhip_code_object::Kernel;
use anyhip_codegen::{
    AlignmentHistory, Variant,
    cache::Key,
    ptx::{self, Scale},
};
use anyhip_device::{Address, Apertures, ArgumentTemplate, Device, Error, Launch, LoadedKernel, Module, Result};
use anyhip_ir::{
    Function,
    launch::{Dispatch, LDS_GRANULE},
    passes,
};
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{
    driver::{CuFunction, CuStream, Driver, LaunchConfiguration, Outcome, PROGRAMMATIC_LAUNCH, output},
    jit::{self, Loaded},
    module::Image,
};

/// NVIDIA's largest grid, in blocks.
const GRID_LIMIT: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
/// The most that the driver passes to a kernel.
const MOST_PARAMETER_BYTES: usize = 32_764;
/// Room on the stack for the parameter of any kernel within HIP's usual 4 KiB of arguments and 256 hidden bytes.
const USUAL_PARAMETER_BYTES: usize = ptx::parameter_bytes(4096 + 256);

/// The shape of one of the driver's launches.
pub struct Grid {
    pub function: CuFunction,
    pub blocks: [u32; 3],
    pub threads: [u32; 3],
    pub shared_bytes: u32,
}

pub struct Translated {
    image: Arc<Image>,
    kernel: Kernel,
    name: Arc<str>,
    template: ArgumentTemplate,
    alignments: AlignmentHistory,
    optimised: OnceLock<Result<Function>>,
    variants: RwLock<FxHashMap<(Variant, Scale), Result<Loaded>>>,
    /// Most kernels have one variant, which a launch finds here with no lock.
    first: OnceLock<((Variant, Scale), Loaded)>,
    /// Held while compiling, so that threads share one compilation and launches of other variants go on.
    compiling: Mutex<()>,
}

impl Translated {
    pub fn new(image: Arc<Image>, kernel: Kernel) -> Self {
        Self {
            image,
            name: kernel.name.as_str().into(),
            template: ArgumentTemplate::new(&kernel),
            alignments: AlignmentHistory::new(&kernel),
            kernel,
            optimised: OnceLock::new(),
            variants: RwLock::default(),
            first: OnceLock::new(),
            compiling: Mutex::default(),
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// # Safety
    /// The stream is alive and on this kernel's GPU. The kernel reads and writes whatever addresses it computes.
    pub unsafe fn launch(&self, launch: &Launch<'_>, dispatch_id: u64, stream: CuStream) -> Result<()> {
        if launch.cooperative && !Self::is_one_grid(launch) {
            return Err(Error::Unsupported(self.about("has a cooperative grid with partial workgroups")));
        }
        // A launch that may start early also costs the host a fifth less.
        let (attributes, attribute_count) = (&raw const PROGRAMMATIC_LAUNCH, self.may_overlap(launch).into());
        // SAFETY: by the caller's word, and the driver copies the parameter before returning.
        self.for_each_grid(launch, dispatch_id, |driver, grid, parameter| unsafe {
            let &Grid { function, blocks, threads, shared_bytes } = grid;
            if launch.cooperative {
                let ([x, y, z], [wide, high, _]) = (blocks, threads);
                driver.cuLaunchCooperativeKernel(function, x, y, z, wide, high, 1, shared_bytes, stream, parameter)
            } else {
                let shape = LaunchConfiguration { blocks, threads, shared_bytes, stream, attributes, attribute_count };
                driver.cuLaunchKernelEx(&shape, function, parameter, null_mut())
            }
        })
    }

    pub fn is_one_grid(launch: &Launch<'_>) -> bool {
        launch.dispatches(GRID_LIMIT).nth(1).is_none()
    }

    /// Whether it pays to place this launch's blocks while its neighbour in a chain runs. Those of a large grid would
    /// crowd onto the few multiprocessors that have room at the time.
    pub fn may_overlap(&self, launch: &Launch<'_>) -> bool {
        self.image.gpu.capability >= ptx::OVERLAP_CAPABILITY && self.is_small(launch)
    }

    fn is_small(&self, launch: &Launch<'_>) -> bool {
        let blocks = launch.geometry.workgroups().into_iter().fold(1, u32::saturating_mul);
        !launch.cooperative && blocks <= self.image.gpu.description().compute_units
    }

    fn scale(&self, launch: &Launch<'_>, dispatch: &Dispatch) -> Scale {
        let gpu = self.image.gpu.description();
        let items = dispatch.groups().saturating_mul(dispatch.group_size.into_iter().map(u64::from).product());
        let fills_gpu = items > u64::from(gpu.compute_units * gpu.max_threads_per_compute_unit);
        let is_plain = !launch.cooperative && dispatch.first_group == [0; 3];
        match () {
            _ if self.is_small(launch) => Scale::Small,
            _ if fills_gpu && is_plain && dispatch.group_count[0] >= Scale::LEAST_ROW => Scale::Large,
            _ => Scale::Medium,
        }
    }

    /// Gives `each` the driver's launches that make up this one, in order, with the context current.
    pub fn for_each_grid(
        &self,
        launch: &Launch<'_>,
        dispatch_id: u64,
        mut each: impl FnMut(&Driver, &Grid, &mut *mut u8) -> Outcome,
    ) -> Result<()> {
        let (context, geometry, base) = (&self.image.context, launch.geometry, self.image.base());
        let mut parameter = SmallVec::<[u8; USUAL_PARAMETER_BYTES]>::new();
        parameter.resize(ptx::parameter_bytes(self.kernel.argument_bytes), 0);
        let arguments = &mut parameter[size_of::<ptx::Header>()..];
        self.template.write(arguments, launch, &Apertures::translated(context.queue_descriptor));
        // A cooperative grid is sized by `resident_workgroups`, and must run the code which that asked about.
        let alignment = (!launch.cooperative).then(|| self.alignments.observe(&launch.arguments));
        let packet = launch.dispatch_packet(base + self.kernel.descriptor_address, Address::NULL);

        for dispatch in launch.dispatches(GRID_LIMIT) {
            let variant = Variant::new(&dispatch, geometry.workgroup, geometry.remainder());
            let variant = alignment.map_or(variant, |it| variant.with_alignment(it));
            let Loaded { function, shape, .. } = self.loaded(variant, self.scale(launch, &dispatch))?;
            let ([x, y, z], threads) = (dispatch.group_count, [shape.threads, shape.workgroups, 1]);
            let blocks = [x.div_ceil(shape.workgroups), y, z];
            let grid = Grid { function, blocks, threads, shared_bytes: dispatch.lds_bytes };
            let dispatch =
                Dispatch { image_base: base.0, queue_address: context.queue_descriptor.0, dispatch_id, ..dispatch };
            let mut pointer = parameter.as_mut_ptr();
            // SAFETY: the parameter starts with room for the header.
            unsafe { pointer.cast::<ptx::Header>().write_unaligned(ptx::Header { dispatch, packet }) };
            context.enter(|driver| each(driver, &grid, &mut pointer))?;
        }
        Ok(())
    }

    fn about(&self, fact: impl Display) -> String {
        format!("kernel {:?} {fact}", self.name)
    }

    #[inline]
    fn loaded(&self, variant: Variant, scale: Scale) -> Result<Loaded> {
        match self.first.get() {
            Some(&(key, loaded)) if key == (variant, scale) => Ok(loaded),
            _ => self.find_or_load(variant, scale).inspect(|&loaded| _ = self.first.set(((variant, scale), loaded))),
        }
    }

    fn find_or_load(&self, variant: Variant, scale: Scale) -> Result<Loaded> {
        let known = || self.variants.read().get(&(variant, scale)).cloned();
        known().unwrap_or_else(|| {
            let _compiling = self.compiling.lock();
            known().unwrap_or_else(|| {
                let loaded = self.image.gpu.statistics().translating(&self.name, || self.load(variant, scale));
                // Other failures, such as a lack of memory, may pass.
                if matches!(loaded, Ok(_) | Err(Error::Untranslatable(_))) {
                    self.variants.write().insert((variant, scale), loaded.clone());
                }
                loaded
            })
        })
    }

    fn load(&self, variant: Variant, scale: Scale) -> Result<Loaded> {
        let Image { gpu, context, code, .. } = &*self.image;
        let key = Key::new(code, &self.kernel, (variant, scale, "ptx", gpu.capability));
        let load = |ptx: &[u8]| jit::load(context, &self.name, ptx, gpu.max_shared_bytes);
        let cached = gpu.cache.get(key).and_then(|ptx| load(&ptx).ok());
        gpu.statistics().count_cache_lookup(cached.is_some());
        if let Some(loaded) = cached {
            return Ok(loaded);
        }
        let ptx = self.ptx(variant, scale)?;
        gpu.cache.put(key, ptx.as_bytes());
        load(ptx.as_bytes())
    }

    fn ptx(&self, variant: Variant, scale: Scale) -> Result<String> {
        if ptx::parameter_bytes(self.kernel.argument_bytes) > MOST_PARAMETER_BYTES {
            let bytes = self.kernel.argument_bytes;
            return Err(Error::OutOfResources(
                self.about(format_args!("has {bytes} bytes of arguments, too many for NVIDIA")),
            ));
        }
        let optimised = self.optimised.get_or_init(|| {
            let lifted = anyhip_lift::lift(&self.image.code, &self.kernel);
            lifted.map(passes::optimise).map_err(|error| Error::Untranslatable(error.to_string()))
        });
        let facts = variant.facts(&self.kernel);
        ptx::compile(optimised.as_ref().map_err(Error::clone)?, &facts, self.image.gpu.capability, scale)
            .map_err(|error| Error::Untranslatable(self.about(format_args!("cannot be translated to PTX: {error}"))))
    }
}

impl LoadedKernel for Translated {
    fn arguments(&self) -> &ArgumentTemplate {
        &self.template
    }

    /// The answer depends on the registers that the driver's compiler takes, so this compiles the kernel.
    fn resident_workgroups(&self, work_items: u32, lds_bytes: u32) -> Result<u32> {
        let variant = Variant::typical(&self.kernel, [work_items as u16, 1, 1]);
        let Loaded { function, shape, .. } = self.loaded(variant, Scale::Medium)?;
        let threads = shape.threads as i32;
        let shared = (lds_bytes as usize).next_multiple_of(LDS_GRANULE as usize);
        // SAFETY: the function is loaded while `self` lives, and the driver writes one integer.
        let blocks = self.image.context.enter(|driver| unsafe {
            output(|blocks| driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared))
        })?;
        Ok(blocks as u32)
    }

    /// Loading the code fills the driver's own cache too.
    fn fill_cache(&self, workgroup: Option<[u16; 3]>) -> Result<()> {
        let variant = Variant::typical(&self.kernel, workgroup.unwrap_or(Variant::likely_workgroup(&self.kernel)));
        let variant = variant.with_alignment(AlignmentHistory::likely(&self.kernel));
        Scale::ALL.into_iter().try_for_each(|scale| self.loaded(variant, scale).map(drop))
    }
}

impl Drop for Translated {
    fn drop(&mut self) {
        for loaded in self.variants.get_mut().values().flatten() {
            // SAFETY: nothing can launch the function any more, and what was launched finishes first.
            let _ = self.image.context.enter(|driver| unsafe {
                driver.cuCtxSynchronize().and_then(|()| driver.cuModuleUnload(loaded.module))
            });
        }
    }
}
