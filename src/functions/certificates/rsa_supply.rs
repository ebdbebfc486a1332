//! New RSA keys, searched for on two cores at once.
//!
//! The time to find a key is a matter of luck, so the first of two searches ends well before a single one would. The
//! other cannot be stopped. Its key goes to the next caller, or is lost when the process ends. Which search wins says
//! nothing about its key, because each candidate prime is drawn independently of those that were rejected.

use std::cell::RefCell;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::error::Unspecified;
use aws_lc_rs::rsa::{KeyPair, KeySize};

/// More would gain little, and take cores from other renders.
const MAX_SEARCHES: usize = 2;

/// A key in PKCS #8.
type Found = Result<Vec<u8>, Unspecified>;

thread_local! {
    static SUPPLIES: RefCell<[Supply; 2]> = RefCell::new([KeySize::Rsa2048, KeySize::Rsa4096].map(Supply::new));
}

/// A key that no other caller gets.
pub fn take(size: KeySize) -> Found {
    SUPPLIES.with_borrow_mut(|supplies| {
        supplies.iter_mut().find(|supply| supply.size == size).map_or_else(|| search(size), Supply::take)
    })
}

struct Supply {
    size: KeySize,
    sender: Sender<Found>,
    receiver: Receiver<Found>,
    /// Searches, running or finished, whose keys have not been taken.
    unclaimed: usize,
}

impl Supply {
    fn new(size: KeySize) -> Self {
        let (sender, receiver) = mpsc::channel();
        Self { size, sender, receiver, unclaimed: 0 }
    }

    fn take(&mut self) -> Found {
        let found = match self.receiver.try_recv() {
            Ok(spare) => spare,
            Err(_) => {
                self.start_searches();
                if self.unclaimed == 0 {
                    return search(self.size);
                }
                self.receiver.recv().map_err(|_| Unspecified)?
            }
        };
        self.unclaimed -= 1;
        found
    }

    /// Starts fewer, or none, if the system refuses a thread.
    fn start_searches(&mut self) {
        let wanted = thread::available_parallelism().map_or(1, usize::from).min(MAX_SEARCHES);
        for _ in self.unclaimed..wanted {
            let (size, sender) = (self.size, self.sender.clone());
            if thread::Builder::new().spawn(move || sender.send(search(size))).is_ok() {
                self.unclaimed += 1;
            }
        }
    }
}

fn search(size: KeySize) -> Found {
    Ok(KeyPair::generate(size)?.as_der()?.as_ref().to_vec())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_caller_gets_a_key_of_its_own() {
        let keys: HashSet<_> = (0..4).map(|_| take(KeySize::Rsa2048).unwrap()).collect();
        let sizes: Vec<_> = keys.iter().map(|key| KeyPair::from_pkcs8(key).unwrap().public_modulus_len()).collect();
        assert_eq!(sizes, [256; 4]);
    }
}
