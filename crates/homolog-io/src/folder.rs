//! The files in a folder.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::{Error, Result};

/// With those in the folders below it, by name. Hidden ones are left out.
pub fn list_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries =
        WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(shown);
    let entries: Vec<_> =
        entries.collect::<Result<_, _>>().map_err(|error| Error::io(folder)(error.into()))?;
    Ok(entries
        .into_iter()
        .filter(|entry| entry.file_type().is_file())
        .map(DirEntry::into_path)
        .collect())
}

/// The file's length and a checksum of its start, which tell it from another of the same name.
pub fn stamp(path: &Path) -> Result<String> {
    let read = || {
        let file = std::fs::File::open(path)?;
        let (length, mut start) =
            (file.metadata()?.len(), flate2::CrcReader::new(std::io::Read::take(file, 1 << 17)));
        std::io::copy(&mut start, &mut std::io::sink())?;
        Ok(format!("{length}-{:08x}", start.crc().sum()))
    };
    read().map_err(Error::io(path))
}
