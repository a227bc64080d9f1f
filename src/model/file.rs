//! The saved model: a signature, the format's version, the contents, and a checksum of all three.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Model;
use crate::error::{Error, Result};

const SIGNATURE: &[u8; 12] = b"polars-tice\0";
const VERSION: u32 = 1;

/// What only the caller reads.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    /// The columns and their roles.
    pub columns: String,
    /// The cells' keys.
    pub keys: Vec<u8>,
}

pub fn to_bytes(model: &Model, notes: &Notes) -> Vec<u8> {
    let head = [SIGNATURE.as_slice(), &VERSION.to_le_bytes()].concat();
    let mut bytes = postcard::to_extend(&(model, notes), head).expect("a vector has room for any model");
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
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        return Err(Error::NewerModel { version, known: VERSION });
    }
    if xxh3_64(summed) != u64::from_le_bytes(*checksum) {
        return Err(Error::DamagedModel);
    }
    let read = postcard::from_bytes::<(Model, Notes)>(contents).ok();
    read.filter(|(model, _)| model.is_valid()).ok_or(Error::DamagedModel)
}
