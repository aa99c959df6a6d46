//! 3 × 3 matrices, acting on points of the plane.

/// By rows.
pub type Matrix3 = [[f64; 3]; 3];

pub(crate) fn transposed(m: Matrix3) -> Matrix3 {
    [0, 1, 2].map(|j| m.map(|row| row[j]))
}

pub(crate) fn product(a: Matrix3, b: Matrix3) -> Matrix3 {
    a.map(|row| [0, 1, 2].map(|j| row[0] * b[0][j] + row[1] * b[1][j] + row[2] * b[2][j]))
}

/// The inverse times the determinant, which is as good for a homography.
pub(crate) fn adjugate(m: Matrix3) -> Matrix3 {
    let entry = |i: usize, j: usize| m[i % 3][j % 3];
    [0, 1, 2].map(|j| {
        [0, 1, 2].map(|i| {
            entry(i + 1, j + 1) * entry(i + 2, j + 2) - entry(i + 1, j + 2) * entry(i + 2, j + 1)
        })
    })
}

pub(crate) fn determinant(m: Matrix3) -> f64 {
    product(m, adjugate(m))[0][0]
}

/// m·(x, y, 1).
#[inline]
pub(crate) fn lifted(m: &Matrix3, [x, y]: [f64; 2]) -> [f64; 3] {
    m.map(|row| row[0] * x + row[1] * y + row[2])
}

#[inline]
pub(crate) fn project(m: &Matrix3, point: [f64; 2]) -> [f64; 2] {
    let [x, y, w] = lifted(m, point);
    [x / w, y / w]
}

/// Scales, then shifts.
pub(crate) fn scaling([across, down]: [f64; 2], [x, y]: [f64; 2]) -> Matrix3 {
    [[across, 0.0, x], [0.0, down, y], [0.0, 0.0, 1.0]]
}
