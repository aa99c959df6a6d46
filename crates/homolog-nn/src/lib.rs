//! Learned models, and the training stack that they share.
//!
//! A model is its options and its [`Parameters`]. Its forward pass is written with burn's tensors,
//! which give the gradients; each hot step is an [`ops::Operation`] with a fused arm for the CPU.
//! [`train`] is the one training loop, and [`file`] the one file format.

pub mod chebnet;
pub mod cie;
mod dense;
pub mod file;
pub mod gmn;
#[cfg(feature = "gpu")]
pub mod gpu;
pub mod hub;
pub mod lightglue;
mod maxima;
pub mod ops;
mod parameters;
mod potentials;
mod sparse;
pub mod superglue;
pub mod tensor;
pub mod train;

pub use homolog_io::{Error, Result};
pub use parameters::{Arrays, Parameters, Shapes};
