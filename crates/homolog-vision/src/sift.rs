//! SIFT (Lowe 2004), with the square-root descriptors of Arandjelović and Zisserman (2012).

use std::f32::consts::TAU;

use homolog_core::{Control, Features, Result};
use homolog_kernels::blocks;
use homolog_kernels::plane::Plane;
use homolog_kernels::sift::{DIRECTIONS, LENGTH, Windows, extrema};
use ndarray::Array2;

pub(crate) const NAME: &str = "sift";
/// Scales in each octave, and the blur of its first.
const SCALES: usize = 3;
const SIGMA: f32 = 1.6;
/// The least difference of Gaussians, for grey from 0 to 1.
const CONTRAST: f32 = 0.0067 / SCALES as f32;
/// The largest ratio of the two curvatures. Beyond it a point slides along an edge.
const EDGE_RATIO: f32 = 10.0;
const BORDER: usize = 5;
/// A direction counts if it has this share of the strongest one's votes.
const PEAK_SHARE: f32 = 0.8;

#[derive(Clone, Copy)]
struct Blob {
    octave: usize,
    /// Column, row and layer of the sample nearest to the extremum.
    sample: [usize; 3],
    /// The position and the scale, in the octave's pixels.
    centre: [f32; 2],
    scale: f32,
    response: f32,
}

fn sigma_of(layer: f32) -> f32 {
    SIGMA * (layer / SCALES as f32).exp2()
}

/// The keypoints of the strongest response, in the pixels of `grey`.
pub(crate) fn extract(grey: &Plane, most: usize, control: &Control) -> Result<Features> {
    let (octaves, mut blobs) = detect(grey, control)?;
    blobs.sort_unstable_by(|a, b| {
        b.response.total_cmp(&a.response).then((a.octave, a.sample).cmp(&(b.octave, b.sample)))
    });
    blobs.dedup_by_key(|blob| (blob.octave, blob.sample));
    blobs.truncate(most);
    let windows = Windows::default();
    let plane = |blob: &Blob| &octaves[blob.octave][blob.sample[2] - 1];
    let place = |blob: &Blob| (blob.octave, blob.sample[2], blob.sample[1]);
    let angles = in_order_of(&blobs, place, |blob| {
        peaks(windows.directions(plane(blob), blob.centre, blob.scale))
    });
    let oriented = blobs
        .iter()
        .zip(angles)
        .flat_map(|(blob, angles)| angles.into_iter().map(move |angle| (blob, angle)));
    let keypoints: Vec<(&Blob, f32)> = oriented.take(most).collect();
    control.check()?;
    let descriptors = in_order_of(
        &keypoints,
        |point| place(point.0),
        |&(blob, angle)| rooted(windows.describe(plane(blob), blob.centre, blob.scale, angle)),
    );

    let unit = |blob: &Blob| (blob.octave as f32 - 1.0).exp2();
    let each = |value: &dyn Fn(&Blob, f32) -> f32| {
        Some(keypoints.iter().map(|&(blob, angle)| value(blob, angle)).collect())
    };
    Ok(Features {
        keypoints: keypoints
            .iter()
            .map(|(blob, _)| blob.centre.map(|at| at * unit(blob) - 0.25))
            .collect(),
        descriptors: Array2::from_shape_vec(
            (keypoints.len(), LENGTH),
            descriptors.into_flattened(),
        )
        .expect("a row for each keypoint"),
        size: [grey.width as u32, grey.height as u32],
        scores: each(&|blob, _| blob.response),
        scales: each(&|blob, _| blob.scale * unit(blob)),
        orientations: each(&|_, angle| angle),
        extractor: Some(NAME.into()),
    })
}

/// Maps `work` over the items on all threads, visiting them by rising `key` to save cache misses.
fn in_order_of<T: Sync, K: Ord, R: Send>(
    items: &[T],
    key: impl Fn(&T) -> K,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let mut tasks: Vec<_> = items.iter().zip(&mut results).collect();
    tasks.sort_by_cached_key(|task| key(task.0));
    blocks::map(tasks.chunks_mut(64).collect(), |tasks| {
        tasks.iter_mut().for_each(|(item, out)| **out = Some(work(item)))
    });
    results.into_iter().flatten().collect()
}

/// The layers of each octave that hold keypoints, and the extrema.
fn detect(grey: &Plane, control: &Control) -> Result<(Vec<Vec<Plane>>, Vec<Blob>)> {
    // A photograph is taken to be blurred by half a pixel, which doubling makes a whole one.
    let doubled = grey.doubled();
    let mut first = doubled.blurred((SIGMA * SIGMA - 1.0).sqrt(), Plane::default());
    let (mut octaves, mut blobs, mut spare) = (Vec::new(), Vec::new(), vec![doubled]);
    while first.width.min(first.height) > 2 * BORDER + 2 {
        control.check()?;
        let mut layers = vec![first];
        for k in 1..SCALES + 3 {
            let step = (sigma_of(k as f32).powi(2) - sigma_of(k as f32 - 1.0).powi(2)).sqrt();
            layers.push(layers[k - 1].blurred(step, spare.pop().unwrap_or_default()));
        }
        blobs.extend(extrema(&layers, 0.5 * CONTRAST, BORDER, |sample| {
            refine(&layers, octaves.len(), sample)
        }));
        spare.extend(layers.drain(SCALES + 1..));
        let unused = layers.remove(0);
        first = layers[SCALES - 1].halved(unused);
        octaves.push(layers);
    }
    Ok((octaves, blobs))
}

