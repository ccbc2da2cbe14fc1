//! Values that libraries cache on a communicator or a datatype.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Result;

/// A cached value.
pub type AttributeValue = Arc<dyn Any + Send + Sync>;

/// What happens to the values under one key. No lock is held during a call, so it may call MPI.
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
}

impl PartialEq for AttributeKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for AttributeKey {}

type Entry = (AttributeKey, AttributeValue);

/// The attributes of one object, oldest first.
///
/// Dropping the store drops its values but calls no callback: [`clear`](Self::clear) does that.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<Entry>>);

impl Attributes {
    /// An empty store.
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// The value under `key`.
    pub fn get(&self, key: &AttributeKey) -> Option<AttributeValue> {
        self.entries().iter().find(|(known, _)| known == key).map(|(_, value)| value.clone())
    }

    /// Puts `value` under `key`, after deleting what was there.
    pub fn set(&self, owner: usize, key: &AttributeKey, value: AttributeValue) -> Result<()> {
        self.delete(owner, key)?;
        let mut entries = self.entries();
        // The callback, or another thread, may have set the key meanwhile.
        let displaced = take(&mut entries, |(known, _)| known == key);
        entries.push((key.clone(), value));
        drop(entries);
        drop(displaced);
        Ok(())
    }

    /// Deletes the value under `key`, if there is one.
    pub fn delete(&self, owner: usize, key: &AttributeKey) -> Result<()> {
        self.delete_newest(owner, |(known, _)| known == key).map(drop)
    }

    /// Deletes every value, newest first, as freeing the owner must. Stops at a callback's error.
    pub fn clear(&self, owner: usize) -> Result<()> {
        while self.delete_newest(owner, |_| true)? {}
        Ok(())
    }

    /// Gives `duplicate` what the copy callbacks return, oldest first.
    ///
    /// After an error it holds the copies made so far, which the caller should [`clear`](Self::clear).
    pub fn copy_to(&self, owner: usize, duplicate: &Self) -> Result<()> {
        let keys: Vec<_> = self.entries().iter().map(|(key, _)| key.clone()).collect();
        for key in keys {
            // An earlier callback may have deleted this one.
            let Some(value) = self.get(&key) else { continue };
            if let Some(copy) = key.0.copy(owner, &value)? {
                duplicate.entries().push((key, copy));
            }
        }
        Ok(())
    }

    /// Returns whether there was such an entry.
    fn delete_newest(&self, owner: usize, wanted: impl Fn(&Entry) -> bool) -> Result<bool> {
        // Taken out first, so that a callback which deletes its own key is not called again.
        let Some((position, (key, value))) = take(&mut self.entries(), wanted) else {
            return Ok(false);
        };
        let outcome = key.0.delete(owner, &value);
        if outcome.is_err() {
            let mut entries = self.entries();
            if entries.iter().all(|(known, _)| *known != key) {
                let position = position.min(entries.len());
                entries.insert(position, (key, value));
            }
        }
        outcome.map(|()| true)
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn take(entries: &mut Vec<Entry>, wanted: impl Fn(&Entry) -> bool) -> Option<(usize, Entry)> {
    entries.iter().rposition(wanted).map(|position| (position, entries.remove(position)))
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
