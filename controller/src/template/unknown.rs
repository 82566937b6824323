//! A stand-in for a value that only a host can tell, such as a fact or a port.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};

#[derive(Debug)]
struct Unknown(String);

impl Object for Unknown {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(unknown(&format!("{}.{key}", self.0)))
    }

    fn render(self: &Arc<Self>, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "<{}>", self.0)
    }
}

/// Shows as `<name>`.
pub fn unknown(name: &str) -> Value {
    Value::from_object(Unknown(name.to_owned()))
}

pub fn is_unknown(value: &Value) -> bool {
    value.downcast_object_ref::<Unknown>().is_some()
}

pub fn holds_unknown(value: &Value) -> bool {
    let mut keys = value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq => keys.any(|item| holds_unknown(&item)),
        ValueKind::Map => keys.any(|key| value.get_item(&key).is_ok_and(|item| holds_unknown(&item))),
        _ => is_unknown(value),
    }
}
