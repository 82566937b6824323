//! What a run found its branches, downloads and images to be, so that it means the same when it is resumed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub struct Pins {
    stored: BTreeMap<String, Value>,
    new: RefCell<BTreeMap<String, Value>>,
}

impl Pins {
    pub fn new(stored: BTreeMap<String, Value>) -> Self {
        Self { stored, new: RefCell::default() }
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.stored.get(name)?).ok()
    }

    pub fn set(&self, name: &str, value: &impl Serialize) {
        self.new.borrow_mut().insert(name.to_owned(), serde_json::json!(value));
    }

    /// Those that are yet to be stored.
    pub fn take_new(&self) -> Option<BTreeMap<String, Value>> {
        Some(self.new.take()).filter(|new| !new.is_empty())
    }
}
