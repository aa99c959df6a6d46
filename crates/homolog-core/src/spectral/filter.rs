//! Chebyshev filters (Defferrard, Bresson and Vandergheynst 2016).

use std::f64::consts::PI;

use homolog_kernels::chebyshev::{Filter, Stop, add_polynomial};
use ndarray::{Array3, ArrayView3, CowArray, Ix3};

use super::Operator;
use crate::error::{require, require_finite_array};
use crate::{Control, Error, Result, memory};

/// A fit that needs more terms than this is given up.
const MOST_TERMS: usize = 4096;

/// Checks signals, and gives them in row-major order.
pub(super) fn checked<'a>(
    name: &str,
    x: &'a ArrayView3<f32>,
    nodes: usize,
) -> Result<CowArray<'a, f32, Ix3>> {
    if x.dim().1 != nodes {
        let problem = format!("it has {} rows, but the graph has {nodes} nodes", x.dim().1);
        return Err(Error::invalid(name, problem, "give one row for each node"));
    }
    let x = x.as_standard_layout();
    require_finite_array(name, &x.shape()[usize::from(x.dim().0 == 1)..], flat(&x))?;
    Ok(x)
}

fn flat<'a>(array: &'a CowArray<f32, Ix3>) -> &'a [f32] {
    array.as_slice().unwrap_or_default()
}

/// Runs `work` so that it can be cancelled, and refuses results that overflowed.
fn guarded<const N: usize>(
    operator: &Operator,
    values: usize,
    control: &Control,
    work: impl FnOnce(Stop) -> [Vec<f32>; N],
) -> Result<[Vec<f32>; N]> {
    memory::reserve(12.0 * values as f64, || format!("filtering {values} values"))?;
    let results = work(&|| control.check().is_err());
    control.check()?;
    if results.iter().any(|values| require_finite_array("", &[values.len()], values).is_err()) {
        let cure = format!(
            "scale the signal down, or check that no eigenvalue exceeds lambda_max = {}",
            operator.lambda_max
        );
        return Err(Error::invalid("filter", "its result is beyond float32", cure));
    }
    Ok(results)
}

fn check_theta<'a>(theta: &'a ArrayView3<f32>, inputs: usize) -> Result<CowArray<'a, f32, Ix3>> {
    if theta.is_empty() || theta.dim().1 != inputs {
        let problem = format!("it has the shape {:?}, and x has {inputs} channels", theta.shape());
        return Err(Error::invalid("theta", problem, format!("give K × {inputs} × outputs")));
    }
    let theta = theta.as_standard_layout();
    require_finite_array("theta", theta.shape(), flat(&theta))?;
    Ok(theta)
}

fn shaped(shape: (usize, usize, usize), values: Vec<f32>) -> Array3<f32> {
    Array3::from_shape_vec(shape, values).expect("a result has its shape")
}

/// Σₖ Tₖ(L)·x·Θₖ, for `x` of signals × nodes × inputs and `theta` of terms × inputs × outputs.
pub fn chebyshev_filter(
    operator: &Operator,
    x: ArrayView3<f32>,
    theta: ArrayView3<f32>,
    control: &Control,
) -> Result<Array3<f32>> {
    let ((signals, n, inputs), outputs) = (x.dim(), theta.dim().2);
    let (x, theta) = (checked("x", &x, operator.matrix.size())?, check_theta(&theta, inputs)?);
    let [y] = guarded(operator, signals * n * outputs, control, |stop| {
        if !x.is_empty()
            && let Some(accelerator) = control.accelerator()
        {
            return [accelerator.filter(
                &operator.matrix,
                flat(&x),
                flat(&theta),
                [inputs, outputs],
            )];
        }
        let (mut y, channels) = (vec![0.0; signals * n * outputs], [inputs, outputs]);
        Filter { operator: &operator.matrix, theta: flat(&theta), channels, stop }
            .forward(flat(&x), &mut y);
        [y]
    })?;
    Ok(shaped((signals, n, outputs), y))
}

/// The gradients of `x` and `theta`, from the `gradient` of [`chebyshev_filter`]'s result.
pub fn chebyshev_gradients(
    operator: &Operator,
    [x, theta, gradient]: [ArrayView3<f32>; 3],
    control: &Control,
) -> Result<[Array3<f32>; 2]> {
    let ((signals, n, inputs), outputs) = (x.dim(), theta.dim().2);
    let (x, theta) = (checked("x", &x, operator.matrix.size())?, check_theta(&theta, inputs)?);
    if gradient.dim() != (signals, n, outputs) {
        let cure = format!("give {n} × {outputs} values for each signal, as the result has");
        return Err(Error::invalid("gradient", "its shape is wrong", cure));
    }
    let gradient = checked("gradient", &gradient, n)?;
    let [of_theta, of_x] = guarded(operator, x.len().max(gradient.len()), control, |stop| {
        Filter {
            operator: &operator.matrix,
            theta: flat(&theta),
            channels: [inputs, outputs],
            stop,
        }
        .backward(flat(&x), flat(&gradient), true)
        .into()
    })?;
    Ok([shaped(x.dim(), of_x), shaped(theta.dim(), of_theta)])
}

