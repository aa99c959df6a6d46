//! Point sets, and the graphs that join near points.

use homolog_kernels::blocks;
use ndarray::ArrayView2;

use super::{Attribute, Graph, GraphParts, Tree};
use crate::error::{Error, Result, require, require_finite};

/// Which points are joined.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Neighbourhood {
    /// The Delaunay triangulation in the plane, and the 8 nearest neighbours in other dimensions.
    Delaunay,
    /// Each point and this many of its nearest neighbours.
    Nearest(usize),
    /// Every pair.
    Complete,
}

/// Points with finite coordinates, and optional names and attributes.
#[derive(Clone, Debug, PartialEq)]
pub struct Points {
    pub(crate) dimension: usize,
    pub(crate) coordinates: Vec<f64>,
    pub names: Option<Vec<String>>,
    pub attributes: Vec<Attribute>,
}

impl Points {
    /// One point for each row.
    pub fn new(rows: ArrayView2<f64>) -> Result<Self> {
        let dimension = rows.ncols();
        if dimension == 0 {
            return Err(Error::invalid(
                "points",
                "there are no coordinates",
                "give a column for each axis",
            ));
        }
        require_finite("points", dimension, rows.iter().copied())?;
        let coordinates = rows.iter().copied().collect();
        Ok(Self { dimension, coordinates, names: None, attributes: Vec::new() })
    }

    pub fn len(&self) -> usize {
        self.coordinates.len() / self.dimension
    }

    pub fn is_empty(&self) -> bool {
        self.coordinates.is_empty()
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn point(&self, index: usize) -> &[f64] {
        &self.coordinates[index * self.dimension..][..self.dimension]
    }

    /// The points moved and scaled into the cube [−1, 1], with the centre and the unit that undo it.
    pub(crate) fn normalised(&self) -> (Self, Vec<f64>, f64) {
        let mut centre = vec![0.0; self.dimension];
        for (at, value) in self.coordinates.iter().enumerate() {
            centre[at % self.dimension] += value / self.len() as f64;
        }
        let offsets = || self.coordinates.iter().zip(centre.iter().cycle()).map(|(v, c)| v - c);
        let unit = offsets().map(f64::abs).fold(0.0, f64::max);
        let unit = if unit > 0.0 { unit } else { 1.0 };
        let coordinates = offsets().map(|offset| offset / unit).collect();
        (Self { coordinates, ..self.clone() }, centre, unit)
    }

    pub(crate) fn squared_distance(&self, index: usize, to: &[f64]) -> f64 {
        self.point(index).iter().zip(to).map(|(a, b)| (a - b) * (a - b)).sum()
    }

    /// For each of the points `from`, the squared distances and indices of its `count` nearest others.
    pub(crate) fn nearest(&self, from: &[usize], count: usize) -> Vec<Vec<(f64, usize)>> {
        let tree = (!from.is_empty()).then(|| Tree::new(self));
        let parts =
            blocks::map(from.chunks(256).zip(tree.iter().cycle()).collect(), |(from, tree)| {
                from.iter().map(|&u| tree.neighbours(self, u, count)).collect::<Vec<_>>()
            });
        parts.into_iter().flatten().collect()
    }

    fn nearest_edges(&self, from: Vec<usize>, count: usize) -> Vec<[usize; 2]> {
        if count >= self.len() {
            let star = |u: usize| (0..self.len()).filter(move |&v| v != u).map(move |v| [u, v]);
            return from.into_iter().flat_map(star).collect();
        }
        let stars = self.nearest(&from, count).into_iter().zip(from);
        stars.flat_map(|(near, u)| near.into_iter().map(move |(_, v)| [u, v])).collect()
    }

    fn delaunay_edges(&self) -> Vec<[usize; 2]> {
        let plane = self.coordinates.chunks(2).map(|p| delaunator::Point { x: p[0], y: p[1] });
        let corners = delaunator::triangulate(&plane.collect::<Vec<_>>()).triangles;
        let sides = corners.chunks(3).flat_map(|t| [[t[0], t[1]], [t[1], t[2]], [t[2], t[0]]]);
        let mut edges: Vec<_> = sides.collect();
        // A triangulation leaves out repeated points, and all points of a line.
        let mut joined = vec![false; self.len()];
        corners.iter().for_each(|&corner| joined[corner] = true);
        edges.extend(self.nearest_edges((0..self.len()).filter(|&u| !joined[u]).collect(), 4));
        edges
    }
}

impl Graph {
    /// The pixels of an image, row by row, each joined to its 8 nearest as [`Self::weighted_neighbours`] does.
    pub fn grid([rows, columns]: [usize; 2]) -> Result<Self> {
        crate::memory::reserve(1200.0 * rows as f64 * columns as f64, || {
            format!("a grid of {rows} × {columns}")
        })?;
        let pixel = |(at, axis): (usize, usize)| [at % columns, at / columns][axis] as f64;
        Self::weighted_neighbours(
            &Points::new(ndarray::Array2::from_shape_fn((rows * columns, 2), pixel).view())?,
            8,
        )
    }

