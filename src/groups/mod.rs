//! Whole tables: passes over chunks of rows, cells that learn from one another, and sums of cells.

mod bands;
pub mod borrow;
pub mod cell;
pub mod census;
mod chunk;
pub mod fit;
mod naming;
pub mod placer;
pub mod plan;
mod pool;
mod repeats;
mod shared;
pub mod sum;
mod tally;
pub mod verify;

pub use chunk::{Chunk, ids};
