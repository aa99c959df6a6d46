//! The model file: safetensors, with a [`Header`] as JSON under the metadata key `homolog`.
//!
//! A checkpoint is a model file with the state of its training run added.

use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

use pytorch_reader::{DType, PytorchReader};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tensor::Values;
use crate::{Arrays, Error, Parameters, Result, Shapes};

pub const FORMAT_VERSION: u64 = 1;
const KEY: &str = "homolog";
/// Starts the names of a checkpoint's extra tensors.
pub(crate) const OPTIMIZER: &str = "optimizer.";

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Header {
    pub format_version: u64,
    /// Which kind of model this is.
    pub model: String,
    pub architecture: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub training: Option<Value>,
}

/// The options that fix a model's tensors and its forward pass.
pub trait Architecture: Serialize + DeserializeOwned {
    const NAME: &str;

    /// Checks the options, and lists the tensors.
    fn shapes(&self) -> homolog_core::Result<Shapes>;

    fn header(&self) -> Header {
        let architecture = serde_json::to_value(self).unwrap_or_default();
        Header {
            format_version: FORMAT_VERSION,
            model: Self::NAME.into(),
            architecture,
            training: None,
        }
    }
}

/// Tensors, and their file's metadata.
pub type Tensors = (Arrays, HashMap<String, String>);

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

fn wrong_type(path: &Path, name: &str, kind: impl std::fmt::Debug) -> Error {
    Error::content(
        path,
        None,
        format!("tensor {name:?} has the type {kind:?}"),
        "save it as float32",
    )
}

/// The `f32` tensors whose names are `wanted`, of any safetensors file or one that PyTorch saved.
pub fn read_tensors(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Tensors> {
    let length = std::fs::metadata(path).map_err(Error::io(path))?.len();
    homolog_core::memory::reserve(2.0 * length as f64, || "reading it".into())
        .map_err(Error::rule(path))?;
    // A safetensors file has its header's length and then JSON. A pickle or a zip archive does not.
    let mut start = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(9).read_to_end(&mut start))
        .map_err(Error::io(path))?;
    if start.get(8) != Some(&b'{') && (start.starts_with(b"PK") || start.starts_with(&[0x80])) {
        return Ok((read_pytorch(path, wanted)?, HashMap::new()));
    }
    parse_tensors(path, &std::fs::read(path).map_err(Error::io(path))?, wanted)
}

/// Whether some weights have a tensor of one of these names, which tells whose they are.
pub fn has_tensor(source: &Path, names: &[&str]) -> Result<bool> {
    Ok(!read_tensors(&crate::hub::resolve(source)?, |name| names.contains(&name))?.0.is_empty())
}

