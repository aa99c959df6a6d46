//! Matrices of `f32`, between burn and plain slices.

use burn::backend::Flex;
use burn::backend::flex::FlexTensor;
use burn::tensor::{Device, Int, Tensor, TensorData};
use faer::{MatMut, MatRef};
use homolog_kernels::packed::Rows;

pub type Matrix = Tensor<2>;

/// A row-major matrix on the CPU, without a gradient. Clones share their values until one is changed.
#[derive(Clone, Debug)]
pub struct Values(pub(crate) FlexTensor);

impl Values {
    pub fn new(values: Vec<f32>, shape: [usize; 2]) -> Self {
        Self(FlexTensor::from_data(TensorData::new(values, shape)))
    }

    pub fn zeros(shape: [usize; 2]) -> Self {
        Self::new(vec![0.0; shape[0] * shape[1]], shape)
    }

    pub(crate) fn contiguous(tensor: FlexTensor) -> Self {
        Self(if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() })
    }

    /// Copies only if the tensor is elsewhere or has gaps.
    pub fn of(matrix: Matrix) -> Self {
        let matrix = matrix.without_autodiff();
        matrix
            .clone()
            .try_into_primitive::<Flex>()
            .map_or_else(|_| Self(FlexTensor::from_data(matrix.into_data())), Self::contiguous)
    }

    pub fn shape(&self) -> [usize; 2] {
        self.0.layout().shape().dims()
    }

    fn range(&self) -> std::ops::Range<usize> {
        let (start, [rows, columns]) = (self.0.layout().start_offset(), self.shape());
        start..start + rows * columns
    }

    pub fn slice(&self) -> &[f32] {
        &self.0.storage()[self.range()]
    }

    pub fn slice_mut(&mut self) -> &mut [f32] {
        let range = self.range();
        &mut self.0.storage_mut()[range]
    }

    pub fn view(&self) -> MatRef<'_, f32> {
        MatRef::from_row_major_slice(self.slice(), self.shape()[0], self.shape()[1])
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(self.slice(), self.shape()[1])
    }

    pub fn view_mut(&mut self) -> MatMut<'_, f32> {
        let [rows, columns] = self.shape();
        MatMut::from_row_major_slice_mut(self.slice_mut(), rows, columns)
    }

    /// On the device of `like`.
    pub(crate) fn beside(self, like: &Matrix) -> Matrix {
        if is_on_cpu(like) {
            self.into_matrix()
        } else {
            constant(self.slice().to_vec(), self.shape(), like)
        }
    }

    pub fn into_matrix(self) -> Matrix {
        Matrix::from_primitive::<Flex>(self.0)
    }
}

pub(crate) fn is_on_cpu<const D: usize>(matrix: &Tensor<D>) -> bool {
    matrix.clone().without_autodiff().try_into_primitive::<Flex>().is_ok()
}

/// Whether it lies on the CPU and records no gradient.
pub(crate) fn is_plain(matrix: &Matrix) -> bool {
    !matrix.is_autodiff() && is_on_cpu(matrix)
}

/// A constant that can be combined with `like`.
pub fn constant(values: Vec<f32>, shape: [usize; 2], like: &Matrix) -> Matrix {
    Matrix::from_data(TensorData::new(values, shape), &like.device())
}

pub fn indices(values: impl Iterator<Item = usize>, device: &Device) -> Tensor<1, Int> {
    let values: Vec<i32> = values.map(|index| index as i32).collect();
    let shape = [values.len()];
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// Each column's mean and standard deviation.
pub(crate) fn moments<'a>(
    rows: impl Iterator<Item = &'a [f32]> + Clone,
    width: usize,
) -> [Vec<f64>; 2] {
    let count = rows.clone().count().max(1) as f64;
    let (mut means, mut spreads) = (vec![0.0; width], vec![0.0; width]);
    rows.clone().for_each(|row| {
        means.iter_mut().zip(row).for_each(|(mean, &value)| *mean += f64::from(value) / count)
    });
    rows.for_each(|row| {
        (0..width).for_each(|k| spreads[k] += (f64::from(row[k]) - means[k]).powi(2) / count)
    });
    [means, spreads.into_iter().map(f64::sqrt).collect()]
}

/// ln(1 + eˣ), without overflow.
pub(crate) fn softplus(x: Matrix) -> Matrix {
    burn::tensor::activation::log_sigmoid(-x).neg()
}

/// A tensor on the GPU, as a kernel takes it.
#[cfg(feature = "gpu")]
pub(crate) fn primitive<const D: usize>(tensor: Tensor<D>) -> burn::backend::wgpu::CubeTensor {
    tensor.without_autodiff().try_into_primitive::<burn::backend::Wgpu>().expect("it is on the GPU")
}
