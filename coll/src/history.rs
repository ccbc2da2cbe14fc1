//! This rank's recent collectives, to set against a message that none of them took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use oxmpi_pml::Label;

const SLOTS: usize = 256;

/// The signatures of this rank's last few hundred calls.
pub struct History {
    /// A signature, and that XOR its call's key, so that two threads' halves never pass for a pair.
    slots: [[AtomicU64; 2]; SLOTS],
    /// The keys of the calls that have failed with a mismatch.
    failed: Mutex<Vec<u64>>,
}

impl Default for History {
    fn default() -> Self {
        Self {
            slots: [const { [const { AtomicU64::new(0) }; 2] }; SLOTS],
            failed: Mutex::default(),
        }
    }
}

impl History {
    /// Notes the call that is starting.
    #[inline(always)]
    pub fn remember(&self, call: Label) {
        let [signature, check] = self.slot(call);
        signature.store(call.signature, Relaxed);
        check.store(call.signature ^ key(call), Relaxed);
    }

    /// The signature that this rank gave the call that `step` belongs to.
    pub fn recall(&self, step: Label) -> Option<u64> {
        let [signature, check] = self.slot(step).each_ref().map(|word| word.load(Relaxed));
        (signature ^ check == key(step)).then_some(signature)
    }

    /// Notes that the call which `step` belongs to has failed with a mismatch.
    pub fn note_failure(&self, step: Label) {
        self.failed().push(key(step));
    }

    /// Whether it has.
    pub fn has_failed(&self, step: Label) -> bool {
        self.failed().contains(&key(step))
    }

    #[inline(always)]
    fn slot(&self, label: Label) -> &[AtomicU64; 2] {
        &self.slots[(label.context as usize).wrapping_add(label.tag as usize) % SLOTS]
    }

    fn failed(&self) -> MutexGuard<'_, Vec<u64>> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[inline(always)]
fn key(label: Label) -> u64 {
    label.context.rotate_left(32) ^ label.tag as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_recalled_until_its_slot_is_reused_and_never_as_another() {
        let call = |context, tag| Label { context, tag, signature: 1000 + tag as u64 };
        let history = History::default();
        assert_eq!(history.recall(call(1, 0)), None);
        (0..=SLOTS as i32).for_each(|tag| history.remember(call(1, tag)));
        let recalled =
            [(1, 0), (1, 1), (1 + SLOTS as u64, 1)].map(|(c, t)| history.recall(call(c, t)));
        assert_eq!(recalled, [None, Some(1001), None]);
    }
}
