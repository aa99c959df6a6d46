//! A model's named tensors.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use burn::tensor::activation::{gelu, relu};
use homolog_core::{Control, Error, Result};
use homolog_kernels::activation::{Activation, NORM_EPSILON};
use homolog_kernels::layers::{Layer, perceptron};

use crate::ops::{Chebyshev, Linear, Operation};
use crate::tensor::{Matrix, Values, is_on_cpu, is_plain};

/// The tensors that an architecture has.
pub type Shapes = BTreeMap<String, Vec<usize>>;
/// Shapes and row-major values, by name.
pub type Arrays = BTreeMap<String, (Vec<usize>, Vec<f32>)>;

/// Each tensor is held as a matrix: a vector as one row, and further axes flattened into the columns.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub(crate) shapes: Shapes,
    pub(crate) matrices: BTreeMap<String, Matrix>,
    /// Their copy on the GPU, made when it is first needed.
    twin: Arc<OnceLock<Parameters>>,
    packed: Arc<Packed>,
}

/// Perceptrons as the fused kernel takes them. One is kept from its second use on, so that a single run needs no
/// more memory.
#[derive(Default)]
struct Packed(Mutex<BTreeMap<String, Option<Arc<[Layer]>>>>);

impl Packed {
    fn get(&self, name: &str, pack: impl FnOnce() -> Arc<[Layer]>) -> Arc<[Layer]> {
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known().get(name).cloned();
        let is_used = earlier.is_some();
        earlier.flatten().unwrap_or_else(|| {
            let layers = pack();
            known().insert(name.into(), is_used.then(|| layers.clone()));
            layers
        })
    }
}

impl std::fmt::Debug for Packed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Packed")
    }
}

const NORM: [&str; 4] = ["weight", "bias", "running_mean", "running_var"];

impl Parameters {
    pub(crate) fn new(shapes: Shapes, matrices: BTreeMap<String, Matrix>) -> Self {
        Self { shapes, matrices, twin: Arc::default(), packed: Arc::default() }
    }

    fn mapped(&self, change: impl Fn(Matrix) -> Matrix) -> Self {
        Self::new(
            self.shapes.clone(),
            self.matrices
                .iter()
                .map(|(name, matrix)| (name.clone(), change(matrix.clone())))
                .collect(),
        )
    }

    /// Where `control` wants the work done. A model itself always rests on the CPU.
    pub fn placed(&self, control: &Control) -> Result<&Self> {
        if control.accelerator().is_none() || !self.matrices.values().all(is_on_cpu) {
            return Ok(self);
        }
        #[cfg(feature = "gpu")]
        let like = Matrix::zeros([1, 1], &crate::gpu::open()?.device);
        #[cfg(not(feature = "gpu"))]
        let like = Values::zeros([1, 1]).into_matrix();
        Ok(self.twin.get_or_init(|| self.mapped(|matrix| Values::of(matrix).beside(&like))))
    }

    pub(crate) fn on_cpu(&self) -> Self {
        self.mapped(|matrix| Values::of(matrix).into_matrix())
    }

    /// Refuses a model that would not fit in memory.
    pub(crate) fn reserve(shapes: &Shapes) -> Result<()> {
        let size: f64 = shapes
            .values()
            .map(|shape| shape.iter().map(|&count| count as f64).product::<f64>())
            .sum();
        homolog_core::memory::reserve(4.0 * size, || format!("a model of {size} parameters"))
    }

    /// Takes exactly the tensors of `shapes`, and names any that is missing, extra, misshapen or not finite.
    pub fn strictly(shapes: Shapes, mut arrays: Arrays) -> Result<Self> {
        let refuse = |name: &str, problem: String| {
            Error::invalid(
                format!("tensor {name:?}"),
                problem,
                "use weights made for this architecture",
            )
        };
        let mut matrices = BTreeMap::new();
        for (name, wanted) in &shapes {
            let (shape, values) =
                arrays.remove(name).ok_or_else(|| refuse(name, "it is missing".into()))?;
            if shape != *wanted || values.len() != shape.iter().product::<usize>() {
                return Err(refuse(
                    name,
                    format!("it has the shape {shape:?} instead of {wanted:?}"),
                ));
            } else if !values.iter().all(|value| value.is_finite()) {
                return Err(refuse(name, "it holds NaN or infinity".into()));
            }
            let rows = if shape.len() > 1 { shape[0].max(1) } else { 1 };
            let columns = values.len() / rows;
            matrices.insert(name.clone(), Values::new(values, [rows, columns]).into_matrix());
        }
        arrays.keys().next().map_or(Ok(Self::new(shapes, matrices)), |name| {
            Err(refuse(name, "the model has no such tensor".into()))
        })
    }

    /// # Panics
    /// If the architecture has no such tensor.
    pub fn get(&self, name: &str) -> Matrix {
        self.matrices[name].clone()
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.shapes.get(name).map(Vec::as_slice)
    }

    /// The tensors `name.weight` and `name.bias`.
    pub(crate) fn layer(&self, name: &str) -> [Matrix; 2] {
        ["weight", "bias"].map(|role| self.get(&format!("{name}.{role}")))
    }

    /// Takes them out, so that a model that is converted is never held twice.
    pub(crate) fn take_layer(&mut self, name: &str) -> [Matrix; 2] {
        ["weight", "bias"].map(|role| {
            self.matrices.remove(&format!("{name}.{role}")).expect("the architecture has it")
        })
    }

