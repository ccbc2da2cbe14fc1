//! Values that libraries cache on a communicator or a datatype.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Result;

/// A cached value.
pub type AttributeValue = Arc<dyn Any + Send + Sync>;

/// What happens to the values under one key (MPI 4.1, section 7.7). No lock is held during a call,
/// so it may call MPI, and it may unwind.
///
/// `owner` is whatever the caller of the [`Attributes`] method gave: the C library passes its handle.
pub trait AttributeCallbacks: Send + Sync {
    /// The owner is being duplicated. Returns the duplicate's value, if it is to have one.
    fn copy(&self, owner: usize, value: &AttributeValue) -> Result<Option<AttributeValue>>;

    /// The value is being removed or replaced. An error leaves it in place.
    fn delete(&self, owner: usize, value: &AttributeValue) -> Result<()>;
}

/// The key of an attribute. Clones are the same key, which lives while any value is under it.
#[derive(Clone)]
pub struct AttributeKey(Arc<dyn AttributeCallbacks>);

impl AttributeKey {
    /// A key unlike any other.
    pub fn new(callbacks: impl AttributeCallbacks + 'static) -> Self {
        Self(Arc::new(callbacks))
    }

    fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

impl PartialEq for AttributeKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for AttributeKey {}

struct Entry {
    key: AttributeKey,
    value: AttributeValue,
    /// Its place in the order in which values were set.
    sequence: u64,
}

#[derive(Default)]
struct Entries {
    by_key: BTreeMap<usize, Entry>,
    /// The id of each entry's key, by its sequence number.
    order: BTreeMap<u64, usize>,
    next_sequence: u64,
}

impl Entries {
    /// Returns what was under the key, which must not be dropped under the lock.
    fn push(&mut self, key: AttributeKey, value: AttributeValue) -> Option<Entry> {
        let displaced = self.remove(key.id());
        self.next_sequence += 1;
        self.insert(Entry { key, value, sequence: self.next_sequence });
        displaced
    }

    fn insert(&mut self, entry: Entry) {
        self.order.insert(entry.sequence, entry.key.id());
        self.by_key.insert(entry.key.id(), entry);
    }

    fn remove(&mut self, id: usize) -> Option<Entry> {
        self.by_key.remove(&id).inspect(|entry| _ = self.order.remove(&entry.sequence))
    }

    fn remove_newest(&mut self) -> Option<Entry> {
        self.remove(*self.order.last_key_value()?.1)
    }
}

/// The attributes of one object. Each operation on one of them takes logarithmic time.
///
/// Dropping the store drops its values but calls no callback: [`clear`](Self::clear) does that.
#[derive(Default)]
pub struct Attributes(Mutex<Entries>);

impl Attributes {
    /// An empty store.
    pub const fn new() -> Self {
        Self(Mutex::new(Entries {
            by_key: BTreeMap::new(),
            order: BTreeMap::new(),
            next_sequence: 0,
        }))
    }

    /// The value under `key`.
    pub fn get(&self, key: &AttributeKey) -> Option<AttributeValue> {
        self.entries().by_key.get(&key.id()).map(|entry| entry.value.clone())
    }

    /// Puts `value` under `key`, after deleting what was there.
    pub fn set(&self, owner: usize, key: &AttributeKey, value: AttributeValue) -> Result<()> {
        self.delete(owner, key)?;
        // The callback, or another thread, may have set the key meanwhile.
        self.push(key.clone(), value);
        Ok(())
    }

    /// Deletes the value under `key`, if there is one.
    pub fn delete(&self, owner: usize, key: &AttributeKey) -> Result<()> {
        self.delete_chosen(owner, |entries| entries.remove(key.id())).map(drop)
    }

    /// Deletes every value, newest first, as freeing the owner must. Stops at a callback's error.
    pub fn clear(&self, owner: usize) -> Result<()> {
        while self.delete_chosen(owner, Entries::remove_newest)? {}
        Ok(())
    }

