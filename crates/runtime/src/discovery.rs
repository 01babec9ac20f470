//! Starting the back ends that the settings ask for.

use std::sync::Arc;

use anyhip_device::settings::{DeviceRequest, Devices};
use anyhip_device::{Backend, Device, Settings};

use crate::{Result, Status, variables};

pub type Found = Vec<Arc<dyn Device>>;

/// Asks one back end for its devices.
pub fn probe(request: DeviceRequest, settings: &Settings) -> anyhip_device::Result<Found> {
    match request {
        DeviceRequest::Hsa => anyhip_hsa::discover(anyhip_hsa::Options {
            most_queues: variables::number("GPU_MAX_HW_QUEUES"),
            device_arguments: variables::number("HIP_FORCE_DEV_KERNARG").map(|value| value != 0),
        }),
        DeviceRequest::Cuda => anyhip_cuda::discover(settings),
        DeviceRequest::Cpu(groups) => anyhip_cpu::discover(settings, groups),
    }
}

/// The devices, before any is hidden. A back end that was named and cannot start is an error.
pub fn discover(settings: &Settings) -> Result<Found> {
    let start = |request: DeviceRequest| {
        let backend = request.backend();
        probe(request, settings).map_err(|why| Status::NoDevice.because(format_args!("{backend} cannot start: {why}")))
    };
    match &settings.devices {
        Devices::Named(requests) => Ok(requests.iter().copied().map(start).collect::<Result<Vec<_>>>()?.concat()),
        Devices::Auto => {
            let gpus = [Backend::Hsa, Backend::Cuda].into_iter().flat_map(|gpu| start(DeviceRequest::all_of(gpu)));
            gpus.into_iter()
                .find(|found| !found.is_empty())
                .map_or_else(|| start(DeviceRequest::all_of(Backend::Cpu)), Ok)
        }
    }
}
