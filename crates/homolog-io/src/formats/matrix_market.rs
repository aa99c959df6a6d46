//! Matrix Market files.

use std::path::Path;

use homolog_core::Scores;

use super::{cut_short, summed};
use crate::{Error, Result};

pub(super) fn read(path: &Path, text: &str) -> Result<Scores<f64>> {
    let banner = text.trim_start().lines().next().unwrap_or_default().to_lowercase();
    let says = |word: &str| banner.split_whitespace().any(|own| own == word);
    if !banner.contains("%matrixmarket") || says("complex") || says("vector") {
        return Err(Error::content(
            path,
            Some(1),
            "it is no Matrix Market matrix of real numbers",
            "start it with \"%%MatrixMarket matrix coordinate real general\"",
        ));
    }
    let (is_dense, mirror) = (
        says("array"),
        if says("skew-symmetric") {
            Some(-1.0)
        } else {
            (says("symmetric") || says("hermitian")).then_some(1.0)
        },
    );
    let mut lines = (1..)
        .zip(text.lines())
        .filter(|line| !line.1.trim_start().starts_with('%') && !line.1.trim().is_empty());
    let numbers = |(line, text): (usize, &str), count: usize| {
        let (mut words, mut found) = (text.split_ascii_whitespace(), [1.0; 3]);
        let parsed = found[..count].iter_mut().try_for_each(|out| {
            words
                .next()?
                .parse()
                .ok()
                .filter(|value: &f64| !value.is_nan())
                .map(|value| *out = value)
        });
        let problem = || {
            Error::content(
                path,
                Some(line),
                format!("it does not have {count} numbers"),
                "correct it, and check that the file is not cut short",
            )
        };
        parsed.filter(|()| words.next().is_none()).map(|()| found).ok_or_else(problem)
    };
    let heading = lines.next().ok_or_else(|| cut_short(path, None, "it has no line of sizes"))?;
    let [rows, columns, listed] = numbers(heading, 3 - usize::from(is_dense))?;
    if [rows, columns, listed]
        .iter()
        .any(|size| size.fract() != 0.0 || !(0.0..=f64::from(u32::MAX)).contains(size))
        || mirror.is_some() && rows != columns
    {
        return Err(Error::content(
            path,
            Some(heading.0),
            format!("a {rows} × {columns} matrix of this kind is not allowed"),
            "state sizes below 2³², and equal ones if it is symmetric",
        ));
    }
    let shape @ [n, m] = [rows as usize, columns as usize];
    // A dense matrix goes column by column, and if it is symmetric only from the diagonal down.
    let top = |j: usize| mirror.map_or(0, |sign| j + usize::from(sign < 0.0));
    let (mut places, mut entries) = (
        (0..m.min(n.saturating_mul(m))).flat_map(|j| (top(j)..n).map(move |i| (i, j))),
        Vec::new(),
    );
    let wanted = if is_dense {
        mirror.map_or(rows * columns, |sign| rows * (rows + sign) / 2.0)
    } else {
        listed
    };
    let mut count = 0.0;
    for line in lines {
        let found = numbers(line, if is_dense { 1 } else { 3 - usize::from(says("pattern")) })?;
        let inside = |at: f64, size: f64| {
            (at.fract() == 0.0 && (1.0..=size).contains(&at)).then(|| at as usize - 1)
        };
        let place = if is_dense {
            places.next()
        } else {
            inside(found[0], rows).zip(inside(found[1], columns))
        };
        count += 1.0;
        let surplus = || {
            Error::content(
                path,
                Some(line.0),
                format!("this is not one of {wanted} entries in {n} × {m}"),
                "count from 1, and check the line of sizes",
            )
        };
        let ((i, j), value) = (
            place.filter(|_| count <= wanted).ok_or_else(surplus)?,
            found[if is_dense { 0 } else { 2 }],
        );
        entries.push((i, j, value));
        entries.extend(mirror.filter(|_| i != j).map(|sign| (j, i, sign * value)));
    }
    if count < wanted {
        return Err(cut_short(
            path,
            Some(heading.0),
            &format!("it states {wanted} entries, but {count} follow"),
        ));
    }
    summed(path, shape, entries)
}
