//! Modules, their functions and their variables.

use std::ffi::CStr;

use anyhip_code_object::{Bytes, container_length};
use anyhip_runtime::module::{Function, Module, registry};

use super::device::{check_bank_configuration, check_cache_configuration};
use super::prelude::*;

const ONE_DEVICE: &str = "a library is a module of the current device";

/// The bundle or code object at `start`, which comes with no length. The bytes stay the program's.
pub fn image(start: In<u8>) -> Result<Bytes> {
    start.get()?;
    let prefix = |bytes: usize| start.slice(bytes as u64).unwrap_or_default();
    Ok(Bytes::from_static(prefix(container_length(prefix)?)))
}

fn describe(call: Call, function: &Function) -> Result<hipFuncAttributes> {
    let (attributes, (major, minor, _)) = (function.attributes(), call.runtime()?.target().processor.version());
    Ok(hipFuncAttributes {
        binaryVersion: (major * 10 + minor) as i32,
        ptxVersion: (major * 10 + minor) as i32,
        localSizeBytes: attributes.scratch_bytes.into(),
        sharedSizeBytes: attributes.lds_bytes.into(),
        maxDynamicSharedSizeBytes: attributes.max_dynamic_lds_bytes as i32,
        maxThreadsPerBlock: attributes.max_workgroup_size as i32,
        numRegs: attributes.registers as i32,
        ..hipFuncAttributes::default()
    })
}

