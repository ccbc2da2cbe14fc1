//! Hints, as ordered pairs of text.

use crate::{Error, ErrorKind, Result};

/// An `MPI_Info`: keys with values, in the order in which they were first set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Info(Vec<(String, String)>);

impl Info {
    /// The most bytes in a key.
    pub const MAX_KEY: usize = 255;
    /// The most bytes in a value.
    pub const MAX_VALUE: usize = 1024;

    /// No hints.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Sets `key`, which keeps its place if it was set before.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let position = self.position(key)?;
        if value.len() > Self::MAX_VALUE {
            let (length, most) = (value.len(), Self::MAX_VALUE);
            let message = format!("the value of {key:?} has {length} bytes: the limit is {most}");
            return Err(Error::new(ErrorKind::InfoValue, message));
        }
        self.store(position, key, value);
        Ok(())
    }

    /// The value of `key`. It is an error if no key could be spelt so.
    pub fn get(&self, key: &str) -> Result<Option<&str>> {
        Ok(self.position(key)?.map(|position| &*self.0[position].1))
    }

    /// Removes `key`, which must be set.
    pub fn delete(&mut self, key: &str) -> Result<()> {
        let position = self.position(key)?.ok_or_else(|| {
            Error::new(ErrorKind::InfoNoKey, format!("the info key {key:?} is not set"))
        })?;
        self.0.remove(position);
        Ok(())
    }

    /// Sets every key of `other`, and leaves the rest.
    pub fn update(&mut self, other: &Self) {
        for (key, value) in other.iter() {
            self.store(self.find(key), key, value);
        }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether no key is set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `MPI_Info_get_nthkey`.
    pub fn key(&self, index: usize) -> Result<&str> {
        self.0.get(index).map(|(key, _)| &**key).ok_or_else(|| {
            let message = format!("there is no key {index} in an info of {} keys", self.len());
            Error::new(ErrorKind::Argument, message)
        })
    }

    /// The keys and their values.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }

    fn find(&self, key: &str) -> Option<usize> {
        self.iter().position(|(known, _)| known == key)
    }

    fn position(&self, key: &str) -> Result<Option<usize>> {
        if !(1..=Self::MAX_KEY).contains(&key.len()) {
            let (length, most) = (key.len(), Self::MAX_KEY);
            let message = format!("an info key has {length} bytes: it needs from 1 to {most}");
            return Err(Error::new(ErrorKind::InfoKey, message));
        }
        Ok(self.find(key))
    }

    fn store(&mut self, position: Option<usize>, key: &str, value: &str) {
        match position {
            Some(position) => self.0[position].1 = value.into(),
            None => self.0.push((key.into(), value.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_order_through_changes() {
        let mut info = Info::new();
        for (key, value) in [("b", "1"), ("a", "2"), ("c", ""), ("b", "3")] {
            info.set(key, value).unwrap();
        }
        info.delete("a").unwrap();
        let mut more = Info::new();
        more.set("d", "4").unwrap();
        more.set("c", "5").unwrap();
        info.update(&more);
        assert_eq!(info.iter().collect::<Vec<_>>(), [("b", "3"), ("c", "5"), ("d", "4")]);
        assert_eq!((info.key(2), info.get("B")), (Ok("d"), Ok(None)));
    }

    #[test]
    fn each_misuse_has_its_own_kind_and_changes_nothing() {
        let mut info = Info::new();
        let text = |length| "x".repeat(length);
        assert_eq!(info.set("", "v").unwrap_err().kind(), ErrorKind::InfoKey);
        assert_eq!(info.get(&text(256)).unwrap_err().kind(), ErrorKind::InfoKey);
        assert_eq!(info.set("k", &text(1025)).unwrap_err().kind(), ErrorKind::InfoValue);
        assert_eq!(info.delete("k").unwrap_err().kind(), ErrorKind::InfoNoKey);
        assert_eq!(info.key(0).unwrap_err().kind(), ErrorKind::Argument);
        assert!(info.is_empty());
        info.set(&text(255), &text(1024)).unwrap();
    }
}
