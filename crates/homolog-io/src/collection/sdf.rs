//! Molecules in MDL's connection tables, V2000 and V3000.
//!
//! Atoms are labelled by their element and bonds by their type. Hydrogens on other atoms are left out,
//! because files differ in whether they list them.

use std::collections::BTreeMap;
use std::path::Path;

use homolog_core::{Attribute, GraphParts};

use super::Record;
use crate::{Error, Result};

/// A line's number and text.
type Line<'a> = (usize, &'a str);
/// What is wrong, and where.
type Fault = (usize, &'static str);

#[derive(Default)]
struct Molecule {
    elements: Vec<String>,
    /// Two atoms, and the type.
    bonds: Vec<([usize; 2], usize)>,
}

fn column(text: &str, from: usize, to: usize) -> &str {
    text.get(from..to.min(text.len())).unwrap_or_default().trim()
}

/// `lines` start with the counts.
fn v2000(lines: &[Line]) -> Result<Molecule, Fault> {
    let number = |(at, text): Line, k: usize, what| {
        column(text, 3 * k, 3 * k + 3).parse::<usize>().map_err(|_| (at, what))
    };
    let [atoms, bonds] =
        [0, 1].map(|k| number(lines[0], k, "it lacks the counts of atoms and bonds"));
    let (atoms, bonds) = (atoms?, bonds?);
    let (atom_lines, bond_lines) = lines[1..]
        .get(..atoms + bonds)
        .ok_or((lines[0].0, "the molecule ends before its atoms and bonds do"))?
        .split_at(atoms);
    let element = |&(at, text): &Line| {
        let symbol = Some(column(text, 31, 34))
            .filter(|symbol| symbol.starts_with(|c: char| c.is_alphabetic() || c == '*'));
        symbol
            .map(String::from)
            .ok_or((at, "it is not an atom with an element in columns 32 to 34"))
    };
    let bond = |&line: &Line| {
        let [first, second, kind] = [0, 1, 2].map(|k| number(line, k, "it is not a bond"));
        let atom = |number: usize| {
            number
                .checked_sub(1)
                .filter(|&index| index < atoms)
                .ok_or((line.0, "the bond names an atom that is not there"))
        };
        Ok(([atom(first?)?, atom(second?)?], kind?))
    };
    Ok(Molecule {
        elements: atom_lines.iter().map(element).collect::<Result<_, _>>()?,
        bonds: bond_lines.iter().map(bond).collect::<Result<_, _>>()?,
    })
}

fn v3000(lines: &[Line]) -> Result<Molecule, Fault> {
    let (mut molecule, mut block, mut atoms, mut joined) =
        (Molecule::default(), String::new(), BTreeMap::new(), String::new());
    for (at, text) in
        lines.iter().filter_map(|&(at, text)| Some((at, text.strip_prefix("M  V30 ")?.trim_end())))
    {
        joined += text.trim_end_matches('-');
        if text.ends_with('-') {
            continue;
        }
        match (
            block.as_str(),
            &std::mem::take(&mut joined).split_whitespace().collect::<Vec<_>>()[..],
        ) {
            (_, ["END", "CTAB"]) => return Ok(molecule),
            (_, ["BEGIN", name, ..]) => block = name.to_string(),
            (_, ["END", ..]) => block.clear(),
            ("ATOM", [number, element, ..]) => {
                atoms.insert(number.to_string(), molecule.elements.len());
                molecule.elements.push(element.to_string());
            }
            ("BOND", [_, kind, first, second, ..]) => {
                let atom = |number: &str| {
                    atoms
                        .get(number)
                        .copied()
                        .ok_or((at, "the bond names an atom that is not there"))
                };
                molecule.bonds.push((
                    [atom(first)?, atom(second)?],
                    kind.parse().map_err(|_| (at, "it is not a bond"))?,
                ));
            }
            ("ATOM" | "BOND", _) => return Err((at, "it is not an atom or a bond")),
            _ => {}
        }
    }
    Err((lines[0].0, "the molecule has no END CTAB"))
}

impl Molecule {
    fn parts(self) -> GraphParts {
        let mut kept = vec![true; self.elements.len()];
        for (own, other) in self.bonds.iter().flat_map(|&([u, v], _)| [(u, v), (v, u)]) {
            kept[own] &= self.elements[own] != "H" || self.elements[other] == "H";
        }
        let numbers: Vec<usize> = kept
            .iter()
            .scan(0, |next, &kept| Some(std::mem::replace(next, *next + usize::from(kept))))
            .collect();
        let bonds = self.bonds.iter().filter(|bond| bond.0.iter().all(|&atom| kept[atom]));
        GraphParts {
            node_count: kept.iter().filter(|&&kept| kept).count(),
            edges: bonds.clone().map(|bond| bond.0.map(|atom| numbers[atom])).collect(),
            directed: Some(false),
            node_attributes: vec![Attribute::categorical(
                "labels",
                self.elements.iter().zip(&kept).filter(|atom| *atom.1).map(|atom| atom.0),
            )],
            edge_attributes: vec![Attribute::categorical(
                "edge_labels",
                bonds.map(|bond| bond.1.to_string()),
            )],
            ..GraphParts::default()
        }
    }
}

fn record(path: &Path, lines: &[Line]) -> Result<Record> {
    // Editors and exports add or drop blank header lines, so the version marks the counts where it is given.
    let marked = lines.iter().position(|line| {
        ["V2000", "V3000"].iter().any(|mark| line.1.trim_end().ends_with(mark))
            && line.1.trim_start().starts_with(char::is_numeric)
    });
    let counts = marked.unwrap_or(3);
    let molecule = match lines.get(counts) {
        None => Err((lines[0].0, "the molecule ends within its header")),
        Some(line) if line.1.contains("V3000") => v3000(&lines[counts..]),
        Some(_) => v2000(&lines[counts..]),
    };
    let ends = lines.iter().filter(|line| line.1.trim_end() == "M  END").count();
    let molecule = molecule.and_then(|molecule| match ends {
        1 => Ok(molecule),
        0 => Err((lines[lines.len() - 1].0, "the molecule has no M  END, so it may be cut short")),
        _ => Err((lines[0].0, "several molecules follow without $$$$ between them")),
    });
    let parts = molecule
        .map_err(|(at, problem)| {
            Error::content(path, Some(at), problem, "export the molecules again as SDF")
        })?
        .parts();
    let field = |[head, value]: &[Line; 2]| {
        Some((
            head.1.strip_prefix('>')?.split_once('<')?.1.split_once('>')?.0.into(),
            value.1.trim().into(),
        ))
    };
    let name = Some(lines[counts.saturating_sub(3)].1.trim())
        .filter(|name| counts >= 3 && !name.is_empty())
        .map(String::from);
    Ok(Record {
        graph: parts.build().map_err(Error::rule_at(path, lines[0].0))?,
        name,
        fields: lines.array_windows().filter_map(field).collect(),
    })
}

pub(super) fn read(path: &Path, text: &str) -> Result<Vec<Record>> {
    let lines: Vec<Line> =
        (1..).zip(text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r'))).collect();
    let records = lines
        .split(|line| line.1.starts_with("$$$$"))
        .filter(|lines| lines.iter().any(|line| !line.1.trim().is_empty()));
    homolog_kernels::blocks::map(records.collect(), |lines| record(path, lines))
        .into_iter()
        .collect()
}
