//! Large edge lists of plain cells, read block by block on all threads.
//!
//! The table reader settles the layout from the file's start. A line that is not plainly a row of that layout
//! sends the whole file back to it, so that the result, or the error, is always that reader's.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use homolog_core::GraphParts;
use homolog_kernels::blocks;
use homolog_kernels::memory::{on_huge_pages, prefetch, scattered};

use super::GraphFile;
use super::edge_list::{Roles, roles};
use crate::table::{Layout, Table, TableOptions, extension, unzipped};

/// Bytes in the start that settles the layout, in one task, and the tasks that are read together.
const START: usize = 1 << 16;
const BLOCK: usize = 1 << 17;
const BLOCKS: usize = 8;

/// A plain number below this is its own key.
const SMALL: u64 = 10_000_000;

/// Any other name of up to seven bytes is these bytes, after a first bit. A longer one has a hash and the highest bit.
#[derive(Clone, Copy)]
struct Cell {
    key: u64,
    start: u32,
    length: u32,
}

/// Numbers names as they first appear.
struct Interner {
    /// A key, and its name's number plus one.
    slots: Vec<(u64, u32)>,
    /// The same for each small key.
    small: Vec<u32>,
    filled: usize,
    names: Vec<String>,
    hasher: foldhash::fast::RandomState,
}

impl Interner {
    fn place(&self, key: u64) -> usize {
        self.hasher.hash_one(key) as usize & (self.slots.len() - 1)
    }

    fn grow(&mut self) {
        let size = 2 * self.slots.len();
        for slot in std::mem::replace(&mut self.slots, scattered(size, std::iter::repeat((0, 0))))
            .into_iter()
            .filter(|slot| slot.1 > 0)
        {
            let free =
                (self.place(slot.0)..).map(|at| at & (size - 1)).find(|&at| self.slots[at].1 == 0);
            self.slots[free.unwrap_or(0)] = slot;
        }
    }

    /// `None` for a name that the table reader would treat in any special way.
    #[inline(always)]
    fn number(&mut self, cell: Cell, block: &[u8]) -> Option<u32> {
        match self.small.get_mut(cell.key as usize) {
            Some(number @ 0) => {
                self.names.push(cell.key.to_string());
                *number = self.names.len() as u32;
                Some(*number - 1)
            }
            Some(number) => Some(*number - 1),
            None => self.look_up(cell, block).map(|number| number as u32),
        }
    }

    /// Numbers the ends of some rows.
    fn add(&mut self, rows: &[[Cell; 2]], block: &[u8], edges: &mut Vec<[u32; 2]>) -> Option<()> {
        for (k, &[source, target]) in rows.iter().enumerate() {
            for later in rows.get(k + 12).into_iter().flatten() {
                if later.key < SMALL {
                    prefetch(&self.small, later.key as usize);
                } else {
                    prefetch(&self.slots, self.place(later.key));
                }
            }
            edges.push([self.number(source, block)?, self.number(target, block)?]);
        }
        Some(())
    }

    fn look_up(&mut self, Cell { key, start, length }: Cell, block: &[u8]) -> Option<usize> {
        let (name, mut at) = (|| &block[start as usize..][..length as usize], self.place(key));
        while let (known, number @ 1..) = self.slots[at] {
            if known == key
                && (key >> 63 == 0 || self.names[number as usize - 1].as_bytes() == name())
            {
                return Some(number as usize - 1);
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
        let name = std::str::from_utf8(name()).ok().filter(|name| {
            !name.is_empty() && name.trim() == *name && !name.starts_with(['#', '%', '\''])
        })?;
        self.names.push(name.into());
        self.slots[at] = (key, self.names.len() as u32);
        self.filled += 1;
        if 2 * self.filled > self.slots.len() {
            self.grow();
        }
        Some(self.names.len() - 1)
    }
}

/// The ends and the weights in some whole lines.
type Rows = (Vec<[Cell; 2]>, Vec<f64>);

struct Format {
    delimiter: u8,
    width: usize,
    roles: Roles,
    /// The bytes that end a cell or are not plain.
    stops: [bool; 256],
    hasher: foldhash::fast::RandomState,
}

/// How many digits the bytes start with, up to seven, and their number. All eight bytes are read at once.
#[inline(always)]
fn leading_digits(bytes: &[u8]) -> (usize, u64) {
    const EACH: u64 = u64::MAX / 255;
    let mut padded = [0; 8];
    match bytes.first_chunk() {
        Some(first) => padded = *first,
        None => padded[..bytes.len()].copy_from_slice(bytes),
    }
    let values = u64::from_le_bytes(padded) ^ (EACH * 0x30);
    let others = (values.wrapping_add(EACH * 0x76) | values) & (EACH * 0x80);
    let count = (others.trailing_zeros() / 8).min(7);
    // Neighbouring digits merge into pairs, the pairs into fours, and those into the number.
    let digits = values << 8 << (56 - 8 * count);
    let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100).wrapping_add(pairs >> 16) & 0x0000_ffff_0000_ffff;
    (count as usize, fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff)
}

/// The value of a cell of up to seven digits on each side of a point, from its leading digits. Both the dividend and the
/// divisor are exact, so it is rounded as `parse` rounds it.
#[inline(always)]
fn short_decimal(bytes: &[u8], length: usize, (digits, whole): (usize, u64)) -> Option<f64> {
    const TENS: [u64; 8] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000];
    if digits == length {
        return Some(whole as f64);
    }
    let (places, part) = leading_digits(bytes[digits..].strip_prefix(b".")?);
    (places > 0 && digits + 1 + places == length)
        .then(|| (whole * TENS[places] + part) as f64 / TENS[places] as f64)
}

