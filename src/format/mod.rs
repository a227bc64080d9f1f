//! The saved model: a signature, the format's version, the contents, and a checksum of all three.
//!
//! Format 2 holds the plain records of `model` and `forest`, in MessagePack with their fields' names. A field that is added
//! later needs only a default. `reference` specifies how the records score a row.

pub mod forest;
#[cfg(test)]
mod forest_tests;
mod forest_v1;
pub mod model;
mod model_v1;
#[cfg(test)]
mod reference;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::{Error, Result};
use crate::model::Model;
use model::ModelRecord;
use model_v1::ModelV1;

const SIGNATURE: &[u8; 12] = b"polars-tice\0";
const VERSION: u32 = 2;

/// What only the caller reads.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    /// The columns and their roles.
    pub columns: String,
    /// The cells' keys.
    pub keys: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    model: ModelRecord,
    notes: Notes,
}

pub fn to_bytes(model: &Model, notes: Notes) -> Vec<u8> {
    let mut bytes = [SIGNATURE.as_slice(), &VERSION.to_le_bytes()].concat();
    let contents = Contents { model: model.into(), notes };
    rmp_serde::encode::write_named(&mut bytes, &contents).expect("a vector has room for any model");
    bytes.extend(xxh3_64(&bytes).to_le_bytes());
    bytes
}

pub fn from_bytes(bytes: &[u8]) -> Result<(Model, Notes)> {
    if !bytes.starts_with(SIGNATURE) {
        return Err(Error::NotAModel);
    }
    let (summed, checksum) = bytes.split_last_chunk().ok_or(Error::DamagedModel)?;
    let rest = summed.get(SIGNATURE.len()..).and_then(<[u8]>::split_first_chunk);
    let (version, contents) = rest.ok_or(Error::DamagedModel)?;
    let contents = match u32::from_le_bytes(*version) {
        version if version > VERSION => return Err(Error::NewerModel { version, known: VERSION }),
        _ if xxh3_64(summed) != u64::from_le_bytes(*checksum) => None,
        1 => postcard::from_bytes(contents)
            .ok()
            .map(|(model, notes): (ModelV1, Notes)| Contents { model: model.converted(&notes), notes }),
        _ => rmp_serde::from_slice(contents).ok(),
    };
    let Contents { model, notes } = contents.ok_or(Error::DamagedModel)?;
    Ok((model.try_into()?, notes))
}
