//! Laplacians, their polynomial filters, and coarsening.
//!
//! All three see a graph as undirected and without self-loops. Of two opposite arcs the heavier counts.

mod coarsen;
mod filter;
mod laplacian;

pub use coarsen::{Coarsening, Pooling};
pub use filter::{
    chebyshev_filter, chebyshev_gradients, fit_response, polynomial_filter, response,
};
pub use laplacian::{Laplacian, Operator, Weights};