    /// Gives `duplicate` what the copy callbacks return, oldest first.
    ///
    /// After an error it holds the copies made so far, which the caller should [`clear`](Self::clear).
    pub fn copy_to(&self, owner: usize, duplicate: &Self) -> Result<()> {
        let entries = self.entries();
        let keys: Vec<_> =
            entries.order.values().map(|id| entries.by_key[id].key.clone()).collect();
        drop(entries);
        for key in keys {
            // An earlier callback may have deleted this one.
            let Some(value) = self.get(&key) else { continue };
            if let Some(copy) = key.0.copy(owner, &value)? {
                duplicate.push(key, copy);
            }
        }
        Ok(())
    }

    fn push(&self, key: AttributeKey, value: AttributeValue) {
        let displaced = self.entries().push(key, value);
        drop(displaced);
    }

    /// Returns whether `remove` found an entry.
    fn delete_chosen(
        &self,
        owner: usize,
        remove: impl FnOnce(&mut Entries) -> Option<Entry>,
    ) -> Result<bool> {
        // Taken out first, so that a callback which deletes its own key is not called again.
        let entry = remove(&mut self.entries());
        let mut removal = Removal { store: self, entry };
        let Some(Entry { key, value, .. }) = &removal.entry else { return Ok(false) };
        key.0.delete(owner, value)?;
        removal.entry = None;
        Ok(true)
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Puts an entry back if its delete callback fails or unwinds, unless the key has a newer value.
struct Removal<'a> {
    store: &'a Attributes,
    entry: Option<Entry>,
}

impl Drop for Removal<'_> {
    fn drop(&mut self) {
        let mut entries = self.store.entries();
        if let Some(entry) = self.entry.take_if(|it| !entries.by_key.contains_key(&it.key.id())) {
            entries.insert(entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Error, ErrorKind};

    /// Doubles even values on copy, refuses to delete 13, and logs deletions through the store itself.
    struct Logger(Arc<Attributes>, Arc<Mutex<Vec<u32>>>);

    impl AttributeCallbacks for Logger {
        fn copy(&self, _: usize, value: &AttributeValue) -> Result<Option<AttributeValue>> {
            drop(self.0.0.try_lock().expect("no lock is held during a callback"));
            Ok(number(value).is_multiple_of(2).then(|| Arc::new(2 * number(value)) as _))
        }

        fn delete(&self, owner: usize, value: &AttributeValue) -> Result<()> {
            drop(self.0.0.try_lock().expect("no lock is held during a callback"));
            if number(value) == 13 {
                return Err(Error::new(ErrorKind::Callback(owner as i32), "unlucky"));
            }
            self.1.lock().unwrap().push(number(value));
            Ok(())
        }
    }

    fn number(value: &AttributeValue) -> u32 {
        *value.downcast_ref().unwrap()
    }

    fn filled(values: [u32; 3]) -> (Arc<Attributes>, [AttributeKey; 3], Arc<Mutex<Vec<u32>>>) {
        let (store, log) = (Arc::new(Attributes::new()), Arc::default());
        let keys = values.map(|value| {
            let key = AttributeKey::new(Logger(store.clone(), Arc::clone(&log)));
            store.set(0, &key, Arc::new(value)).unwrap();
            key
        });
        (store, keys, log)
    }

    #[test]
    fn values_are_deleted_when_replaced_and_then_newest_first() {
        let (store, keys, log) = filled([1, 2, 3]);
        store.set(0, &keys[0], Arc::new(4u32)).unwrap();
        store.clear(0).unwrap();
        store.delete(0, &keys[1]).unwrap();
        assert_eq!(*log.lock().unwrap(), [1, 4, 3, 2]);
    }

    #[test]
    fn a_duplicate_gets_what_the_callbacks_give() {
        let (store, keys, _) = filled([2, 3, 4]);
        let duplicate = Attributes::new();
        store.copy_to(0, &duplicate).unwrap();
        let copies = keys.map(|key| duplicate.get(&key).as_ref().map(number));
        assert_eq!(copies, [Some(4), None, Some(8)]);
    }

    #[test]
    fn a_value_stays_if_its_callback_fails() {
        let (store, keys, _) = filled([1, 13, 3]);
        assert_eq!(store.clear(7).unwrap_err().kind(), ErrorKind::Callback(7));
        assert!(store.set(0, &keys[1], Arc::new(5u32)).is_err());
        assert_eq!(keys.map(|key| store.get(&key).as_ref().map(number)), [Some(1), Some(13), None]);
    }
}
