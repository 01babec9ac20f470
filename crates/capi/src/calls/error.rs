//! The last error, and the names of errors.

use std::ffi::{CStr, c_char};

use super::prelude::*;
use crate::boundary::{LAST_FAILURE, LAST_STATUS};

fn known(code: i32) -> Result<Status> {
    Status::from_code(code).ok_or(Status::InvalidValue.into())
}

exports!(
    #[export(hipPeekAtLastError, 4.2, no_status)]
    fn peek(call: Call) -> Result<Status> {
        call.runtime()?;
        Ok(if call.abi >= Abi::V7 { LAST_FAILURE.get() } else { LAST_STATUS.get() })
    }

    #[export(hipGetLastError, 4.2, no_status)]
    fn take(call: Call) -> Result<Status> {
        let status = peek(call)?;
        LAST_STATUS.set(Status::Success);
        LAST_FAILURE.set(Status::Success);
        Ok(status)
    }

    #[export(hipExtGetLastError, 6.0, no_status)]
    fn take_last_status(call: Call) -> Result<Status> {
        call.runtime()?;
        Ok(LAST_STATUS.replace(Status::Success))
    }

    #[export(hipGetErrorName, 4.2, no_status)]
    fn name(_: Call, code: i32) -> Result<&'static CStr> {
        Ok(known(code).unwrap_or(Status::Unknown).name())
    }

    #[export(hipGetErrorString, 4.2, no_status)]
    fn description(_: Call, code: i32) -> Result<&'static CStr> {
        Ok(known(code).unwrap_or(Status::Unknown).description())
    }

    #[export(hipDrvGetErrorName, 5.3, no_status)]
    fn driver_name(_: Call, code: i32, name: Out<*const c_char>) -> Result<()> {
        name.set(known(code)?.name().as_ptr())
    }

    #[export(hipDrvGetErrorString, 5.3, no_status)]
    fn driver_description(_: Call, code: i32, description: Out<*const c_char>) -> Result<()> {
        description.set(known(code)?.description().as_ptr())
    }
);
