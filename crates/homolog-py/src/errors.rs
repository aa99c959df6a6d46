//! The library's errors as Python exceptions.

use homolog::io;
use pyo3::prelude::*;

pyo3::import_exception!(homolog._errors, InputError);
pyo3::import_exception!(homolog._errors, FileError);
pyo3::import_exception!(homolog._errors, MissingFileError);
pyo3::import_exception!(homolog._errors, TooLargeError);

pub fn exception(error: impl Into<io::Error>) -> PyErr {
    use homolog::Error::TooLarge;
    let error = error.into();
    let message = error.to_string();
    match error {
        io::Error::Core(TooLarge { .. }) | io::Error::Rule { source: TooLarge { .. }, .. } => {
            TooLargeError::new_err(message)
        }
        io::Error::Io { source, .. } if source.kind() == std::io::ErrorKind::NotFound => {
            MissingFileError::new_err(message)
        }
        io::Error::Io { .. } => FileError::new_err(message),
        _ => InputError::new_err(message),
    }
}
