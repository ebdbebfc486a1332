//! This module frames messages on a pipe or a socket. A frame is two lengths, then a JSON head and a body of bytes.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

type Lengths = [[u8; 8]; 2];

pub fn write(stream: &mut impl Write, head: &impl Serialize, body: &[u8]) -> io::Result<()> {
    stream.write_all(&start(head, body)?)?;
    stream.write_all(body)
}

pub async fn send(stream: &mut (impl AsyncWrite + Unpin), head: &impl Serialize, body: &[u8]) -> io::Result<()> {
    stream.write_all(&start(head, body)?).await?;
    stream.write_all(body).await
}

/// Reads a frame with no limit on its size, so the writer must be trusted.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut lengths = Lengths::default();
    stream.read_exact(lengths.as_flattened_mut())?;
    let [mut head, mut body] = buffers(lengths, usize::MAX)?;
    stream.read_exact(&mut head)?;
    stream.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&head)?, body))
}

pub async fn receive<T: DeserializeOwned>(
    stream: &mut (impl AsyncRead + Unpin),
    max_bytes: usize,
) -> io::Result<(T, Vec<u8>)> {
    let mut lengths = Lengths::default();
    stream.read_exact(lengths.as_flattened_mut()).await?;
    let [mut head, mut body] = buffers(lengths, max_bytes)?;
    stream.read_exact(&mut head).await?;
    stream.read_exact(&mut body).await?;
    Ok((serde_json::from_slice(&head)?, body))
}

/// Encodes the part of a frame that comes before its body.
fn start(head: &impl Serialize, body: &[u8]) -> io::Result<Vec<u8>> {
    let head = serde_json::to_vec(head)?;
    let lengths: Lengths = [head.len(), body.len()].map(|length| (length as u64).to_be_bytes());
    Ok([lengths.as_flattened(), &head].concat())
}

fn buffers(lengths: Lengths, max_bytes: usize) -> io::Result<[Vec<u8>; 2]> {
    let [head, body] = lengths.map(u64::from_be_bytes);
    if head.saturating_add(body) > max_bytes as u64 {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "a message is too large"));
    }
    Ok([vec![0; head as usize], vec![0; body as usize]])
}
