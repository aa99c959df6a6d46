//! Zip archives of named entries, whose checksums reveal damage.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::{Error, Result, replace_atomically};

trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub struct Archive {
    zip: ZipArchive<Box<dyn Source>>,
    path: PathBuf,
    /// What the file should be, and how to make one.
    kind: [&'static str; 2],
}

fn damaged(path: &Path, [name, cure]: [&str; 2], error: impl std::fmt::Display) -> Error {
    Error::content(path, None, format!("it is cut short, damaged or not {name} ({error})"), cure)
}

impl Archive {
    pub fn open(path: &Path, kind: [&'static str; 2]) -> Result<Self> {
        Self::new(path, Box::new(File::open(path).map_err(Error::io(path))?), kind)
    }

    pub(crate) fn from_bytes(path: &Path, bytes: Vec<u8>, kind: [&'static str; 2]) -> Result<Self> {
        Self::new(path, Box::new(std::io::Cursor::new(bytes)), kind)
    }

    fn new(path: &Path, source: Box<dyn Source>, kind: [&'static str; 2]) -> Result<Self> {
        let zip = ZipArchive::new(source).map_err(|error| damaged(path, kind, error))?;
        Ok(Self { zip, path: path.into(), kind })
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.zip.file_names().filter_map(|name| Some(name.ok()?.into())).collect()
    }

    pub fn damaged(&self, error: impl std::fmt::Display) -> Error {
        damaged(&self.path, self.kind, error)
    }

    /// The entry's content, if there is one of that name.
    pub fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>> {
        let Some(index) = self.zip.index_for_name(name) else { return Ok(None) };
        let entry =
            self.zip.by_index(index).map_err(|error| damaged(&self.path, self.kind, error))?;
        let (length, mut bytes) = (entry.size(), Vec::new());
        homolog_core::memory::reserve(4.0 * length as f64, || format!("reading its {name}"))
            .map_err(Error::rule(&self.path))?;
        entry
            .take(length.saturating_add(1))
            .read_to_end(&mut bytes)
            .map_err(|error| damaged(&self.path, self.kind, error))?;
        Ok(Some(bytes))
    }

    /// Writes the file whole or not at all. Only JSON is compressed, since numbers hardly shrink.
    pub fn write(path: &Path, entries: &[(impl AsRef<str>, Vec<u8>)]) -> Result<()> {
        replace_atomically(path, |draft| Self::pack(BufWriter::new(File::create(draft)?), entries))
    }

    pub(crate) fn pack(
        out: impl Write + Seek,
        entries: &[(impl AsRef<str>, Vec<u8>)],
    ) -> std::io::Result<()> {
        let mut zip = ZipWriter::new(out);
        for (name, bytes) in entries {
            let options = SimpleFileOptions::default().large_file(bytes.len() >= 1 << 31);
            let options = if name.as_ref().contains(".json") {
                options.compression_level(Some(1))
            } else {
                options.compression_method(CompressionMethod::Stored)
            };
            zip.start_file(name.as_ref(), options)?;
            zip.write_all(bytes)?;
        }
        zip.finish()?.flush()
    }
}
