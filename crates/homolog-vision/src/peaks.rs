//! Keypoints from a map of scores.

use homolog_kernels::plane::Plane;
use homolog_kernels::scan;

/// The `most` highest local maxima above `threshold`, the highest first, that keep a `border` within an image of this
/// `size`. Two more rounds find those that only a suppressed pixel had hidden.
pub(crate) fn peaks(
    scores: &Plane,
    radius: usize,
    threshold: f32,
    (size, border): ([u32; 2], u32),
    most: usize,
) -> Vec<([f32; 2], f32)> {
    let combined = |[a, b, c]: [&Plane; 3], rule: fn(f32, f32, f32) -> f32| {
        Plane::from_rows([a.width, a.height], |y, out| {
            out.iter_mut()
                .zip(a.row(y).iter().zip(b.row(y)).zip(c.row(y)))
                .for_each(|(out, ((&a, &b), &c))| *out = rule(a, b, c))
        })
    };
    let mut kept =
        combined(
            [scores, &scores.dilated(radius), scores],
            |own, top, _| if own == top { own } else { 0.0 },
        );
    for _ in 0..2 {
        let free =
            combined(
                [scores, &kept.dilated(radius), scores],
                |own, near, _| {
                    if near > 0.0 { 0.0 } else { own }
                },
            );
        kept = combined([&free, &free.dilated(radius), &kept], |own, top, kept| {
            if own == top { kept + own } else { kept }
        });
    }
    let inside = |at: u32, side: u32| at >= border && at + border < side;
    let (mut found, mut columns) = (Vec::new(), Vec::new());
    for y in (0..kept.height).filter(|&y| inside(y as u32, size[1])) {
        scan::positions_above(kept.row(y), threshold, &mut columns);
        found.extend(
            columns
                .drain(..)
                .filter(|&x| inside(x, size[0]))
                .map(|x| ([x as f32, y as f32], kept.row(y)[x as usize])),
        );
    }
    found.sort_by(|a, b| b.1.total_cmp(&a.1));
    found.truncate(most);
    found
}
