//! Sparse matching problems in the `.dd` format.
//!
//! `p LEFT RIGHT PAIRS EDGES` gives the counts, `a ID LEFT RIGHT COST` a pair, and `e ID ID COST` an edge. In a file
//! on several graphs, `gm G H` comes before the problem of each two.

use std::path::Path;

use homolog_core::many::ManyProblem;
use homolog_core::qap::SparseProblem;
use homolog_kernels::blocks;

use crate::table::split::content_lines;
use crate::{Error, Result};

type Line<'a> = (usize, &'a str);

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty())
}

fn starts_with(line: &str, kinds: &[&str]) -> bool {
    words(line).next().is_some_and(|word| kinds.iter().any(|kind| kind.eq_ignore_ascii_case(word)))
}

/// Whether a line is a `p` or `gm` with its numbers, and not a title or an edge between nodes of such names.
fn is_heading(line: &str, kind: &str, count: usize) -> bool {
    starts_with(line, &[kind])
        && words(line).skip(1).filter(|word| word.parse::<f64>().is_ok()).count() == count
}

/// Whether the text starts as this format does.
pub(crate) fn is_dd(text: &str) -> bool {
    let mut lines =
        content_lines(text).filter(|line| !starts_with(line.1, &["c"])).take(4).enumerate();
    lines.any(|(k, (_, line))| {
        is_heading(line, "p", 4)
            || k == 0 && starts_with(line, &["p", "gm", "a"]) && words(line).count() > 2
    })
}

/// The whole numbers after a line's first word, each below its limit, and then perhaps a cost.
fn fields<const N: usize>(
    path: &Path,
    (line, text): Line,
    limits: [usize; N],
    has_cost: bool,
    form: &str,
) -> Result<([u32; N], f64)> {
    let (refuse, mut words) = (
        |problem: String, cure: String| Error::content(path, Some(line), problem, cure),
        words(text).skip(1),
    );
    let malformed = || {
        refuse(
            format!("{:?} cannot be read", text.chars().take(60).collect::<String>()),
            format!("write it as \"{form}\""),
        )
    };
    let mut found = [0; N];
    for (out, limit) in found.iter_mut().zip(limits) {
        let number: i64 = words.next().and_then(|word| word.parse().ok()).ok_or_else(malformed)?;
        let out_of_range = || {
            refuse(
                format!("{number} is out of range in \"{form}\""),
                format!("count from 0, and stay below {limit}"),
            )
        };
        *out = u32::try_from(number)
            .ok()
            .filter(|&number| (number as usize) < limit)
            .ok_or_else(out_of_range)?;
    }
    let cost = if has_cost {
        words.next().and_then(|word| word.parse().ok()).filter(|cost: &f64| cost.is_finite())
    } else {
        Some(0.0)
    };
    Ok((found, cost.filter(|_| words.next().is_none()).ok_or_else(malformed)?))
}

fn problem(path: &Path, lines: &[Line], after: Option<usize>) -> Result<SparseProblem> {
    const HEADING: &str = "p LEFT RIGHT PAIRS EDGES";
    let at = lines
        .iter()
        .position(|line| starts_with(line.1, &["p", "a", "e"]))
        .filter(|&at| starts_with(lines[at].1, &["p"]));
    let at = at.ok_or_else(|| {
        Error::content(
            path,
            after.or(lines.first().map(|line| line.0)),
            "the problem has no counts",
            format!("start it with \"{HEADING}\""),
        )
    })?;
    let [n, m, pair_count, edge_count] =
        fields(path, lines[at], [u32::MAX as usize; 4], false, HEADING)?
            .0
            .map(|count| count as usize);
    let (mut pairs, mut edges, mut seen) =
        (Vec::new(), Vec::with_capacity(edge_count.min(lines.len())), foldhash::HashMap::default());
    for &line in &lines[at + 1..] {
        match words(line.1).next().unwrap_or_default() {
            "e" | "E" => edges.push(fields(path, line, [pair_count; 2], true, "e ID ID COST")?),
            "a" | "A" => {
                let ([id, i, a], cost) =
                    fields(path, line, [pair_count, n, m], true, "a ID LEFT RIGHT COST")?;
                for (key, what) in [([id, u32::MAX], "id"), ([i, a], "pair")] {
                    if let Some(first) = seen.insert(key, line.0) {
                        return Err(Error::content(
                            path,
                            Some(line.0),
                            format!("this {what} is already on line {first}"),
                            "list each once",
                        ));
                    }
                }
                pairs.push((id, ([i, a], cost)));
            }
            // Comments, coordinates and neighbours do not change the problem.
            _ if starts_with(line.1, &["c", "i0", "i1", "n0", "n1"])
                || words(line.1).next().is_none() => {}
            word => {
                return Err(Error::content(
                    path,
                    Some(line.0),
                    format!("a line cannot start with {word:?} here"),
                    "use a, e or c, and gm before another problem",
                ));
            }
        }
    }
    for (stated, found, what) in
        [(pair_count, pairs.len(), "pairs"), (edge_count, edges.len(), "edges")]
    {
        if stated != found {
            return Err(Error::content(
                path,
                Some(lines[at].0),
                format!("it states {stated} {what}, but {found} follow"),
                "check the count, and that the file is complete",
            ));
        }
    }
    pairs.sort_unstable_by_key(|pair| pair.0);
    Ok(SparseProblem {
        shape: [n, m],
        pairs: pairs.into_iter().map(|pair| pair.1).collect(),
        edges,
    })
}

/// A file without `gm` lines is one problem on two inputs.
pub(crate) fn parse(path: &Path, text: &str) -> Result<ManyProblem> {
    let lines: Vec<Line> = content_lines(text).collect();
    let is_start =
        |line: &Line| line.1.trim_start().starts_with(['g', 'G']) && starts_with(line.1, &["gm"]);
    let mut parts: Vec<&[Line]> = lines.chunk_by(|_, next| !is_start(next)).collect();
    if parts.len() > 1
        && !is_start(&parts[0][0])
        && !parts[0].iter().any(|line| is_heading(line.1, "p", 4))
    {
        parts.remove(0);
    }
    let read = |lines: &[Line]| match is_start(&lines[0]) {
        true => Ok((
            fields(path, lines[0], [1 << 16; 2], false, "gm G H")?.0,
            lines[0].0,
            problem(path, &lines[1..], Some(lines[0].0))?,
        )),
        false => Ok(([0, 1], lines[0].0, problem(path, lines, None)?)),
    };
    let (mut sizes, mut problems, mut seen) =
        (Vec::new(), Vec::new(), foldhash::HashSet::default());
    for part in blocks::map(parts, read) {
        let (inputs, line, problem): ([u32; 2], _, _) = part.map_err(|error: Error| error)?;
        let ([g, h], refuse) = (inputs.map(|input| input as usize), |problem: String, cure| {
            Err(Error::content(path, Some(line), problem, cure))
        });
        if g == h || !seen.insert([g.min(h), g.max(h)]) {
            return refuse(
                format!("graphs {g} and {h} cannot have a problem here"),
                "give one for each two different graphs",
            );
        }
        sizes.resize(sizes.len().max(g.max(h) + 1), None);
        for (input, size) in [g, h].into_iter().zip(problem.shape) {
            if let Some(before) = sizes[input].replace(size).filter(|&before| before != size) {
                return refuse(
                    format!("graph {input} has {size} nodes here, and {before} above"),
                    "correct the counts",
                );
            }
        }
        problems.push(([g, h], problem));
    }
    Ok(ManyProblem { sizes: sizes.into_iter().map(Option::unwrap_or_default).collect(), problems })
}
