//! This module rewrites the repo server's requests so that the `h2` crate accepts them.
//!
//! Go's gRPC client gives the socket's path as a request's `:authority`, with `%2F` for each slash. `h2` refuses a `%`
//! there, and has no setting for it. So the value is overwritten on its way in. Nothing reads it.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const PREFACE_BYTES: usize = 24;
const FRAME_HEADER_BYTES: usize = 9;
const READ_BYTES: usize = 64 << 10;
const HEADERS_FRAME: u8 = 1;
const PADDED_FLAG: u8 = 0x08;
const PRIORITY_FLAG: u8 = 0x20;
/// This is the index of `:authority` in the static table of HPACK (RFC 7541).
const AUTHORITY_INDEX: usize = 1;
const HUFFMAN_FLAG: u8 = 0x80;

/// Copies what an HTTP/2 client sends, with a plain name as the authority of each request.
pub async fn copy(mut client: impl AsyncRead + Unpin, mut server: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = Vec::new();
    let mut next_frame = PREFACE_BYTES;
    loop {
        buffer.reserve(READ_BYTES);
        if client.read_buf(&mut buffer).await? == 0 {
            return Ok(());
        }
        while let Some(length) = buffer.get_mut(next_frame..).and_then(rewrite_frame) {
            next_frame += length;
        }
        let ready = next_frame.min(buffer.len());
        server.write_all(&buffer[..ready]).await?;
        buffer.drain(..ready);
        next_frame -= ready;
    }
}

/// Rewrites the frame at the start of `bytes` and returns its length, or `None` if more bytes are needed.
fn rewrite_frame(bytes: &mut [u8]) -> Option<usize> {
    let (&mut [high, middle, low, kind, flags, ..], rest) = bytes.split_first_chunk_mut::<FRAME_HEADER_BYTES>()?;
    let length = u32::from_be_bytes([0, high, middle, low]) as usize;
    if kind == HEADERS_FRAME {
        let payload = rest.get_mut(..length)?;
        let start = usize::from(flags & PADDED_FLAG != 0) + 5 * usize::from(flags & PRIORITY_FLAG != 0);
        // A header block that cannot be parsed here is left for `h2` to refuse.
        payload.get_mut(start..).and_then(overwrite_authority);
    }
    Some(FRAME_HEADER_BYTES + length)
}

/// Overwrites `:authority` in a header block. The new value has as many bytes as the encoded one, so no length changes.
/// It is no longer than the decoded one, so the server's header table holds all that the client expects it to.
fn overwrite_authority(block: &mut [u8]) -> Option<()> {
    let mut position = 0;
    loop {
        let (index_bits, has_value) = match block.get(position)?.leading_zeros() {
            0 => (7, false),
            1 => (6, true),
            2 => (5, false),
            _ => (4, true),
        };
        let index = integer(block, &mut position, index_bits)?;
        if !has_value {
            continue;
        }
        if index == 0 {
            let name_bytes = integer(block, &mut position, 7)?;
            position += name_bytes;
        }
        let value_start = position;
        let value_bytes = integer(block, &mut position, 7)?;
        if index == AUTHORITY_INDEX {
            block.get_mut(position..position + value_bytes)?.fill(b'a');
            block[value_start] &= !HUFFMAN_FLAG;
            return Some(());
        }
        position += value_bytes;
    }
}

/// Reads an integer of HPACK, which begins in the low `bits` of a byte.
fn integer(block: &[u8], position: &mut usize, bits: u32) -> Option<usize> {
    let mut next_byte = || {
        *position += 1;
        block.get(*position - 1).copied().map(usize::from)
    };
    let mask = (1 << bits) - 1;
    let mut value = next_byte()? & mask;
    if value < mask {
        return Some(value);
    }
    for shift in [0, 7, 14] {
        let byte = next_byte()?;
        value += (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, payload.len() as u8, kind, 4, 0, 0, 0, 1], payload].concat()
    }

    #[tokio::test]
    async fn only_the_authority_changes_however_the_bytes_arrive() {
        let long_path = [&[0x44, 0x7f, 3][..], &[b'/'; 130]].concat();
        let connection = |authority: &[u8]| {
            let headers = [b"\x83\x86", &long_path[..], b"\x40\x02te\x01x", authority, b"\xbe"].concat();
            let data = frame(0, b"\x41\x83%2F");
            [&[b'P'; PREFACE_BYTES][..], &frame(4, b""), &frame(HEADERS_FRAME, &headers), &data].concat()
        };
        let sent = connection(b"\x41\x83%2F");
        for split in 0..sent.len() {
            let (first, second) = sent.split_at(split);
            let mut received = Vec::new();
            copy(first.chain(second), &mut received).await.unwrap();
            assert_eq!(received, connection(b"\x41\x03aaa"), "{split}");
        }
    }
}
