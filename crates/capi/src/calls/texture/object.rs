//! Texture and surface objects.

use anyhip_runtime::limits;
use anyhip_runtime::texture::{self, Description, Reading, Resource, Role};

use crate::calls::prelude::*;

fn create_from(call: Call, resource: Resource, reading: Reading, view: In<hipResourceViewDesc>) -> Result<Address> {
    let view = (!view.is_null()).then(|| view.get()?.view()).transpose()?;
    texture::create(call.current_device()?, Role::Texture, Description { resource, reading, view })
}

fn view_of(object: Address) -> Result<hipResourceViewDesc> {
    Ok(texture::describe(object)?.view.unwrap_or_default().into())
}

exports!(
    #[export(hipCreateTextureObject, 4.2)]
    fn create(
        call: Call,
        object: Out<Address>,
        resource: In<hipResourceDesc>,
        reading: In<hipTextureDesc>,
        view: In<hipResourceViewDesc>,
    ) -> Result<()> {
        let null = if call.abi >= Abi::V7 { Status::InvalidChannelDescriptor } else { Status::InvalidValue };
        let given = object.check().and_then(|()| Ok((resource.get()?, reading.get()?)));
        let (resource, reading) = given.map_err(|error| error.with_status(null))?;
        object.set(create_from(call, resource.resource()?, reading.into(), view)?)
    }

    #[export(hipTexObjectCreate, 4.2)]
    fn driver_create(
        call: Call,
        object: Out<Address>,
        resource: In<HIP_RESOURCE_DESC>,
        reading: In<HIP_TEXTURE_DESC>,
        view: In<DriverView>,
    ) -> Result<()> {
        object.set_with(|| create_from(call, resource.get()?.resource()?, reading.get()?.into(), view.cast()))
    }

    #[export(hipDestroyTextureObject, 4.2)]
    #[export(hipTexObjectDestroy, 4.2)]
    fn destroy(_: Call, object: Address) -> Result<()> {
        texture::destroy(object, Role::Texture)
    }

    #[export(hipGetTextureObjectResourceDesc, 4.2)]
    fn resource(_: Call, resource: Out<hipResourceDesc>, object: Address) -> Result<()> {
        resource.set(texture::describe(object)?.resource.into())
    }

    #[export(hipTexObjectGetResourceDesc, 4.2)]
    fn driver_resource(_: Call, resource: Out<HIP_RESOURCE_DESC>, object: Address) -> Result<()> {
        resource.set(texture::describe(object)?.resource.into())
    }

    #[export(hipGetTextureObjectTextureDesc, 4.2)]
    fn reading(_: Call, reading: Out<hipTextureDesc>, object: Address) -> Result<()> {
        reading.set(texture::describe(object)?.reading.into())
    }

    #[export(hipTexObjectGetTextureDesc, 4.2)]
    fn driver_reading(_: Call, reading: Out<HIP_TEXTURE_DESC>, object: Address) -> Result<()> {
        reading.set(texture::describe(object)?.reading.into())
    }

    #[export(hipGetTextureObjectResourceViewDesc, 4.2)]
    fn view(_: Call, view: Out<hipResourceViewDesc>, object: Address) -> Result<()> {
        view.set(view_of(object)?)
    }

    #[export(hipTexObjectGetResourceViewDesc, 4.2)]
    fn driver_view(_: Call, view: Out<DriverView>, object: Address) -> Result<()> {
        view.set(DriverView { view: view_of(object)?, reserved: [0; _] })
    }

    #[export(hipCreateSurfaceObject, 4.2)]
    fn create_surface(call: Call, object: Out<Address>, resource: In<hipResourceDesc>) -> Result<()> {
        let description = Description::of_surface(resource.get()?.resource()?);
        object.set_with(|| texture::create(call.current_device()?, Role::Surface, description))
    }

    #[export(hipDestroySurfaceObject, 4.2)]
    fn destroy_surface(_: Call, object: Address) -> Result<()> {
        texture::destroy(object, Role::Surface)
    }

    #[export(hipDeviceGetTexture1DLinearMaxWidth, 4.2, [7])]
    fn widest_linear(call: Call, texels: Out<u64>, texel: In<hipChannelFormatDesc>, ordinal: i32) -> Result<()> {
        texel.get()?.texel()?;
        call.device(ordinal)?;
        texels.set(limits::LINEAR_TEXTURE_WIDTH.into())
    }
);
