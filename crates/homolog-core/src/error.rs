//! What can go wrong, with the place and the cure.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// One number of an array cannot be used.
    #[error("{argument}{index:?} is {value}; {cure}")]
    Entry { argument: String, index: Vec<usize>, value: f64, cure: &'static str },
    /// An argument or option breaks a rule.
    #[error("{place}: {problem}; {cure}")]
    Invalid { place: String, problem: String, cure: String },
    /// The work was refused before its memory was allocated.
    #[error(
        "{work} needs about {:.1} GB of memory, but {:.1} GB are available; \
         use a smaller input or a machine with more memory",
        needed_bytes / 1e9, available_bytes / 1e9
    )]
    TooLarge { work: String, needed_bytes: f64, available_bytes: f64 },
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    pub fn invalid(place: impl Display, problem: impl Display, cure: impl Display) -> Self {
        let (place, problem, cure) = (place.to_string(), problem.to_string(), cure.to_string());
        Self::Invalid { place, problem, cure }
    }

    /// The same error, with its place as the caller would name it.
    pub fn within(mut self, rename: impl FnOnce(&str) -> String) -> Self {
        if let Self::Invalid { place, .. } | Self::Entry { argument: place, .. } = &mut self {
            *place = rename(place);
        }
        self
    }

    pub fn entry(argument: &str, index: &[usize], value: f64, cure: &'static str) -> Self {
        Self::Entry { argument: argument.into(), index: index.into(), value, cure }
    }
}

/// Refuses an option unless `holds`; `rule` completes "use ...".
pub fn require(holds: bool, option: &str, value: impl Display, rule: &str) -> Result<()> {
    if holds {
        return Ok(());
    }
    Err(Error::invalid(option, format!("{value} is not allowed"), format!("use {rule}")))
}

/// Refuses NaN and infinities among the row-major `values` of a table with `width` columns.
pub fn require_finite(
    argument: &str,
    width: usize,
    values: impl IntoIterator<Item = f64>,
) -> Result<()> {
    match values.into_iter().enumerate().find(|(_, value)| !value.is_finite()) {
        None => Ok(()),
        Some((at, value)) => {
            let index = [at / width, at % width];
            let index = if width == 1 { &index[..1] } else { &index };
            Err(Error::entry(argument, index, value, "replace it with a finite number"))
        }
    }
}

/// The same for an array of single precision and any `shape`.
pub fn require_finite_array(argument: &str, shape: &[usize], values: &[f32]) -> Result<()> {
    let parts = values.chunks(1 << 20).collect();
    let is_finite = |part: &[f32]| part.iter().fold(true, |all, value| all & value.is_finite());
    if homolog_kernels::blocks::map(parts, is_finite).into_iter().all(|finite| finite) {
        return Ok(());
    }
    let at = values.iter().position(|value| !value.is_finite()).unwrap_or(0);
    let along = |axis: usize| at / shape[axis + 1..].iter().product::<usize>() % shape[axis];
    let (index, cure): (Vec<_>, _) =
        ((0..shape.len()).map(along).collect(), "replace it with a finite number within float32");
    Err(Error::entry(argument, &index, values[at].into(), cure))
}
