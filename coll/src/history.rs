//! This rank's recent collectives, to set against a message that none of them took.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use oxmpi_pml::Label;
use oxmpi_progress::host::HostOwned;

use crate::signature::Signature;

const SLOTS: usize = 256;
const EMPTY_SLOTS: usize = 32;

/// The signatures of this rank's last few hundred calls.
#[derive(Default)]
pub struct History {
    /// What a guest records too.
    pub calls: HostOwned<Calls>,
    /// The keys of the calls that have failed with a mismatch.
    failed: Mutex<Vec<u64>>,
}

#[derive(Default)]
#[repr(C)]
pub struct Calls {
    numbered: Slots<SLOTS>,
    /// Calls of no bytes have no number, so they are filed by communicator and kind.
    empty: Slots<EMPTY_SLOTS>,
}

/// Each is a signature, and that XOR its key, so that two threads' halves never pass for a pair.
#[repr(transparent)]
struct Slots<const N: usize>([[AtomicU64; 2]; N]);

impl<const N: usize> Default for Slots<N> {
    fn default() -> Self {
        Self([const { [const { AtomicU64::new(0) }; 2] }; N])
    }
}

impl<const N: usize> Slots<N> {
    #[inline(always)]
    fn store(&self, label: Label) {
        let [signature, check] = self.slot(label);
        signature.store(label.signature, Relaxed);
        check.store(label.signature ^ key(label), Relaxed);
    }

    fn load(&self, label: Label) -> Option<u64> {
        let [signature, check] = self.slot(label).each_ref().map(|word| word.load(Relaxed));
        (signature ^ check == key(label)).then_some(signature)
    }

    #[inline(always)]
    fn slot(&self, label: Label) -> &[AtomicU64; 2] {
        &self.0[(label.context as usize).wrapping_add(label.tag as usize) % N]
    }
}

impl History {
    /// Notes the call that is starting.
    #[inline(always)]
    pub fn remember(&self, call: Label) {
        self.calls.numbered.store(call);
    }

    /// The signature that this rank gave the call that `step` belongs to.
    pub fn recall(&self, step: Label) -> Option<u64> {
        self.calls.numbered.load(step)
    }

    #[inline(never)]
    pub(crate) fn remember_empty(&self, context: u64, signature: Signature) {
        self.calls.empty.store(by_kind(context, signature));
    }

    /// The signature of this rank's last call of no bytes with the kind and communicator of `step`.
    pub fn recall_empty(&self, step: Label) -> Option<u64> {
        self.calls.empty.load(by_kind(step.context, Signature(step.signature)))
    }

    /// Notes that the call which `step` belongs to has failed with a mismatch.
    pub fn note_failure(&self, step: Label) {
        self.failed().push(key(step));
    }

    /// Whether it has.
    pub fn has_failed(&self, step: Label) -> bool {
        self.failed().contains(&key(step))
    }

    fn failed(&self) -> MutexGuard<'_, Vec<u64>> {
        self.failed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[inline(always)]
fn key(label: Label) -> u64 {
    label.context.rotate_left(32) ^ label.tag as u64
}

fn by_kind(context: u64, signature: Signature) -> Label {
    let tag = signature.call().map_or(-1, |(kind, _)| kind as i32);
    Label { context, tag, signature: signature.0 }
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
