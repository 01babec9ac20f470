//! How many workgroups run together.

use std::sync::Arc;

use anyhip_runtime::module::Function;

use super::prelude::*;

const NO_CACHING_OVERRIDE: u64 = 1;

fn kernel(call: Call, name: Address) -> Result<Arc<Function>> {
    call.kernel(name, call.current_device()?)
}

exports!(
    #[export(hipOccupancyMaxActiveBlocksPerMultiprocessor, 4.2)]
    #[export(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, 4.2)]
    fn active_blocks(
        call: Call,
        blocks: Out<u32>,
        function: Address,
        block_size: i32,
        shared_bytes: u64,
    ) -> Result<()> {
        blocks.set_with(|| kernel(call, function)?.occupancy(block_size.max(0) as u32, shared_bytes))
    }

    #[export(hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 4.2)]
    #[export(hipModuleOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 4.2)]
    fn active_blocks_with_flags(
        call: Call,
        blocks: Out<u32>,
        function: Address,
        block_size: i32,
        shared_bytes: u64,
        flags: u32,
    ) -> Result<()> {
        check_flags(flags, NO_CACHING_OVERRIDE)?;
        active_blocks(call, blocks, function, block_size, shared_bytes)
    }

    #[export(hipOccupancyMaxPotentialBlockSize, 4.2)]
    #[export(hipModuleOccupancyMaxPotentialBlockSize, 4.2)]
    fn best_block(
        call: Call,
        grid: Out<u32>,
        block: Out<u32>,
        function: Address,
        shared_bytes: u64,
        limit: i32,
    ) -> Result<()> {
        grid.check().and(block.check())?;
        let limit = u32::try_from(limit).ok().filter(|&limit| limit != 0);
        let (size, count) = kernel(call, function)?.best_occupancy(limit, shared_bytes)?;
        block.set(size).and(grid.set(count))
    }

    #[export(hipModuleOccupancyMaxPotentialBlockSizeWithFlags, 4.2)]
    fn best_block_with_flags(
        call: Call,
        grid: Out<u32>,
        block: Out<u32>,
        function: Address,
        shared_bytes: u64,
        limit: i32,
        flags: u32,
    ) -> Result<()> {
        check_flags(flags, NO_CACHING_OVERRIDE)?;
        best_block(call, grid, block, function, shared_bytes, limit)
    }

    #[export(hipOccupancyAvailableDynamicSMemPerBlock, 7.2)]
    fn spare_shared_memory(call: Call, bytes: Out<u64>, function: Address, blocks: i32, block_size: i32) -> Result<()> {
        bytes.set_with(|| {
            Ok(kernel(call, function)?.spare_lds_bytes(blocks.max(0) as u32, block_size.max(0) as u32)?.into())
        })
    }

    /// None of the GPUs that a device can claim to be has clusters of blocks.
    #[export(hipOccupancyMaxPotentialClusterSize, 6.5)]
    fn largest_cluster(call: Call, blocks: Out<u32>, function: Address, how: In<hipLaunchConfig_t>) -> Result<()> {
        blocks.set_with(|| how.get().and(kernel(call, function)).map(|_| 0))
    }

    #[export(hipOccupancyMaxActiveClusters, 6.5)]
    fn active_clusters(call: Call, clusters: Out<u32>, function: Address, how: In<hipLaunchConfig_t>) -> Result<()> {
        largest_cluster(call, clusters, function, how).and(Err(Status::InvalidClusterSize.into()))
    }
);
