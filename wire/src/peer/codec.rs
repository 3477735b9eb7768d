//! The one place where peer messages and Raft entries turn into bytes.

use std::io;

use bincode::config::Config;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

fn config() -> impl Config {
    bincode::config::standard().with_limit::<MAX_MESSAGE_BYTES>()
}

pub fn encode_into(message: &impl Serialize, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(message, out, config()).expect("messages are plain data");
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut out = Vec::new();
    encode_into(message, &mut out);
    out
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    match bincode::serde::decode_from_slice(bytes, config()) {
        Ok((message, used)) if used == bytes.len() => Ok(message),
        Ok(_) => Err(io::Error::new(io::ErrorKind::InvalidData, "bytes are left over after a message")),
        Err(error) => Err(io::Error::new(io::ErrorKind::InvalidData, error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::peer::{Hello, Pairing, Purpose};
    use crate::topology::ClusterId;

    #[test]
    fn the_encoding_is_pinned() {
        let pairing = Pairing { epoch: 300, primary: 2, replica: 70_000 };
        let hello = Hello { cluster: Some(ClusterId(7)), purpose: Purpose::Log(pairing) };
        let golden = [1, 7, 5, 251, 44, 1, 2, 252, 112, 17, 1, 0];
        assert_eq!(encode(&hello), golden);
        assert_eq!(decode::<Hello>(&golden).unwrap(), hello);
    }

    #[test]
    fn a_false_length_and_trailing_bytes_are_refused() {
        assert!(decode::<String>(&[253, 0, 0, 0, 0, 1, 0, 0, 0]).is_err());
        assert!(decode::<u8>(&[1, 2]).is_err());
    }
}
