//! The digests in the inventory.

use std::io::{self, BufWriter, Write};

use serde::Serialize;
use sha2::{Digest, Sha256};

/// Half of a SHA-256 keeps the inventory small.
const BYTES: usize = 16;

/// Of a value's JSON, which is hashed as it is written: an object can be a megabyte.
pub fn digest(value: &impl Serialize) -> String {
    let mut hasher = Hasher(Sha256::new());
    // Hashing cannot fail, and our maps all have text for keys.
    let _ = serde_json::to_writer(BufWriter::new(&mut hasher), value);
    hex::encode(&hasher.0.finalize()[..BYTES])
}

struct Hasher(Sha256);

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn is_the_start_of_the_sha256_of_the_sorted_json() {
        let value = serde_json::json!({"b": 1, "a": ["x"]});
        assert_eq!(super::digest(&value), crate::plan::digest_of(&value)[..32]);
    }
}
