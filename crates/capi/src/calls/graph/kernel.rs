//! Nodes that launch kernels.

use anyhip_runtime::graph::Executable;

use super::*;
use crate::calls::launch::Request;
use crate::types::launch_attribute::{ACCESS_POLICY_WINDOW, COOPERATIVE, PRIORITY};

/// The arguments are copied: the node keeps none of the program's pointers.
pub(super) fn kernel_work(call: Call, kernel: In<hipKernelNodeParams>) -> Result<Work<'static>> {
    let given = kernel.get()?;
    require!(!given.func.is_null(), InvalidValue, "the kernel is null");
    let request =
        Request::new(call, given.func, given.gridDim, given.blockDim, given.sharedMemBytes.into(), given.kernelParams);
    Request { extra: given.extra, ..request }.to_owned(call, call.current_device()?).map(Work::Kernel)
}

/// `hipAccessPolicyWindow`. Devices report that a window can hold no bytes, as AMD's do.
fn check_window(window @ [_, hit, miss, bytes]: [u64; 4]) -> Result<[u64; 4]> {
    const PERSISTING: u32 = 2;
    let ratio = f32::from_bits((hit >> 32) as u32);
    require!((0.0..=1.0).contains(&ratio), InvalidValue, "the hit ratio {ratio} is not from 0 to 1");
    require!(miss as u32 != PERSISTING, InvalidValue, "a miss cannot persist");
    require!(bytes == 0, InvalidValue, "the window has {bytes} bytes, and the device allows none");
    Ok(window)
}

exports!(
    #[export(hipGraphAddKernelNode, 4.3)]
    fn add_kernel(
        call: Call,
        node: NewNode,
        graph: Handle<Graph>,
        after: Nodes,
        count: u64,
        kernel: In<hipKernelNodeParams>,
    ) -> Result<()> {
        add(node, graph, after, count, kernel_work(call, kernel)?)
    }

    #[export(hipGraphKernelNodeSetParams, 4.4)]
    fn set_kernel(call: Call, node: Handle<Node>, kernel: In<hipKernelNodeParams>) -> Result<()> {
        node.get()?.set(kernel_work(call, kernel)?)
    }

    #[export(hipGraphExecKernelNodeSetParams, 4.4)]
    fn update_kernel(
        call: Call,
        executable: Handle<Executable>,
        node: Handle<Node>,
        kernel: In<hipKernelNodeParams>,
    ) -> Result<()> {
        executable.get()?.set(node, kernel_work(call, kernel)?)
    }

    #[export(hipGraphKernelNodeGetParams, 4.4)]
    fn get_kernel(_: Call, node: Handle<Node>, kernel: Out<hipKernelNodeParams>) -> Result<()> {
        let arguments = node.get()?.argument_pointers()?;
        read(node, kernel, |work| {
            let Work::Kernel(call) = work else { return None };
            Some(hipKernelNodeParams {
                func: call.given,
                gridDim: call.geometry.workgroups().into(),
                blockDim: call.geometry.workgroup.map(u32::from).into(),
                sharedMemBytes: call.dynamic_lds_bytes,
                kernelParams: arguments.into(),
                extra: In::NULL,
            })
        })
    }

    #[export(hipGraphKernelNodeGetAttribute, 5.0)]
    fn attribute(_: Call, node: Handle<Node>, attribute: u32, value: Out<i32>) -> Result<()> {
        node.get()?.with_kernel(|call, attributes| match attribute {
            ACCESS_POLICY_WINDOW => value.cast().set(attributes.access_policy_window),
            COOPERATIVE if attributes.cooperative != 0 => value.set(attributes.cooperative),
            COOPERATIVE => value.set(call.is_cooperative().into()),
            PRIORITY => value.set(attributes.priority),
            _ => unknown("attribute of a kernel node", attribute),
        })
    }

    #[export(hipGraphKernelNodeSetAttribute, 5.0, limited("priorities and access windows are kept but not applied"))]
    fn set_attribute(_: Call, node: Handle<Node>, attribute: u32, value: In<i32>) -> Result<()> {
        node.get()?.with_kernel(|call, attributes| match attribute {
            ACCESS_POLICY_WINDOW => {
                check_window(value.cast().get()?).map(|window| attributes.access_policy_window = window)
            }
            COOPERATIVE => {
                let given = value.get()?;
                call.set_cooperative(given != 0).map(|()| attributes.cooperative = given)
            }
            PRIORITY => value.get().map(|priority| attributes.priority = priority),
            _ => unknown("attribute of a kernel node", attribute),
        })
    }

    #[export(hipGraphKernelNodeCopyAttributes, 5.3)]
    fn copy_attributes(_: Call, from: Handle<Node>, to: Handle<Node>) -> Result<()> {
        let (cooperative, copied) =
            from.get()?.with_kernel(|call, attributes| Ok((call.is_cooperative(), *attributes)))?;
        to.get()?.with_kernel(|call, attributes| call.set_cooperative(cooperative).map(|()| *attributes = copied))
    }
);
