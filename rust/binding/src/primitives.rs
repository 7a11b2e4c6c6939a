//! The engine's pure functions.

use actum_core::Error;
use actum_core::base::json::Numbers;
use actum_core::base::time::Time;
use actum_core::base::{hash, json};
use actum_core::engine::view::Proof;
use actum_core::format::Seal;
use actum_core::format::record::action::Digest;
use actum_core::format::record::cells::parse_hash;
use actum_core::format::record::{ENVELOPE_BYTES, Scope};
use pyo3::prelude::*;

use crate::convert::Raises;
use crate::verify::parse_key;

/// The RFC 8785 form of JSON text, with big integers keeping their digits.
#[pyfunction]
fn canonicalize(text: &[u8]) -> Raises<Vec<u8>> {
    Ok(json::canonicalize(text, Numbers::Any).map_err(|error| Error::Invalid(error.to_string()))?)
}

/// The `sha256:` hash of arguments or of a result.
#[pyfunction]
fn digest(text: &[u8]) -> Raises<String> {
    Ok(Digest::of(&canonicalize(text)?).to_string())
}

/// The `hmac-sha256:` hash of a payload. `salt` is in hex.
#[pyfunction]
fn salted_digest(py: Python<'_>, salt: &str, canonical: &[u8]) -> Raises<String> {
    /// Hashing less than this is quicker than taking the interpreter's lock again.
    const DETACHED_BYTES_MIN: usize = 1 << 16;
    let salt = parse_hash(salt).ok_or_else(|| Error::invalid("salt", "write 64 hex digits"))?;
    let hash = || Digest::salted(&salt, canonical).to_string();
    Ok(if canonical.len() < DETACHED_BYTES_MIN { hash() } else { py.detach(hash) })
}

/// A time as people write it, in the form in which it is stored.
#[pyfunction]
fn parse_time(text: &str) -> Raises<String> {
    Ok(Time::parse(text).map_err(|error| Error::Invalid(error.to_string()))?.to_string())
}

fn scope(text: &str) -> Result<Scope, Error> {
    Scope::parse(text).map_err(|cause| Error::invalid("scope", cause))
}

/// A scope in the form in which it is stored.
#[pyfunction]
fn parse_scope(text: &str) -> Raises<String> {
    Ok(scope(text)?.to_string())
}

/// Whether holding one scope gives everything in another.
#[pyfunction]
fn scope_covers(held: &str, wanted: &str) -> Raises<bool> {
    Ok(scope(held)?.covers(&scope(wanted)?))
}

#[pyfunction]
fn verify_proof(
    key: &str,
    record: (u64, [u8; ENVELOPE_BYTES], Vec<[u8; 32]>),
    batch: (u64, [u8; 32], [u8; 32]),
    seal: ([u8; 4], [u8; 64]),
) -> Raises<bool> {
    let ((index, envelope, path), (size, chain_hash, root), (key_id, signature)) =
        (record, batch, seal);
    Ok(Proof { index, envelope, path, size, chain_hash, root, seal: Seal { key_id, signature } }
        .verify(&parse_key(key)?))
}

/// Names the hashing code that this machine runs.
#[pyfunction]
fn backend() -> String {
    hash::backend()
}

#[pyfunction]
fn home() -> Raises<std::path::PathBuf> {
    Ok(crate::convert::home()?)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(canonicalize, module)?)?;
    module.add_function(wrap_pyfunction!(digest, module)?)?;
    module.add_function(wrap_pyfunction!(salted_digest, module)?)?;
    module.add_function(wrap_pyfunction!(parse_time, module)?)?;
    module.add_function(wrap_pyfunction!(parse_scope, module)?)?;
    module.add_function(wrap_pyfunction!(scope_covers, module)?)?;
    module.add_function(wrap_pyfunction!(verify_proof, module)?)?;
    module.add_function(wrap_pyfunction!(backend, module)?)?;
    module.add_function(wrap_pyfunction!(home, module)?)
}
