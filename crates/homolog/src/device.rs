//! Where a job runs.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

use crate::{Control, Error, Result, io};

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Device {
    #[default]
    Cpu,
    /// Needs the feature `gpu`.
    Gpu,
}

/// A device that is ready for jobs.
///
/// ```
/// use homolog::{Device, Placement, SinkhornOptions, ndarray::array};
///
/// let placement = Placement::open(Device::Cpu)?;
/// let cost = array![[0.0, 1.0], [1.0, 0.0]];
/// let work = || homolog::sinkhorn(cost.view(), [None; 2], &SinkhornOptions::default(), &placement.control);
/// assert!(placement.guard(work)?.error < 1e-6);
/// # Ok::<(), homolog::io::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Placement {
    /// Jobs that get this run there.
    pub control: Control,
    /// The GPU's name.
    pub name: Option<String>,
    is_software: bool,
    largest_bytes: u64,
}

impl Placement {
    /// Fails if there is no such device. It never takes another.
    pub fn open(device: Device) -> Result<Self> {
        match device {
            Device::Cpu => Ok(Self::default()),
            #[cfg(feature = "gpu")]
            Device::Gpu => crate::nn::gpu::open().map(|gpu| Self {
                control: Control::default().on(gpu),
                name: Some(gpu.name.clone()),
                is_software: gpu.is_software,
                largest_bytes: gpu.largest_bytes,
            }),
            #[cfg(not(feature = "gpu"))]
            Device::Gpu => Err(Error::invalid(
                "device",
                "this build of homolog cannot use a GPU",
                "install it with the feature gpu, as the README says, or use the cpu",
            )),
        }
    }

    /// Runs `work`. A GPU that fails, which it reports by a panic, gives an error instead.
    pub fn guard<T, E: Into<io::Error>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> io::Result<T> {
        let Some(name) = &self.name else { return work().map_err(Into::into) };
        catch_unwind(AssertUnwindSafe(work)).map(|result| result.map_err(Into::into)).unwrap_or_else(|cause| {
            let cause = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied()).unwrap_or_default();
            let cure = format!("use smaller inputs or batches, so that they fit its memory and no tensor exceeds {} MB, or use the cpu", self.largest_bytes / 1_000_000);
            Err(Error::invalid("device", format!("{name} failed ({})", cause.lines().take(3).collect::<Vec<_>>().join(" ")), cure).into())
        })
    }

    /// After the jobs: why they did not run on a real GPU, if one was asked for.
    pub fn caveat(&self) -> Option<String> {
        let name = self.name.as_ref()?;
        match (self.control.has_accelerated(), self.is_software) {
            (false, _) => Some("this job has no step for a GPU, and ran on the CPU".into()),
            (_, true) => Some(format!(
                "the GPU {name} is imitated on the CPU, which is slow; install a real one's driver"
            )),
            _ => None,
        }
    }
}
