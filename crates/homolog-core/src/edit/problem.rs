//! Edit distance as a matching problem. Deleting one graph and inserting the other has a fixed cost, and
//! every pair of nodes, and of edges between them, gains some of it back.

use super::costs::{Link, Shape};
use super::{Edit, Editor};
use crate::matching::NONE;

/// Rows are the nodes of the smaller graph, and each takes a column.
pub(super) struct Problem<'a> {
    pub editor: &'a Editor,
    pub rows: &'a Shape,
    pub columns: &'a Shape,
    /// The rows are the right graph's.
    flipped: bool,
    /// The cost with no pairs.
    pub ceiling: f64,
}

/// How many values two sorted lists share.
fn shared(a: &[u32], b: &[u32]) -> f64 {
    let (mut i, mut j, mut count) = (0, 0, 0u32);
    while let Some((x, y)) = a.get(i).zip(b.get(j)) {
        (i, j, count) =
            (i + usize::from(x <= y), j + usize::from(y <= x), count + u32::from(x == y));
    }
    count.into()
}

impl<'a> Problem<'a> {
    /// Both are directed, or neither.
    pub fn new(editor: &'a Editor, [left, right]: [&'a Shape; 2]) -> Self {
        let alone = |side: usize, shape: &Shape| {
            let kinds = [&editor.nodes, &editor.edges].into_iter().zip(&shape.sorted);
            kinds
                .map(|(tariff, labels)| {
                    labels.iter().map(|&label| tariff.alone(side, label)).sum::<f64>()
                })
                .sum::<f64>()
        };
        let flipped = left.len() > right.len();
        let (rows, columns) = if flipped { (right, left) } else { (left, right) };
        Self { editor, rows, columns, flipped, ceiling: alone(0, left) + alone(1, right) }
    }

    /// A row's item and a column's, as left and right.
    #[inline]
    pub fn sided<T>(&self, row: T, column: T) -> [T; 2] {
        if self.flipped { [column, row] } else { [row, column] }
    }

    #[inline]
    pub fn edge_gain(&self, row_label: u32, column_label: u32) -> f64 {
        self.editor.edges.gain(self.sided(row_label, column_label)).max(0.0)
    }

    /// With that of their loops. Columns past the last node stand for deletion.
    pub fn node_gain(&self, row: usize, column: usize) -> f64 {
        let Some(&label) = self.columns.labels.get(column) else { return 0.0 };
        let loops = self.rows.loops[row].zip(self.columns.loops[column]);
        self.editor.nodes.gain(self.sided(self.rows.labels[row], label))
            + loops.map_or(0.0, |(a, b)| self.edge_gain(a, b))
    }

    /// What one link of a row gains, if the row takes `column` and the link's other end its partner.
    #[inline]
    pub fn link_gain(&self, link: &Link, column: usize, partners: &[u32]) -> f64 {
        let found = self.columns.label_between(
            column,
            partners[link.other as usize] as usize,
            link.incoming,
        );
        found.map_or(0.0, |label| self.edge_gain(link.label, label))
    }

    /// The gain of a whole answer, given that of each pair of nodes.
    pub fn gain(&self, partners: &[u32], node_gain: impl Fn(usize, usize) -> f64) -> f64 {
        let own = |(row, &column): (usize, &u32)| {
            let later = self.rows.links(row).iter().filter(|link| link.other as usize > row);
            node_gain(row, column as usize)
                + later.map(|link| self.link_gain(link, column as usize, partners)).sum::<f64>()
        };
        partners.iter().enumerate().map(own).sum()
    }

    /// No answer gains more, by the counts of the labels and by the degrees alone.
    pub fn quick_bound(&self) -> f64 {
        let (a, b, [nodes, edges]) = (
            &self.rows.sorted,
            &self.columns.sorted,
            [self.editor.nodes.most_gain, self.editor.edges.most_gain],
        );
        let kept =
            (a[2].iter().zip(&b[2]).map(|(a, b)| u64::from(*a.min(b))).sum::<u64>() / 2) as f64;
        nodes[0] * a[0].len() as f64
            + nodes[1] * shared(&a[0], &b[0])
            + edges[0] * kept
            + edges[1] * shared(&a[1], &b[1]).min(kept)
    }

    /// Pairs the nodes of each label by falling degree, and then the rest. It takes no time at any size.
    pub fn quick_answer(&self) -> Vec<u32> {
        let [rows, mut columns] = [self.rows, self.columns].map(|shape| {
            let mut order: Vec<_> = (0..shape.len())
                .map(|u| (shape.labels[u], usize::MAX - shape.links(u).len(), u as u32))
                .collect();
            order.sort_unstable();
            order.into_iter().peekable()
        });
        let (mut partners, mut spare) = (vec![NONE; self.rows.len()], Vec::new());
        for (label, _, row) in rows {
            spare.extend(std::iter::from_fn(|| columns.next_if(|column| column.0 < label)));
            partners[row as usize] =
                columns.next_if(|column| column.0 == label).map_or(NONE, |column| column.2);
        }
        partners
            .iter_mut()
            .filter(|column| **column == NONE)
            .zip(spare.into_iter().chain(columns))
            .for_each(|(out, column)| *out = column.2);
        partners
    }

    /// The `[left, right]` pairs, by the left one.
    pub fn pairs(&self, partners: &[u32]) -> Vec<[usize; 2]> {
        let real =
            partners.iter().enumerate().filter(|pair| (*pair.1 as usize) < self.columns.len());
        let mut pairs: Vec<_> =
            real.map(|(row, &column)| self.sided(row, column as usize)).collect();
        pairs.sort_unstable();
        pairs
    }

    /// The edits that turn the left graph into the right one, if these pairs of nodes stay.
    pub fn edits(&self, pairs: &[[usize; 2]]) -> Vec<Edit> {
        let (shapes, mut edits) = (self.sided(self.rows, self.columns), Vec::new());
        let mut partners = shapes.map(|shape| vec![None; shape.len()]);
        pairs.iter().for_each(|&[u, v]| (partners[0][u], partners[1][v]) = (Some(v), Some(u)));
        for (side, (own, other)) in
            [(shapes[0], shapes[1]), (shapes[1], shapes[0])].into_iter().enumerate()
        {
            let nodes = (0..own.len()).map(|u| (false, [u, u], own.labels[u]));
            for (is_edge, ends, label) in
                nodes.chain(own.edges().map(|(ends, label)| (true, ends, label)))
            {
                let tariff = if is_edge { &self.editor.edges } else { &self.editor.nodes };
                let image =
                    partners[side][ends[0]].zip(partners[side][ends[1]]).and_then(|(u, v)| {
                        let found = if is_edge {
                            other.label_between(u, v, false)?
                        } else {
                            other.labels[u]
                        };
                        let labels = if side == 0 { [label, found] } else { [found, label] };
                        (!is_edge || tariff.gain(labels) >= 0.0).then_some(([u, v], labels))
                    });
                edits.extend(match (side, image) {
                    (0, None) => Some(Edit {
                        is_edge,
                        left: Some(ends),
                        right: None,
                        cost: tariff.alone(0, label),
                    }),
                    (_, None) => Some(Edit {
                        is_edge,
                        left: None,
                        right: Some(ends),
                        cost: tariff.alone(1, label),
                    }),
                    (0, Some((image, labels))) if labels[0] != labels[1] => Some(Edit {
                        is_edge,
                        left: Some(ends),
                        right: Some(image),
                        cost: tariff.substitute(labels),
                    }),
                    _ => None,
                });
            }
        }
        // Edges go before their nodes do, and come after them.
        edits.sort_by_key(|edit| {
            if edit.right.is_none() {
                1 - u8::from(edit.is_edge)
            } else {
                2 + u8::from(edit.is_edge)
            }
        });
        edits
    }
}
