//! This module holds downloads in memory, with one limit on all of them together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use super::Problem;

#[derive(Clone)]
pub struct MemoryBudget {
    max_bytes: usize,
    held_bytes: Arc<AtomicUsize>,
}

/// A buffer counts against its budget until the last copy of its bytes is dropped.
pub struct Buffer {
    content: Vec<u8>,
    budget: MemoryBudget,
}

impl MemoryBudget {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, held_bytes: Arc::default() }
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes.load(Ordering::Relaxed)
    }

    pub fn buffer(&self) -> Buffer {
        Buffer { content: Vec::new(), budget: self.clone() }
    }
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.content.len()
    }

    pub fn push(&mut self, chunk: &[u8]) -> Result<(), Problem> {
        let MemoryBudget { max_bytes, held_bytes } = &self.budget;
        let grow = |held: usize| (held + chunk.len() <= *max_bytes).then_some(held + chunk.len());
        held_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow).map_err(|_| Problem::Busy(*max_bytes))?;
        self.content.extend_from_slice(chunk);
        Ok(())
    }

    pub fn into_bytes(mut self) -> Bytes {
        self.content.shrink_to_fit();
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.content
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.budget.held_bytes.fetch_sub(self.content.len(), Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_count_until_their_last_copy_is_dropped() {
        let budget = MemoryBudget::new(4);
        let mut first = budget.buffer();
        first.push(b"abc").unwrap();
        let copy = first.into_bytes().slice(1..);
        assert!(budget.buffer().push(b"de").is_err());
        drop(copy);
        assert!(budget.buffer().push(b"defg").is_ok());
    }
}
