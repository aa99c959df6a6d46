//! What can go wrong with a file, with the place and the cure.

use std::fmt::Display;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The system could not open, read or write the file.
    #[error("{}: {source}; check the path and its permissions", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    /// The content cannot be used.
    #[error("{}{}: {problem}; {cure}", path.display(), line.map_or(String::new(), |line| format!(", line {line}")))]
    Content { path: PathBuf, line: Option<usize>, problem: String, cure: String },
    /// The content was read, but breaks a rule of what it describes.
    #[error("{}: {source}", path.display())]
    Rule { path: PathBuf, source: homolog_core::Error },
    #[error(transparent)]
    Core(#[from] homolog_core::Error),
}

impl Error {
    pub fn content(
        path: &Path,
        line: Option<usize>,
        problem: impl Display,
        cure: impl Display,
    ) -> Self {
        Self::Content {
            path: path.into(),
            line,
            problem: problem.to_string(),
            cure: cure.to_string(),
        }
    }

    pub fn io(path: &Path) -> impl Fn(std::io::Error) -> Self {
        move |source| Self::Io { path: path.into(), source }
    }

    /// Names the file and the line that an error came from.
    pub fn rule_at(path: &Path, line: usize) -> impl Fn(homolog_core::Error) -> Self {
        move |source| Self::Rule { path: format!("{}, line {line}", path.display()).into(), source }
    }

    /// Names the file that an error came from.
    pub fn rule(path: &Path) -> impl Fn(homolog_core::Error) -> Self {
        move |source| Self::Rule { path: path.into(), source }
    }
}