impl Format {
    fn rows(&self, block: &[u8]) -> Option<Rows> {
        let (mut edges, mut at) = (Vec::with_capacity(block.len() / 12), 0);
        let mut weights = Vec::with_capacity(self.roles.weight.map_or(0, |_| edges.capacity()));
        while at < block.len() {
            if matches!(block[at], b'\n' | b'\r') {
                at += 1;
                continue;
            }
            let mut ends = [Cell { key: 0, start: 0, length: 0 }; 2];
            for column in 0..self.width {
                let (start, (digits, number)) = (at, leading_digits(&block[at..]));
                at += digits;
                while !self.stops[usize::from(*block.get(at)?)] {
                    at += 1;
                }
                let (cell, stop) = (&block[start..at], block[at]);
                let is_gap = stop == self.delimiter || self.delimiter == b' ' && stop == b'\t';
                if cell.is_empty()
                    || if column + 1 < self.width {
                        !is_gap
                    } else {
                        !matches!(stop, b'\n' | b'\r')
                    }
                {
                    return None;
                } else if Some(column) == self.roles.weight {
                    let plain = short_decimal(&block[start..], cell.len(), (digits, number));
                    let any = || std::str::from_utf8(cell).ok()?.parse::<f64>().ok();
                    weights.push(plain.or_else(any).filter(|weight| weight.is_finite())?);
                } else if let Some(end) = self.roles.ends.iter().position(|&end| end == column) {
                    let key = match cell.len() {
                        8.. => self.hasher.hash_one(cell) | 1 << 63,
                        length if length == digits && (cell[0] != b'0' || length == 1) => number,
                        _ => cell.iter().fold(0, |key, &byte| key << 8 | u64::from(byte)) | 1 << 62,
                    };
                    ends[end] = Cell { key, start: start as u32, length: cell.len() as u32 };
                }
                at += 1;
            }
            edges.push(ends);
        }
        Some((edges, weights))
    }
}

/// The layout, the offset of the first row, and the header.
fn layout(
    path: &Path,
    start: &[u8],
    options: &TableOptions,
) -> Option<(Format, usize, Option<Vec<String>>)> {
    let text =
        std::str::from_utf8(&start[..=start.iter().rposition(|&byte| byte == b'\n')?]).ok()?;
    let mut table = Table::parse(path, text.into(), Layout::Pairs, options).ok()?;
    let (is_full, roles) = (
        table.columns.len() + options.ignore.len() >= table.width(),
        roles(&mut table, options).ok()?,
    );
    let first = table.rows().first().filter(|_| {
        is_full
            && table.columns.is_empty()
            && table.rows().len() > 100
            && !table.has_decimal_commas()
    })?;
    // A carriage return alone also ends a line, which would upset the count.
    let offset: usize = text.split_inclusive('\n').take(first.line - 1).map(str::len).sum();
    let stop = |byte: usize| {
        [table.delimiter, b'\n', b'\r', b'"', 0].contains(&(byte as u8))
            || table.delimiter == b' ' && byte == 9
    };
    let format = Format {
        delimiter: table.delimiter,
        width: table.width(),
        roles,
        stops: std::array::from_fn(stop),
        hasher: Default::default(),
    };
    (!text[..offset].replace("\r\n", "").contains('\r')).then_some((format, offset, table.header))
}