/// Runs none of the code that a pickle may hold.
fn read_pytorch(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Arrays> {
    let damaged = |error: &dyn std::fmt::Display| {
        Error::content(
            path,
            None,
            format!("it is truncated, damaged or not a PyTorch state_dict ({error})"),
            "copy or download it again",
        )
    };
    let tensors = PytorchReader::new(path).map_err(|error| damaged(&error))?.into_tensors();
    let read = |(name, tensor): (String, pytorch_reader::Tensor)| match tensor.dtype() {
        DType::F32 => Ok((
            name,
            (tensor.shape().to_vec(), floats(&tensor.read().map_err(|error| damaged(&error))?)),
        )),
        kind => Err(wrong_type(path, &name, kind)),
    };
    tensors.into_iter().filter(|entry| wanted(&entry.0)).map(read).collect()
}

/// The `config.json` that `transformers` writes beside its weights, or else the defaults.
pub fn config<T: DeserializeOwned + Default>(weights: &Path) -> Result<T> {
    let path = &weights.with_file_name("config.json");
    if !path.exists() {
        return Ok(T::default());
    }
    serde_json::from_slice(&std::fs::read(path).map_err(Error::io(path))?).map_err(|error| {
        Error::content(path, None, error, "use the file that was saved with the weights")
    })
}

pub(crate) fn parse_tensors(
    path: &Path,
    bytes: &[u8],
    wanted: impl Fn(&str) -> bool,
) -> Result<Tensors> {
    let damaged = |error| {
        Error::content(
            path,
            None,
            format!("it is truncated, damaged or not a safetensors file ({error})"),
            "copy or download it again",
        )
    };
    let metadata = SafeTensors::read_metadata(bytes)
        .map_err(damaged)?
        .1
        .metadata()
        .clone()
        .unwrap_or_default();
    let mut arrays = Arrays::new();
    for (name, tensor) in
        SafeTensors::deserialize(bytes).map_err(damaged)?.iter().filter(|entry| wanted(entry.0))
    {
        if tensor.dtype() != Dtype::F32 {
            return Err(wrong_type(path, name, tensor.dtype()));
        }
        arrays.insert(name.into(), (tensor.shape().to_vec(), floats(tensor.data())));
    }
    Ok((arrays, metadata))
}

pub(crate) fn is_ours(tensors: &Tensors) -> bool {
    tensors.1.contains_key(KEY)
}

pub(crate) fn read(path: &Path) -> Result<(Header, Arrays)> {
    with_header(path, read_tensors(path, |_| true)?)
}

fn with_header(path: &Path, (arrays, metadata): Tensors) -> Result<(Header, Arrays)> {
    let foreign = || {
        Error::content(path, None, "it is not a homolog model", "give a file that homolog saved")
    };
    let header: Value =
        metadata.get(KEY).and_then(|text| serde_json::from_str(text).ok()).ok_or_else(foreign)?;
    match header["format_version"].as_u64() {
        Some(version) if version > FORMAT_VERSION => Err(Error::content(
            path,
            None,
            format!("its format version {version} is newer than {FORMAT_VERSION}"),
            "upgrade homolog",
        )),
        _ => Ok((serde_json::from_value(header).map_err(|_| foreign())?, arrays)),
    }
}

/// Which kind of model a file holds.
pub fn kind(source: &Path) -> Result<String> {
    let path = &crate::hub::resolve(source)?;
    Ok(with_header(path, read_tensors(path, |_| false)?)?.0.model)
}

/// Loads a model, or the model in a checkpoint, from a path or a hub name.
pub fn load<A: Architecture>(source: &Path) -> Result<(A, Parameters)> {
    let path = &crate::hub::resolve(source)?;
    model(path, read_tensors(path, |_| true)?)
}

pub(crate) fn model<A: Architecture>(path: &Path, tensors: Tensors) -> Result<(A, Parameters)> {
    let (header, mut arrays) = with_header(path, tensors)?;
    if header.model != A::NAME {
        return Err(Error::content(
            path,
            None,
            format!("it holds a {} model", header.model),
            format!("give a {} model", A::NAME),
        ));
    }
    let unknown = |error| {
        Error::content(
            path,
            None,
            format!("its architecture cannot be read ({error})"),
            "upgrade homolog",
        )
    };
    let architecture: A = serde_json::from_value(header.architecture).map_err(unknown)?;
    arrays.retain(|name, _| header.training.is_none() || !name.starts_with(OPTIMIZER));
    let parameters = architecture
        .shapes()
        .and_then(|shapes| Parameters::strictly(shapes, arrays))
        .map_err(Error::rule(path))?;
    Ok((architecture, parameters))
}

/// Hands `finish` the tensors and the metadata as safetensors takes them.
fn serialise<'a, T>(
    header: &Header,
    tensors: impl Iterator<Item = (&'a str, &'a [usize], Values)>,
    finish: impl FnOnce(Vec<(&str, TensorView)>, Option<HashMap<String, String>>) -> T,
) -> T {
    const { assert!(cfg!(target_endian = "little"), "safetensors are little-endian") };
    let tensors: Vec<_> = tensors.collect();
    let views = tensors.iter().map(|(name, shape, values)| {
        let view =
            TensorView::new(Dtype::F32, shape.to_vec(), bytemuck::cast_slice(values.slice()));
        (*name, view.expect("a tensor has its shape"))
    });
    finish(
        views.collect(),
        Some(HashMap::from([(
            KEY.into(),
            serde_json::to_string(header).expect("it has only text keys"),
        )])),
    )
}

/// Writes the file whole or not at all.
pub fn save<'a>(
    path: &Path,
    header: &Header,
    tensors: impl Iterator<Item = (&'a str, &'a [usize], Values)>,
) -> Result<()> {
    homolog_io::replace_atomically(path, |draft| {
        serialise(header, tensors, |views, metadata| {
            safetensors::serialize_to_file(views, metadata, draft)
        })
        .map_err(std::io::Error::other)
    })
}

pub(crate) fn to_bytes<'a>(
    header: &Header,
    tensors: impl Iterator<Item = (&'a str, &'a [usize], Values)>,
) -> Vec<u8> {
    serialise(header, tensors, |views, metadata| safetensors::serialize(views, metadata))
        .expect("a model's header is small")
}