    /// Joins each point to its `count` nearest, with the weight exp(−distance²/σ²), where σ is the mean
    /// distance to the last of them.
    pub fn weighted_neighbours(points: &Points, count: usize) -> Result<Self> {
        let (points, n) = (points.normalised().0, points.len());
        require(count > 0, "k", count, "at least one neighbour")?;
        crate::memory::reserve(150.0 * n as f64 * count.min(n) as f64, || {
            format!("a graph on {n} points")
        })?;
        let stars = points.nearest(&(0..n).collect::<Vec<_>>(), count);
        let reach =
            crate::statistics::mean(stars.iter().filter_map(|near| Some(near.last()?.0.sqrt())));
        // An outlier keeps its edges, however light.
        let weight =
            |square: f64| (-square / (reach * reach).max(f64::MIN_POSITIVE)).exp().max(1e-30);
        let arcs = stars
            .iter()
            .enumerate()
            .flat_map(|(u, near)| near.iter().map(move |&(square, v)| ([u, v], weight(square))));
        let (edges, weights) = arcs.unzip();
        GraphParts {
            node_count: n,
            edges,
            directed: Some(false),
            weights: Some(weights),
            names: points.names,
            node_attributes: points.attributes,
            edge_attributes: Vec::new(),
        }
        .build()
    }

    /// Joins near points. Each edge has the attribute `length`, in units of the median edge, so the
    /// graph does not depend on the position, rotation or units of the points.
    pub fn from_points(points: &Points, neighbourhood: Neighbourhood) -> Result<Self> {
        let (points, n) = (points.normalised().0, points.len());
        let count = match neighbourhood {
            Neighbourhood::Delaunay => 8,
            Neighbourhood::Nearest(count) => count,
            Neighbourhood::Complete => n.max(1),
        };
        require(count > 0, "k", count, "at least one neighbour")?;
        let bytes = 150.0 * n as f64 * count.min(n) as f64;
        crate::memory::reserve(bytes, || format!("a graph on {n} points"))?;
        let mut edges = if neighbourhood == Neighbourhood::Delaunay && points.dimension == 2 {
            points.delaunay_edges()
        } else {
            points.nearest_edges((0..n).collect(), count)
        };
        edges.iter_mut().for_each(|edge| edge.sort_unstable());
        edges.sort_unstable();
        edges.dedup();

        let length = |&[u, v]: &[usize; 2]| points.squared_distance(u, points.point(v)).sqrt();
        let mut lengths: Vec<f64> = edges.iter().map(length).collect();
        let unit = crate::statistics::median(lengths.iter().copied().filter(|&l| l > 0.0));
        lengths.iter_mut().for_each(|length| *length /= unit.unwrap_or(1.0));
        GraphParts {
            node_count: n,
            edges,
            directed: Some(false),
            weights: None,
            names: points.names,
            node_attributes: points.attributes,
            edge_attributes: vec![Attribute::numeric("length", 1, lengths)],
        }
        .build()
    }
}
