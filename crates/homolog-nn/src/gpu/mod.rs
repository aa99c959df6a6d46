//! The GPU, through wgpu: Vulkan, Metal or DirectX.

mod solvers;

use std::sync::OnceLock;

use burn::tensor::Device;
use burn::tensor::wgpu::wgpu::{Backend, DeviceType};
use homolog_core::{Error, Result};

/// The adapter that a process uses.
pub struct Gpu {
    pub(crate) device: Device,
    pub name: String,
    /// It is a program that imitates a GPU on the CPU.
    pub is_software: bool,
    /// The most that one tensor may take.
    pub largest_bytes: u64,
    /// A forked process cannot use its parent's.
    process: u32,
}

/// The most powerful adapter, or the one that `CUBECL_WGPU_DEFAULT_DEVICE` names.
pub fn open() -> Result<&'static Gpu> {
    static GPU: OnceLock<Result<Gpu, String>> = OnceLock::new();
    let found = GPU.get_or_init(|| {
        let (device, setup) =
            Device::wgpu_options().init_with_setup().map_err(|error| error.to_string())?;
        let (about, largest_bytes) =
            (setup.adapter.get_info(), setup.device.limits().max_storage_buffer_binding_size);
        if ![Backend::Vulkan, Backend::Metal, Backend::Dx12].contains(&about.backend) {
            return Err(format!("{} has only {}", about.name, about.backend));
        }
        Ok(Gpu {
            device,
            name: about.name,
            is_software: about.device_type == DeviceType::Cpu,
            largest_bytes,
            process: std::process::id(),
        })
    });
    match found {
        Ok(gpu) if gpu.process == std::process::id() => Ok(gpu),
        Ok(_) => Err(Error::invalid(
            "device",
            "this process was forked from one that uses the GPU",
            "start it by spawning",
        )),
        Err(cause) => Err(Error::invalid(
            "device",
            format!("no GPU was found ({})", cause.split(", adapters").next().unwrap_or(cause)),
            "install its Vulkan, Metal or DirectX driver, or use the cpu",
        )),
    }
}