/// The parts come without their edges, which take half the memory in this form.
pub(super) fn read(path: &Path, options: &TableOptions) -> Option<(GraphFile, Vec<[u32; 2]>)> {
    let size = std::fs::metadata(path).ok().filter(|metadata| metadata.is_file())?.len() as usize;
    let is_table = ["csv", "tsv", "txt", "edges", "edgelist", "el", "tab"]
        .contains(&extension(&unzipped(path)).as_str());
    let file = File::open(path).ok().filter(|_| is_table && size > 2 * START)?;
    let source: Box<dyn Read + Send> = if extension(path) == "gz" {
        Box::new(flate2::read::MultiGzDecoder::new(file))
    } else {
        Box::new(file)
    };
    let mut source = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source)
        .chain(&b"\n"[..]);
    let mut buffer = Vec::with_capacity(BLOCKS * BLOCK + START);
    source.by_ref().take(START as u64).read_to_end(&mut buffer).ok()?;
    let (format, offset, header) = layout(path, &buffer, options)?;
    let expected =
        size / (START / buffer.iter().filter(|&&byte| byte == b'\n').count()).max(4) * 9 / 8;
    homolog_core::memory::reserve(40.0 * expected as f64, String::new).ok()?;
    buffer.drain(..offset);
    homolog_core::memory::keep_freed_blocks();
    let (slots, small) = (vec![(0, 0); 1 << 12], vec![0; SMALL as usize]);
    let mut interner =
        Interner { slots, small, filled: 0, names: Vec::new(), hasher: Default::default() };
    let mut edges = on_huge_pages(Vec::with_capacity(expected));
    let mut weights =
        on_huge_pages(Vec::with_capacity(format.roles.weight.map_or(0, |_| expected)));
    // One lot of blocks is read and split while the last lot's names are numbered.
    let (mut last, mut parsed) = (Vec::new(), Vec::<(Range<usize>, Rows)>::new());
    loop {
        let mut split = || {
            source.by_ref().take((BLOCKS * BLOCK) as u64).read_to_end(&mut buffer).ok()?;
            let (mut start, mut tasks) = (0, Vec::new());
            while let Some(end) = buffer[start..buffer.len().min(start + BLOCK)]
                .iter()
                .rposition(|&byte| byte == b'\n')
            {
                tasks.push(start..start + end + 1);
                start += end + 1;
            }
            let found =
                blocks::map(tasks, |block| Some((block.clone(), format.rows(&buffer[block])?)));
            found
                .into_iter()
                .collect::<Option<Vec<_>>>()
                .filter(|found| !found.is_empty() || buffer.is_empty())
        };
        let mut number = || {
            for (block, (rows, own)) in parsed.drain(..) {
                if edges.len() + rows.len() > edges.capacity() {
                    homolog_core::memory::reserve(60.0 * edges.len() as f64, String::new)
                        .ok()
                        .filter(|()| edges.len() < 1 << 28)?;
                }
                interner.add(&rows, &last[block], &mut edges)?;
                weights.extend(own);
            }
            Some(())
        };
        let (next, numbered) = rayon::join(&mut split, &mut number);
        parsed = numbered.and(next)?;
        let Some(used) = parsed.last().map(|block| block.0.end) else { break };
        std::mem::swap(&mut last, &mut buffer);
        buffer.clear();
        buffer.extend_from_slice(&last[used..]);
    }
    // A header's name among the nodes could be a repeated header, or show that it was none.
    let Interner { names, .. } = interner;
    if header.is_some_and(|header| {
        names.iter().any(|name| format.roles.ends.iter().any(|&end| header[end] == *name))
    }) {
        return None;
    }
    let weights = format.roles.weight.map(|_| weights);
    let parts =
        GraphParts { node_count: names.len(), weights, names: Some(names), ..Default::default() };
    Some((GraphFile { parts, remarks: format.roles.remarks }, edges))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_decimals_equal_the_general_parser() {
        let value = |cell: &str| {
            short_decimal(
                format!("{cell}\n").as_bytes(),
                cell.len(),
                leading_digits(cell.as_bytes()),
            )
        };
        for k in 1..20_000u64 {
            let cell = format!(
                "{}.{:02$}",
                k.pow(3) % 10u64.pow(k as u32 % 8),
                k.pow(4) % 9_999_991,
                k as usize % 8
            );
            assert_eq!(value(&cell), cell.parse().ok());
        }
        assert_eq!(
            ["12", "1.", "1.5e3", "-1", "12345678", "1.12345678"].map(value),
            [Some(12.0), None, None, None, None, None]
        );
    }

    #[test]
    fn equals_the_table_reader_or_leaves_the_file_to_it() {
        let (folder, options) = (tempfile::tempdir().unwrap(), TableOptions::default());
        let path = &folder.path().join("edges.csv");
        for (head, gap, end, tail, is_plain) in [
            ("Source,Target,w\n", ",", "\n", "", true),
            ("\u{feff}A title\r\n\r\nfrom;to;weight\r\n", ";", "\r\n", "007;é;1e3", true),
            ("# comment\n", " ", "\n\n", "", true),
            ("", "\t", "\n", "\"a\"\tb\t1\n", false),
            ("", ",", "\n", "a, b,1\n", false),
            ("", ",", "\n", "a,b\n", false),
            ("source,target,weight\n", ",", "\n", "source,target,1\n", false),
        ] {
            let row = |k: usize| {
                format!(
                    "{}{gap}{}{}{gap}{}.5{end}",
                    k.pow(3) % 10usize.pow(k as u32 % 10),
                    ["n", "0", "a-longer-name-"][k % 3],
                    k % 1999,
                    k % 7
                )
            };
            std::fs::write(
                path,
                head.to_owned() + &(0..12_000).map(row).collect::<String>() + tail,
            )
            .unwrap();
            let found = read(path, &options);
            assert_eq!(found.is_some(), is_plain, "{head:?} {tail:?}");
            if let Some((found, edges)) = found {
                let wanted = super::super::edge_list::read(
                    Table::read(path, Layout::Pairs, &options).unwrap(),
                    &options,
                )
                .unwrap();
                assert_eq!(
                    (found.parts.into_graphs(edges).unwrap().0, found.remarks),
                    (wanted.parts.build().unwrap(), wanted.remarks)
                );
            }
        }
    }
}
