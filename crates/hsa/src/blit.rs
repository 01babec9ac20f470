//! Launches of the kernels in `kernels.cl`.

use std::{borrow::Cow, sync::Arc};

use anyhip_code_object::{Bytes, CodeObject, Processor};
use anyhip_device::{Error, Extent, Fill, Geometry, Launch, LoadedKernel, Module, Region, Result, Services, Transfer};

use crate::{device::Gpu, module::HsaModule};

const CODE: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
const PIECE_BYTES: u64 = 16;
const WORKGROUP: u64 = 256;
/// Beyond this many for each multiprocessor, work-items loop.
const MOST_WORKGROUPS: u64 = 32;

/// Room for the arguments of either kernel.
pub type Arguments = [[u8; 8]; 11];

pub fn code_for(processor: Processor) -> Option<&'static [u8]> {
    CODE.iter().find(|(name, _)| *name == processor.name()).map(|&(_, code)| code)
}

pub struct Blits {
    copy: Arc<dyn LoadedKernel>,
    fill: Arc<dyn LoadedKernel>,
    prepare_grid_barrier: Option<Arc<dyn LoadedKernel>>,
    most_workgroups: u64,
}

impl Gpu {
    pub fn blits(&'static self) -> Result<&'static Blits> {
        self.blits.get(|| {
            let invalid =
                |error: anyhip_code_object::Error| Error::InvalidCode(format!("anyhip's own kernels: {error}"));
            let bytes = self.description.target.and_then(|target| code_for(target.processor)).unwrap_or_default();
            let code = Arc::new(CodeObject::parse(Bytes::from_static(bytes)).map_err(invalid)?);
            let module = HsaModule::load(self, code.clone())?;
            let prepare = |name| module.clone().prepare(&code.kernel(name).map_err(invalid)?);
            Ok(Blits {
                copy: prepare("anyhip_copy")?,
                fill: prepare("anyhip_fill")?,
                prepare_grid_barrier: prepare("anyhip_prepare_grid_barrier").ok(),
                most_workgroups: MOST_WORKGROUPS * u64::from(self.description.compute_units),
            })
        })
    }
}

/// The kernels need neither LDS nor scratch.
fn launch<'a>(kernel: &Arc<dyn LoadedKernel>, geometry: Geometry, arguments: &'a [u8]) -> Launch<'a> {
    Launch {
        kernel: kernel.clone(),
        geometry,
        arguments: Cow::Borrowed(arguments),
        lds_bytes: 0,
        dynamic_lds_bytes: 0,
        scratch_bytes: 0,
        cooperative: false,
        services: Services::default(),
    }
}

impl Blits {
    /// A workgroup is as wide as a row needs, and takes several rows if they are short.
    fn geometry(&self, extent: Extent) -> Geometry {
        let pieces = extent.width.div_ceil(PIECE_BYTES);
        let across = pieces.min(WORKGROUP).next_power_of_two();
        let down = (WORKGROUP >> across.ilog2()).min(extent.height);
        let mut left = self.most_workgroups;
        let grid = [(pieces, across), (extent.height, down), (extent.depth, 1)].map(|(items, size)| {
            if items <= size {
                return size as u32;
            }
            let groups = items.div_ceil(size).min(left);
            left /= groups;
            (groups * size) as u32
        });
        Geometry { grid, workgroup: [across as u16, down as u16, 1] }
    }

    /// Both kernels start with the destination and the shape.
    fn launch<'a>(
        &self,
        kernel: &Arc<dyn LoadedKernel>,
        to: Region,
        extent: Extent,
        source: [u64; 3],
        room: &'a mut Arguments,
    ) -> Launch<'a> {
        let geometry = self.geometry(extent);
        let ([x, y, z], [across, down, _]) = (geometry.grid.map(u64::from), geometry.workgroup.map(u64::from));
        let (Extent { width, height, depth }, [first, second, third]) = (extent, source);
        let (grid, workgroup) = (x | y << 32, z | across << 32 | down << 48);
        *room =
            [to.address.0, to.row_pitch, to.slice_pitch, width, height, depth, grid, workgroup, first, second, third]
                .map(u64::to_le_bytes);
        launch(kernel, geometry, room.as_flattened())
    }

    pub fn copy<'a>(&self, &Transfer { to, from, extent }: &Transfer, room: &'a mut Arguments) -> Launch<'a> {
        self.launch(&self.copy, to, extent, [from.address.0, from.row_pitch, from.slice_pitch], room)
    }

    pub fn fill<'a>(&self, &Fill { to, extent, pattern }: &Fill, room: &'a mut Arguments) -> Launch<'a> {
        self.launch(&self.fill, to, extent, [pattern.repeated().into(), 0, 0], room)
    }

    /// What must run before a cooperative kernel on a GPU whose grids meet at the hardware's barrier.
    pub fn prepare_grid_barrier<'a>(&self, other_workgroups: &'a [u8; 4]) -> Option<Launch<'a>> {
        let alone = Geometry { grid: [1; 3], workgroup: [1; 3] };
        self.prepare_grid_barrier.as_ref().map(|kernel| launch(kernel, alone, other_workgroups))
    }
}

#[test]
fn every_gpu_has_kernels_that_take_what_they_are_given() {
    let never_sold = [Processor::Gfx940, Processor::Gfx941];
    for &processor in Processor::ALL.iter().filter(|it| !it.is_generic() && !never_sold.contains(it)) {
        let code = CodeObject::parse(Bytes::from_static(code_for(processor).unwrap())).unwrap();
        for kernel in code.kernels().unwrap() {
            assert!(kernel.argument_bytes as usize <= size_of::<Arguments>(), "{processor}: {kernel:?}");
            assert_eq!((kernel.descriptor.lds_bytes, kernel.descriptor.scratch_bytes), (0, 0), "{processor}");
        }
    }
}
