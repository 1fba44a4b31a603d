//! Makes checksums right, which a fuzzer would never get past.

use recio_format::{checksum, frame, recx};

pub fn framed(payload: &[u8]) -> Vec<u8> {
    let mut frames = Vec::new();
    let emit = |piece: &[u8]| std::io::Write::write_all(&mut frames, piece);
    frame::encode(payload, emit).unwrap();
    frames
}

pub fn sign_recx(bytes: &mut [u8]) {
    if bytes.len() >= recx::HEADER_LEN {
        let table = bytes.get(recx::table_start(bytes) as usize..);
        let sum = checksum(table.unwrap_or_default());
        bytes[32..36].copy_from_slice(&sum.to_le_bytes());
        let sum = checksum(&bytes[..36]);
        bytes[36..40].copy_from_slice(&sum.to_le_bytes());
    }
}
