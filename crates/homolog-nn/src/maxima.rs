//! The last step of SuperGlue and LightGlue.

use homolog_core::{Error, Result};
use homolog_kernels::{blocks, scan};

/// Refuses values whose products would be NaN or infinite.
pub(crate) fn check_finite(values: &[f32]) -> Result<()> {
    if scan::dot(values, values) < f32::MAX.into() {
        return Ok(());
    }
    Err(Error::invalid(
        "model",
        "its scores turned NaN or infinite",
        "give features like those it was trained on",
    ))
}

/// The entries of the plan exp(scale·score + f + g) that exceed `threshold`, and are the largest of both their
/// row and their column.
pub(crate) fn mutual_maxima(
    scores: &[f32],
    scale: f64,
    [f, g]: [&[f64]; 2],
    threshold: f32,
) -> Vec<([usize; 2], f32)> {
    let m = g.len();
    let height = blocks::rows_per_block(f.len(), m);
    let parts =
        blocks::map(scores.chunks(height * m).zip(f.chunks(height)).collect(), |(rows, f)| {
            let (mut plan, mut tops) = (vec![0.0; m], vec![f32::NEG_INFINITY; m]);
            let best = |(row, f): (&[f32], &f64)| {
                for ((plan, top), (&score, g)) in
                    plan.iter_mut().zip(&mut tops).zip(row.iter().zip(g))
                {
                    *plan = (scale * f64::from(score) + f + g) as f32;
                    *top = if *plan > *top { *plan } else { *top };
                }
                let top = scan::max(&plan);
                (plan.iter().position(|&value| value == top).unwrap_or_default(), top)
            };
            (rows.chunks(m).zip(f).map(best).collect::<Vec<_>>(), tops)
        });
    let mut tops: Vec<f32> = (0..m)
        .map(|j| parts.iter().fold(f32::NEG_INFINITY, |top, part| top.max(part.1[j])))
        .collect();
    let mutual = |(i, &(j, top)): (usize, &(usize, f32))| {
        // Among equal rows, only the first gets the column.
        (top == tops[j] && top.exp() > threshold)
            .then(|| tops[j] = f32::NAN)
            .map(|()| ([i, j], top.exp()))
    };
    parts.iter().flat_map(|part| &part.0).enumerate().filter_map(mutual).collect()
}
