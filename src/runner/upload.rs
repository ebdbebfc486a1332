//! This module receives a request's archive, and unpacks it into the store while it arrives.

use std::io::{self, BufRead, Read};
use std::mem;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use futures::{Stream, TryStreamExt};
use tokio::sync::mpsc;

use super::Runner;
use super::store::StoredTree;
use crate::source::{ArchiveError, Error};

/// Argo CD sends 1 KiB at a time, which is too little to wake another thread for.
const BATCH_BYTES: usize = 128 << 10;
const BATCHES_IN_FLIGHT: usize = 4;

#[derive(Clone, Copy)]
pub enum Packing {
    Tar,
    GzippedTar,
}

/// Explains why a request's files are not in the store.
pub enum UploadError {
    /// The same files would be refused again.
    Refused(Error),
    /// The transfer or the disk has failed.
    Lost(Error),
}

/// Reads `chunks` to their end even if the archive is refused, because Argo CD takes no answer before that.
pub async fn receive(
    runner: &Arc<Runner>,
    chunks: impl Stream<Item = Result<Bytes, Error>>,
    packing: Packing,
) -> Result<StoredTree, UploadError> {
    let (sender, receiver) = mpsc::channel(BATCHES_IN_FLIGHT);
    let max_bytes = runner.max_repository_bytes;
    let unpacked = runner.with_store(move |store| {
        let archive = Batches { receiver, current: io::Cursor::default() };
        Ok(match packing {
            Packing::Tar => store.unpack(archive, max_bytes),
            Packing::GzippedTar => {
                store.unpack(io::BufReader::with_capacity(BATCH_BYTES, MultiGzDecoder::new(archive)), max_bytes)
            }
        })
    });
    let (forwarded, unpacked) = tokio::join!(forward(chunks, sender), unpacked);
    forwarded.map_err(UploadError::Lost)?;
    unpacked.unwrap_or_else(|error| Err(ArchiveError::NotStored(error))).map_err(explain)
}

async fn forward(chunks: impl Stream<Item = Result<Bytes, Error>>, sender: mpsc::Sender<Vec<u8>>) -> Result<(), Error> {
    let mut chunks = pin!(chunks);
    let mut batch = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        batch.extend_from_slice(&chunk);
        if batch.len() >= BATCH_BYTES {
            // The reader is gone once it has seen the archive's end, or has refused it.
            let _ = sender.send(mem::take(&mut batch)).await;
        }
    }
    let _ = sender.send(batch).await;
    Ok(())
}

fn explain(problem: ArchiveError) -> UploadError {
    let error = Error::at("the repository's archive", &problem);
    match problem {
        ArchiveError::TooLarge(_) => UploadError::Refused(
            error.help("raise --max-repository, or have Argo CD send less with --plugin-tar-exclude"),
        ),
        ArchiveError::LeavesRoot(_) | ArchiveError::Damaged(_) => UploadError::Refused(error),
        ArchiveError::NotStored(_) => UploadError::Lost(error.help("give the runner's --state-dir more room")),
    }
}

/// Lets a blocking thread read the bytes that the connection's task sends.
struct Batches {
    receiver: mpsc::Receiver<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
}

impl BufRead for Batches {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.current.fill_buf()?.is_empty() {
            self.current = io::Cursor::new(self.receiver.blocking_recv().unwrap_or_default());
        }
        self.current.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.current.consume(bytes);
    }
}

impl Read for Batches {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.current.read(buffer)
    }
}
