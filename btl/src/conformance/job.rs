//! The transports of a whole job, opened in one process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::{Directory, Fault, Identity, Opened, Rank, Transport};

#[derive(Default)]
struct Cards(Mutex<Vec<Vec<u8>>>);

impl Cards {
    fn lock(&self) -> MutexGuard<'_, Vec<Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Directory for Cards {
    fn card(&self, _: &str, peer: Rank) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.lock().get(peer as usize).cloned())
    }

    fn host(&self, _: Rank) -> String {
        "localhost".into()
    }

    fn warn(&self, message: &str) {
        panic!("unexpected warning: {message}");
    }
}

/// Has `open` open the transport of each of `size` ranks, and publishes their cards.
///
/// # Panics
/// If one cannot be opened, or later gives a warning.
pub fn open_job(
    size: u32,
    open: impl Fn(Identity, Arc<dyn Directory>) -> Result<Opened, Fault>,
) -> Vec<Box<dyn Transport>> {
    let cards = Arc::new(Cards::default());
    let open = |rank| {
        let opened = open(Identity { rank, size, secret: [9; 16] }, cards.clone());
        let Opened { card, transport } = opened.unwrap_or_else(|fault| panic!("{fault}"));
        cards.lock().push(card);
        transport
    };
    (0..size).map(open).collect()
}
