//! The two GPU kernels that burn lacks. Each thread takes one channel of one row of a sparse matrix.

use std::sync::Arc;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::wgpu::CubeTensor;
use burn::backend::{Autodiff, Wgpu};
use burn::tensor::{Device, TensorData};
use cubecl::calculate_cube_count_elemwise;
use cubecl::prelude::*;
use homolog_kernels::blocks;
use homolog_kernels::memory::on_huge_pages;
use homolog_kernels::product::Csr;

use super::{Sparse, by_rows};
use crate::tensor::{Matrix, primitive};

/// A matrix's offsets, columns and values.
pub(crate) type Uploaded = [CubeTensor; 3];

#[cube(launch)]
fn multiply(
    offsets: &Tensor<i32>,
    columns: &Tensor<i32>,
    values: &Tensor<f32>,
    x: &Tensor<f32>,
    out: &mut Tensor<f32>,
) {
    let row = ABSOLUTE_POS / out.shape(1);
    let channel = ABSOLUTE_POS % out.shape(1);
    if row < out.shape(0) {
        let rows = offsets.shape(0) - 1;
        let first = row / rows * (x.shape(0) / (out.shape(0) / rows));
        let mut sum = 0.0f32;
        for at in offsets[row % rows] as usize..offsets[row % rows + 1] as usize {
            sum += values[at]
                * x[(first + columns[at] as usize) * x.stride(0) + channel * x.stride(1)];
        }
        let place = row * out.stride(0) + channel * out.stride(1);
        out[place] = sum;
    }
}

#[cube(launch)]
fn mark_winners(
    offsets: &Tensor<i32>,
    columns: &Tensor<i32>,
    x: &Tensor<f32>,
    marks: &mut Tensor<f32>,
) {
    let row = ABSOLUTE_POS / x.shape(1);
    let channel = ABSOLUTE_POS % x.shape(1);
    if row + 1 < offsets.shape(0) {
        let start = offsets[row] as usize;
        let end = offsets[row + 1] as usize;
        if start < end {
            let mut best = columns[start] as usize;
            for at in start..end {
                let other = columns[at] as usize;
                if x[other * x.stride(0) + channel * x.stride(1)]
                    > x[best * x.stride(0) + channel * x.stride(1)]
                {
                    best = other;
                }
            }
            let place = best * marks.stride(0) + channel * marks.stride(1);
            marks[place] = 1.0f32;
        }
    }
}

fn upload(matrix: &Csr, device: &Device) -> Uploaded {
    // One more entry keeps the tensors from being empty.
    fn padded<T: Copy + Sync, U: burn::tensor::Element + Default>(
        values: &[T],
        convert: impl Fn(T) -> U + Sync,
    ) -> TensorData {
        let mut copy = on_huge_pages(vec![U::default(); values.len() + 1]);
        blocks::update(&mut copy, values, |out, value| *out = convert(value));
        TensorData::new(copy, [values.len() + 1])
    }
    let whole = |data| {
        let tensor = burn::tensor::Tensor::<1, burn::tensor::Int>::from_data(data, device);
        tensor.try_into_primitive::<Wgpu>().expect("it is on the GPU")
    };
    [
        whole(TensorData::new(
            matrix.offsets.iter().map(|&offset| offset as i32).collect(),
            [matrix.offsets.len()],
        )),
        whole(padded(&matrix.columns, |column| column as i32)),
        primitive(burn::tensor::Tensor::<1>::from_data(
            padded(&matrix.values, |value| value),
            device,
        )),
    ]
}

fn grid(like: &CubeTensor, threads: usize) -> (CubeCount, CubeDim) {
    let group = CubeDim::new(&like.client, threads);
    (calculate_cube_count_elemwise(&like.client, threads, group), group)
}

impl Sparse {
    fn on_device(&self, transposed: bool, device: &Device) -> [TensorArg; 3] {
        let uploaded = self.uploaded[usize::from(transposed)].get_or_init(|| match transposed {
            true => upload(
                &by_rows(self.columns, self.entries().map(|([i, j], value)| ([j, i], value))),
                device,
            ),
            false => upload(&self.matrix, device),
        });
        uploaded.clone().map(CubeTensor::into_tensor_arg)
    }

    fn launch(&self, transposed: bool, x: Matrix) -> CubeTensor {
        let ([height, width], device) = (x.dims(), x.device().without_autodiff());
        let (rows, columns) = if transposed {
            (self.columns, self.matrix.size())
        } else {
            (self.matrix.size(), self.columns)
        };
        let out = primitive(Matrix::empty([height / columns * rows, width], &device));
        let ([offsets, places, values], (count, group)) =
            (self.on_device(transposed, &device), grid(&out, height / columns * rows * width));
        multiply::launch(
            &out.client,
            count,
            group,
            offsets,
            places,
            values,
            primitive(x).into_tensor_arg(),
            out.clone().into_tensor_arg(),
        );
        out
    }
}

/// A sparse product, as a step on burn's tape.
#[derive(Debug)]
struct Product;

impl Backward<Wgpu, 1> for Product {
    type State = Arc<Sparse>;

    fn backward(self, step: Ops<Arc<Sparse>, 1>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let gradient = Matrix::from_primitive::<Wgpu>(gradients.consume::<Wgpu>(&step.node));
        if let [Some(parent)] = step.parents {
            gradients.register::<Wgpu>(parent.id, step.state.launch(true, gradient));
        }
    }
}

pub(crate) fn sparse_product(sparse: &Arc<Sparse>, x: Matrix) -> Matrix {
    let out = sparse.launch(false, x.clone());
    let Ok(tracked) = x.try_into_primitive::<Autodiff<Wgpu>>() else {
        return Matrix::from_primitive::<Wgpu>(out);
    };
    Matrix::from_primitive::<Autodiff<Wgpu>>(
        match Product.prepare::<NoCheckpointing>([tracked.node()]).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish(sparse.clone(), out),
            OpsKind::UnTracked(step) => step.finish(out),
        },
    )
}

/// One where a value of `x` is the first largest among the rows that a row of `groups` lists, and otherwise zero.
pub(crate) fn winners(groups: &Sparse, x: &Matrix) -> Matrix {
    let device = x.device().without_autodiff();
    let marks = primitive(Matrix::zeros(x.dims(), &device));
    let ([offsets, places, _], (count, group)) =
        (groups.on_device(false, &device), grid(&marks, groups.matrix.size() * x.dims()[1]));
    mark_winners::launch(
        &marks.client,
        count,
        group,
        offsets,
        places,
        primitive(x.clone()).into_tensor_arg(),
        marks.clone().into_tensor_arg(),
    );
    Matrix::from_primitive::<Wgpu>(marks)
}