/// Σₖ `coefficients[k]`·Tₖ(L)·x, which filters each channel alike.
pub fn polynomial_filter(
    operator: &Operator,
    x: ArrayView3<f32>,
    coefficients: &[f32],
    control: &Control,
) -> Result<Array3<f32>> {
    require(!coefficients.is_empty(), "theta", "[]", "at least one coefficient")?;
    require_finite_array("theta", &[coefficients.len()], coefficients)?;
    let (x, size) = (checked("x", &x, operator.matrix.size())?, (x.dim().1 * x.dim().2).max(1));
    let [y] = guarded(operator, x.len(), control, |stop| {
        let mut y = vec![0.0; x.len()];
        homolog_kernels::blocks::map(
            flat(&x).chunks(size).zip(y.chunks_mut(size)).collect(),
            |(x, y)| add_polynomial(&operator.matrix, coefficients, x, y, stop),
        );
        [y]
    })?;
    Ok(shaped(x.dim(), y))
}

/// The polynomial's value at an eigenvalue, which is given as a share of λmax.
pub fn response(coefficients: impl Iterator<Item = f32>, share: f64) -> f64 {
    let angle = (2.0 * share - 1.0).acos();
    coefficients.zip(0u32..).map(|(c, k)| f64::from(c) * (f64::from(k) * angle).cos()).sum()
}

/// The coefficients of the polynomial that follows `gains` from 0 to `lambda_max`. Without a number of
/// `terms`, there are as many as single precision can use. `gains` maps eigenvalues to their gains.
pub fn fit_response<E: From<Error>>(
    mut gains: impl FnMut(Vec<f64>) -> Result<Vec<f64>, E>,
    lambda_max: f64,
    terms: Option<usize>,
) -> Result<Vec<f32>, E> {
    let wanted = terms.unwrap_or(MOST_TERMS);
    require((1..=MOST_TERMS).contains(&wanted), "order", wanted, "a number from 1 to 4096")?;
    require(
        lambda_max > 0.0 && lambda_max.is_finite(),
        "lambda_max",
        lambda_max,
        "a positive number",
    )?;
    // The extrema of a polynomial include both ends, so no peak at zero is missed.
    let count = terms.map_or(2 * MOST_TERMS, |terms| (2 * terms).max(1024));
    let cosines: Vec<f64> = (0..2 * count).map(|j| (PI * j as f64 / count as f64).cos()).collect();
    let eigenvalues: Vec<f64> =
        cosines[..=count].iter().map(|x| (x + 1.0) * lambda_max / 2.0).collect();
    let mut values = gains(eigenvalues.clone())?;
    require(
        values.len() == count + 1,
        "response",
        "its result's length",
        "a gain for each eigenvalue",
    )?;
    if let Some(at) = values.iter().position(|value| !(*value as f32).is_finite()) {
        let problem = format!("it is {} at the eigenvalue {}", values[at], eigenvalues[at]);
        return Err(Error::invalid("response", problem, "keep it finite").into());
    }
    let (mut rest, tolerance) =
        (values.clone(), 1e-6 * crate::statistics::unit(values.iter().copied()));
    [0, count].into_iter().for_each(|end| values[end] /= 2.0);
    let mut coefficients = Vec::new();
    for k in 0..wanted {
        let wave = || (0..).map(|j| cosines[j * k % (2 * count)]);
        let sum: f64 = values.iter().zip(wave()).map(|(value, wave)| value * wave).sum();
        let coefficient = sum * if k == 0 { 1.0 } else { 2.0 } / count as f64;
        rest.iter_mut().zip(wave()).for_each(|(rest, wave)| *rest -= coefficient * wave);
        coefficients.push(coefficient as f32);
        if terms
            .map_or_else(|| rest.iter().all(|rest| rest.abs() <= tolerance), |terms| k + 1 == terms)
        {
            return Ok(coefficients);
        }
    }
    let problem = format!("it is too sharp for {MOST_TERMS} terms");
    Err(Error::invalid("response", problem, "smooth it, or give an order and accept a ripple")
        .into())
}