exports!(
    #[export(hipModuleLoad, 4.2)]
    #[export(hipLibraryLoadFromFile, 7.2, limited(ONE_DEVICE))]
    fn load_file(call: Call, module: Out<Handle<Module>>, path: Text) -> Result<()> {
        let path = path.name().and(path.path())?;
        module.set_with(|| Module::load_file(call.current_device()?, path))
    }

    /// The options of the `Ex` form are for a compiler, and AMD's runtime ignores them too.
    #[export(hipModuleLoadData, 4.2)]
    #[export(hipModuleLoadDataEx, 4.2)]
    #[export(hipModuleLoadFatBinary, 7.1)]
    #[export(hipLibraryLoadData, 7.2, limited(ONE_DEVICE))]
    fn load(call: Call, module: Out<Handle<Module>>, start: In<u8>) -> Result<()> {
        module.set_with(|| Module::load(call.current_device()?, image(start)?))
    }

    #[export(hipModuleUnload, 4.2)]
    #[export(hipLibraryUnload, 7.2)]
    fn unload(_: Call, module: Handle<Module>) -> Result<()> {
        Module::unload(module)
    }

    #[export(hipModuleGetFunction, 4.2)]
    #[export(hipLibraryGetKernel, 7.2)]
    fn function(_: Call, function: Out<Handle<Function>>, module: Handle<Module>, name: Text) -> Result<()> {
        let name = name.name()?;
        function.set_with(|| module.get()?.function(&name))
    }

    #[export(hipModuleGetFunctionCount, 7.1)]
    #[export(hipLibraryGetKernelCount, 7.2)]
    fn function_count(_: Call, count: Out<u32>, module: Handle<Module>) -> Result<()> {
        count.set_with(|| Ok(module.get()?.function_names()?.len() as u32))
    }

    #[export(hipLibraryEnumerateKernels, 7.2)]
    #[export(hipModuleEnumerateFunctions, 7.17)]
    fn functions(_: Call, functions: Out<Handle<Function>>, room: u32, module: Handle<Module>) -> Result<()> {
        let module = module.get()?;
        let found = module.function_names()?.take(room as usize).map(|name| module.function(name));
        functions.set_all(found.collect::<Result<Vec<_>>>()?)
    }

    #[export(hipKernelGetLibrary, 7.2)]
    fn module_of(_: Call, module: Out<Handle<Module>>, function: Handle<Function>) -> Result<()> {
        module.set_with(|| function.get()?.module().ok_or(Status::InvalidHandle.into()))
    }

    #[export(hipKernelGetName, 7.2)]
    fn get_name(call: Call, text: Out<Address>, function: Handle<Function>) -> Result<()> {
        text.set_with(|| Ok(name(call, function)?.0))
    }

    #[export(hipModuleGetGlobal, 4.2)]
    #[export(hipLibraryGetGlobal, 7.2)]
    fn global(_: Call, address: Out<Address>, bytes: Out<u64>, module: Handle<Module>, name: Text) -> Result<()> {
        let name = address.check().or(bytes.check()).and(name.name())?;
        let variable = module.get()?.variable(&name)?;
        address.set_if_wanted(variable.address);
        bytes.set_if_wanted(variable.bytes);
        Ok(())
    }

    #[export(hipLibraryGetManaged, 7.2)]
    fn managed(call: Call, address: Out<Address>, bytes: Out<u64>, module: Handle<Module>, name: Text) -> Result<()> {
        anyhip_runtime::ensure(module.get()?.is_managed(&name.name()?), Status::NotFound)?;
        global(call, address, bytes, module, name)
    }

    #[export(hipGetSymbolAddress, 4.2)]
    fn symbol_address(call: Call, address: Out<Address>, symbol: Address) -> Result<()> {
        address.set_with(|| Ok(registry::variable(symbol, call.current_device()?)?.address))
    }

    #[export(hipGetSymbolSize, 4.2)]
    fn symbol_size(call: Call, bytes: Out<u64>, symbol: Address) -> Result<()> {
        bytes.set_with(|| Ok(registry::variable(symbol, call.current_device()?)?.bytes))
    }

    #[export(hipGetFuncBySymbol, 6.2)]
    fn function_of_stub(call: Call, function: Out<Handle<Function>>, stub: Address) -> Result<()> {
        function.set_with(|| registry::function_handle(stub, call.current_device()?))
    }

    #[export(hipKernelNameRef, 4.2, no_status)]
    fn name(_: Call, function: Handle<Function>) -> Result<Plain<Address>> {
        Ok(Plain(Address::of(function.get()?.c_name().as_ptr())))
    }

    #[export(hipKernelNameRefByPtr, 4.2, no_status)]
    fn name_of_stub(_: Call, stub: Address) -> Result<&'static CStr> {
        registry::function_name(stub).ok_or(Status::InvalidDeviceFunction.into())
    }

    #[export(hipFuncGetAttributes, 4.2)]
    fn attributes(call: Call, attributes: Out<hipFuncAttributes>, kernel: Address) -> Result<()> {
        let unknown = if kernel.is_null() { Status::InvalidDeviceFunction } else { Status::InvalidSymbol };
        let device = call.current_device()?;
        attributes
            .set_with(|| describe(call, &*call.kernel(kernel, device).map_err(|error| error.with_status(unknown))?))
    }

    #[export(hipFuncGetAttribute, 4.2)]
    fn attribute(call: Call, value: Out<i32>, attribute: u32, function: Handle<Function>) -> Result<()> {
        value.check()?;
        let all = describe(call, &*function.get()?)?;
        value.set(match attribute {
            0 => all.maxThreadsPerBlock,
            1 => all.sharedSizeBytes as i32,
            2 => all.constSizeBytes as i32,
            3 => all.localSizeBytes as i32,
            4 => all.numRegs,
            5 => all.ptxVersion,
            6 => all.binaryVersion,
            7 => all.cacheModeCA,
            8 => all.maxDynamicSharedSizeBytes,
            9 => all.preferredShmemCarveout,
            _ => return unknown("function attribute", attribute),
        })
    }

    #[export(hipFuncSetAttribute, 4.2)]
    fn set_attribute(call: Call, kernel: Address, attribute: u32, value: i32) -> Result<()> {
        let function = call.kernel(kernel, call.current_device()?)?;
        match attribute {
            8 => function.set_max_dynamic_lds_bytes(value as u64),
            9 if (-1..=100).contains(&value) => Ok(()),
            9 => unknown("share of memory, in percent", value),
            _ => unknown("function attribute that can be set", attribute),
        }
    }

    #[export(hipFuncSetCacheConfig, 4.2)]
    fn set_cache_configuration(_: Call, kernel: Address, configuration: u32) -> Result<()> {
        require!(!kernel.is_null(), InvalidDeviceFunction, "the kernel is null");
        check_cache_configuration(configuration)
    }

    #[export(hipFuncSetSharedMemConfig, 4.2)]
    fn set_bank_configuration(_: Call, kernel: Address, configuration: u32) -> Result<()> {
        require!(!kernel.is_null(), InvalidDeviceFunction, "the kernel is null");
        check_bank_configuration(configuration)
    }

    /// A library is a module, and its kernels are functions.
    #[export(hipLibraryGetModule, 7.2)]
    fn library_as_module(_: Call, module: Out<Handle<Module>>, library: Handle<Module>) -> Result<()> {
        module.set_with(|| library.get().map(|_| library))
    }

    #[export(hipKernelGetFunction, 7.2)]
    fn kernel_as_function(_: Call, function: Out<Handle<Function>>, kernel: Handle<Function>) -> Result<()> {
        function.set_with(|| kernel.get().map(|_| kernel).map_err(|error| error.with_status(Status::InvalidValue)))
    }

    #[export(hipKernelGetParamInfo, 7.2)]
    fn parameter(_: Call, kernel: Handle<Function>, index: u64, offset: Out<u64>, bytes: Out<u64>) -> Result<()> {
        let kernel = kernel.get().map_err(|error| error.with_status(Status::InvalidValue))?;
        // Programs count a kernel's parameters by asking until this fails.
        let place = kernel.parameters().get(index as usize).ok_or(Status::InvalidValue)?;
        bytes.set_if_wanted(place.len() as u64);
        offset.set(place.start as u64)
    }

    #[export(hipKernelGetAttribute, 7.2)]
    fn kernel_attribute(call: Call, value: Out<i32>, which: u32, kernel: Handle<Function>, device: i32) -> Result<()> {
        call.device(device).and_then(|_| attribute(call, value, which, kernel))
    }

    #[export(hipKernelSetAttribute, 7.2)]
    fn set_kernel_attribute(call: Call, which: u32, value: i32, kernel: Handle<Function>, device: i32) -> Result<()> {
        set_attribute_on(call, kernel, which, value, device)
    }

    #[export(hipKernelSetAttributeForDevice, 7.16)]
    fn set_attribute_on(call: Call, kernel: Handle<Function>, which: u32, value: i32, device: i32) -> Result<()> {
        kernel.get().and(call.device(device))?;
        set_attribute(call, Address(kernel.bits()), which, value)
    }

    #[export(hipKernelSetCacheConfig, 7.18)]
    fn set_kernel_cache(call: Call, kernel: Handle<Function>, configuration: u32, device: i32) -> Result<()> {
        kernel.get().and(call.device(device))?;
        check_cache_configuration(configuration)
    }
);