/// Moves to the extremum of a fitted quadratic, and drops faint points and those on edges.
fn refine(layers: &[Plane], octave: usize, mut sample: [usize; 3]) -> Option<Blob> {
    let ranges =
        [BORDER..layers[0].width - BORDER, BORDER..layers[0].height - BORDER, 1..SCALES + 1];
    for _ in 0..5 {
        let [x, y, k] = sample;
        let line = |k: usize, y: usize| {
            [x - 1, x, x + 1].map(|x| layers[k + 1].row(y)[x] - layers[k].row(y)[x])
        };
        let cube = [k - 1, k, k + 1].map(|k| [y - 1, y, y + 1].map(|y| line(k, y)));
        // The value after one step along each of two axes.
        let at = |moves: [(usize, isize); 2]| {
            let mut place = [1usize; 3];
            moves
                .into_iter()
                .for_each(|(axis, step)| place[axis] = place[axis].wrapping_add_signed(step));
            cube[place[2]][place[1]][place[0]]
        };
        let (centre, along) = (cube[1][1][1], |axis, step| at([(axis, step), (0, 0)]));
        let slope = [0, 1, 2].map(|a| (along(a, 1) - along(a, -1)) / 2.0);
        let [xx, yy, ss] = [0, 1, 2].map(|a| along(a, 1) + along(a, -1) - 2.0 * centre);
        let [xy, xs, ys] = [(0, 1), (0, 2), (1, 2)].map(|(a, b)| {
            (at([(a, 1), (b, 1)]) - at([(a, 1), (b, -1)]) - at([(a, -1), (b, 1)])
                + at([(a, -1), (b, -1)]))
                / 4.0
        });
        let dot = |a: [f32; 3], b: [f32; 3]| a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
        let [u, v, w] = [xs * ys - xy * ss, xy * ys - xs * yy, xy * xs - xx * ys];
        let cofactors =
            [[yy * ss - ys * ys, u, v], [u, xx * ss - xs * xs, w], [v, w, xx * yy - xy * xy]];
        let shift = cofactors.map(|row| -dot(row, slope) / dot(cofactors[0], [xx, xy, xs]));
        if shift.iter().all(|shift| shift.abs() < 0.6) {
            let response = (centre + dot(slope, shift) / 2.0).abs();
            let round =
                (xx + yy).powi(2) * EDGE_RATIO < (EDGE_RATIO + 1.0).powi(2) * cofactors[2][2];
            let (centre, scale) =
                ([x as f32 + shift[0], y as f32 + shift[1]], sigma_of(k as f32 + shift[2]));
            return (round && response >= CONTRAST).then_some(Blob {
                octave,
                sample,
                centre,
                scale,
                response,
            });
        }
        for axis in 0..3 {
            sample[axis] = sample[axis]
                .checked_add_signed(shift[axis].round() as isize)
                .filter(|at| ranges[axis].contains(at))?;
        }
    }
    None
}

/// The angles at which the smoothed histogram has a strong peak, the strongest first.
fn peaks(votes: [f32; DIRECTIONS]) -> Vec<f32> {
    let around = |values: &[f32; DIRECTIONS], k: usize| {
        [DIRECTIONS - 1, 0, 1].map(|step| values[(k + step) % DIRECTIONS])
    };
    let smooth = |values| {
        std::array::from_fn(|k| around(&values, k))
            .map(|[before, own, after]| before + 2.0 * own + after)
    };
    let votes = smooth(smooth(smooth(votes)));
    let top = votes.iter().copied().fold(0.0, f32::max);
    let peak = |k: usize| {
        let [before, own, after] = around(&votes, k);
        let place = || k as f32 + 0.5 * (before - after) / (before - 2.0 * own + after);
        (own >= PEAK_SHARE * top && own > before && own >= after)
            .then(|| (own, (place() * TAU / DIRECTIONS as f32).rem_euclid(TAU)))
    };
    let mut found: Vec<(f32, f32)> = (0..DIRECTIONS).filter_map(peak).collect();
    found.sort_by(|a, b| b.0.total_cmp(&a.0));
    found.into_iter().map(|peak| peak.1).collect()
}

/// Caps the largest gradients, then takes the roots of the shares, which have length one.
fn rooted(histogram: [f32; LENGTH]) -> [f32; LENGTH] {
    use homolog_kernels::scan::{dot, l1_distance};
    let cap = 0.2 * dot(&histogram, &histogram).sqrt() as f32;
    let capped = histogram.map(|value| if value < cap { value } else { cap });
    let factor = l1_distance(&capped, None).max(1e-30).recip() as f32;
    capped.map(|value| (value * factor).sqrt())
}
