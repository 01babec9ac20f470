//! Versions, start-up, and finding functions by name.

use std::ffi::CStr;

use anyhip_runtime::log;
use half::f16;
use parking_lot::Mutex;

use super::prelude::*;

const PER_THREAD_DEFAULT_STREAM: u64 = 2;
const SYMBOL_NOT_FOUND: u32 = 1;

/// The level and the mask that `hipExtEnableLogging` starts.
static PREPARED_LOG: Mutex<(u64, u64)> = Mutex::new((0, 0));

/// The release whose behaviour each ABI follows, as major x 10^7 + minor x 10^5 + patch.
fn version_number(abi: Abi) -> i32 {
    match abi {
        Abi::V5 => 50731921,
        Abi::V6 => 60443484,
        Abi::V7 => 70253211,
    }
}

fn look_up(call: Call, name: Text, function: Out<Address>, version: i32, flags: u64, outcome: Out<u32>) -> Result<()> {
    let name = name.name()?;
    function.check()?;
    let find = |suffix: &str| {
        let export = super::all().find(|export| export.rules.name.strip_suffix(suffix) == Some(&name))?;
        export.entries.iter().find(|(abi, _)| *abi == call.abi).map(|&(_, entry)| Address::of(entry))
    };
    let per_thread = flags == PER_THREAD_DEFAULT_STREAM || (flags == 0 && call.rules.per_thread);
    let suffixes = [(per_thread, "_spt"), (version >= 600, "R0600"), (true, "")];
    let found = suffixes.into_iter().filter(|&(wanted, _)| wanted).find_map(|(_, suffix)| find(suffix));
    function.set(found.unwrap_or_default())?;
    outcome.set_if_wanted(if found.is_some() { 0 } else { SYMBOL_NOT_FOUND });
    anyhip_runtime::ensure(found.is_some(), Status::InvalidValue)
}

exports!(
    #[export(hipInit, 4.2)]
    fn initialise(_: Call, flags: u32) -> Result<()> {
        check_flags(flags, 0)
    }

    #[export(hipDriverGetVersion, 4.2, no_device)]
    #[export(hipRuntimeGetVersion, 4.2, no_device)]
    fn version(call: Call, version: Out<i32>) -> Result<()> {
        version.set(version_number(call.abi))
    }

    #[export(hipGetProcAddress, 6.1, no_device)]
    #[export(hipGetProcAddress_spt, 7.2, no_device, per_thread)]
    fn procedure(
        call: Call,
        name: Text,
        function: Out<Address>,
        version: i32,
        flags: u64,
        outcome: Out<u32>,
    ) -> Result<()> {
        look_up(call, name, function, version, flags, outcome)
    }

    #[export(hipGetDriverEntryPoint, 7.1, no_device)]
    #[export(hipGetDriverEntryPoint_spt, 7.1, no_device, per_thread)]
    fn entry_point(call: Call, name: Text, function: Out<Address>, flags: u64, outcome: Out<u32>) -> Result<()> {
        require!(flags <= PER_THREAD_DEFAULT_STREAM, InvalidValue, "the flags {flags:#x} are not known here");
        look_up(call, name, function, version_number(call.abi), flags, outcome)
    }

    /// The size limits AMD's log file, and anyhip's has no limit.
    #[export(hipExtSetLoggingParams, 7.2, no_device)]
    fn prepare_log(_: Call, level: u64, _mebibytes: u64, mask: u64) -> Result<()> {
        *PREPARED_LOG.lock() = (level, mask);
        Ok(())
    }

    #[export(hipExtEnableLogging, 7.2, no_device)]
    fn start_log(_: Call) -> Result<()> {
        let (level, mask) = *PREPARED_LOG.lock();
        log::choose(level, mask);
        Ok(())
    }

    #[export(hipExtDisableLogging, 7.2, no_device)]
    fn stop_log(_: Call) -> Result<()> {
        log::choose(0, 0);
        Ok(())
    }

    #[export(amd_dbgapi_get_build_name, 4.5, no_status)]
    #[export(amd_dbgapi_get_git_hash, 4.5, no_status)]
    fn build_name(_: Call) -> Result<&'static CStr> {
        Ok(c"anyhip")
    }

    #[export(amd_dbgapi_get_build_id, 4.5, no_status)]
    fn build_id(call: Call) -> Result<Plain<u64>> {
        Ok(Plain(version_number(call.abi) as u64))
    }

    /// Older compilers call these two for arithmetic on `_Float16` in host code.
    #[export(__gnu_f2h_ieee, 4.2, no_status)]
    fn to_half(_: Call, value: f32) -> Result<Plain<u16>> {
        Ok(Plain(f16::from_f32(value).to_bits()))
    }

    #[export(__gnu_h2f_ieee, 4.2, no_status)]
    fn from_half(_: Call, bits: u16) -> Result<Plain<f32>> {
        Ok(Plain(f16::from_bits(bits).to_f32()))
    }
);