    /// Adds a layer whose shapes are already listed.
    pub(crate) fn put_layer(&mut self, name: &str, layer: [Matrix; 2]) {
        for (role, matrix) in ["weight", "bias"].into_iter().zip(layer) {
            self.matrices.insert(format!("{name}.{role}"), Values::of(matrix).into_matrix());
        }
    }

    /// Applies the dense layer whose tensors are `name.weight` and `name.bias`.
    pub fn linear(&self, name: &str, x: Matrix) -> Matrix {
        Linear.apply([x, self.get(&format!("{name}.weight")), self.get(&format!("{name}.bias"))])
    }

    /// Applies the Chebyshev layer whose tensors are `name.theta` and `name.bias`.
    pub fn chebyshev(&self, name: &str, filter: &Chebyshev, x: Matrix) -> Matrix {
        filter.clone().apply([
            x,
            self.get(&format!("{name}.theta")),
            self.get(&format!("{name}.bias")),
        ])
    }

    /// The tensors of that layer.
    pub(crate) fn chebyshev_shapes(
        name: &str,
        order: usize,
        [inputs, outputs]: [usize; 2],
    ) -> Result<[(String, Vec<usize>); 2]> {
        homolog_core::error::require(
            (1..=1000).contains(&order),
            "order",
            order,
            "a number from 1 to 1000",
        )?;
        Ok([
            (format!("{name}.theta"), vec![order, inputs, outputs]),
            (format!("{name}.bias"), vec![outputs]),
        ])
    }

    /// Applies the dense layers `name.0`, `name.1` and so on to the `inputs` laid side by side. Between each two is a
    /// ReLU, or a layer normalisation and a GELU where there is a `name.0.norm`.
    /// Where no gradient is wanted, the CPU runs them as one fused step.
    pub fn perceptron<const N: usize>(&self, name: &str, inputs: [Matrix; N]) -> Matrix {
        let names: Vec<String> = (0..)
            .map(|k| format!("{name}.{k}"))
            .take_while(|name| self.shapes.contains_key(&format!("{name}.bias")))
            .collect();
        let norm = |name: &str| {
            self.shape(&format!("{name}.norm.bias")).map(|_| self.layer(&format!("{name}.norm")))
        };
        if !inputs.iter().chain(&self.layer(&names[0])).all(is_plain) {
            let x = if N == 1 { inputs[0].clone() } else { Matrix::cat(inputs.into(), 1) };
            return names.array_windows().fold(self.linear(&names[0], x), |x, [before, name]| {
                let Some([gain, shift]) = norm(before) else { return self.linear(name, relu(x)) };
                let centred = x.clone() - x.mean_dim(1);
                let spread = (centred.clone().square().mean_dim(1) + NORM_EPSILON).sqrt();
                self.linear(name, gelu(centred / spread * gain + shift))
            });
        }
        let layers = self.packed.get(name, || {
            homolog_kernels::blocks::map(names.iter().enumerate().collect(), |(k, name)| {
                let activation = match norm(name) {
                    _ if k + 1 == names.len() => Activation::Identity,
                    Some(affine) => Activation::NormGelu(
                        affine.map(|row| Values::of(row).slice().to_vec()).into(),
                    ),
                    None => Activation::Relu,
                };
                let [weight, bias] = self.layer(name).map(Values::of);
                Layer::new(weight.slice(), bias.slice(), activation)
            })
            .into()
        });
        let (rows, inputs) = (inputs[0].dims()[0], inputs.map(Values::of));
        let out = perceptron(&inputs.each_ref().map(Values::rows), &layers);
        let columns = out.len() / rows;
        Values::new(out, [rows, columns]).into_matrix()
    }

    /// The tensors of the batch normalisation `name`.
    pub fn norm_shapes(name: &str, channels: usize) -> [(String, Vec<usize>); 4] {
        NORM.map(|role| (format!("{name}.{role}"), vec![channels]))
    }

    /// A layer's weight and bias, with the batch normalisation `name` that follows it folded in.
    pub fn normalised(&self, name: &str, [weight, bias]: [Matrix; 2]) -> [Matrix; 2] {
        let [gain, shift, mean, variance] = NORM.map(|role| self.get(&format!("{name}.{role}")));
        let gain = gain / (variance + 1e-5).sqrt();
        [weight * gain.clone().transpose(), shift + (bias - mean) * gain]
    }

    /// Each tensor's name, shape and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &[usize], Values)> {
        self.shapes
            .iter()
            .map(|(name, shape)| (name.as_str(), &shape[..], Values::of(self.get(name))))
    }

    /// The number of values.
    pub fn size(&self) -> usize {
        self.shapes.values().map(|shape| shape.iter().product::<usize>()).sum()
    }

    /// Changes one tensor in place.
    pub(crate) fn update(&mut self, name: &str, change: impl FnOnce(&mut [f32])) {
        (self.twin, self.packed) = Default::default();
        if let Some((name, matrix)) = self.matrices.remove_entry(name) {
            let mut values = Values::of(matrix);
            change(values.slice_mut());
            self.matrices.insert(name, values.into_matrix());
        }
    }

    /// The same tensors, recording their gradients.
    pub fn tracked(&self) -> Self {
        self.mapped(|matrix| matrix.autodiff().require_grad())
    }
}
