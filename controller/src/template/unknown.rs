//! A stand-in for a value that only a host can tell, such as a fact or a port.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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

#[derive(Debug)]
struct Watched {
    context: Value,
    met_unknown: AtomicBool,
}

impl Object for Watched {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let value = self.context.get_item(key).ok().filter(|value| !value.is_undefined())?;
        self.met_unknown.fetch_or(holds_unknown(&value), Ordering::Relaxed);
        Some(value)
    }
}

/// The result, if `evaluate` reached it without reading an unknown value, as `a if true else b` does.
pub fn avoiding_unknowns(context: Value, evaluate: impl FnOnce(Value) -> Option<Value>) -> Option<Value> {
    let watched = Arc::new(Watched { context, met_unknown: AtomicBool::new(false) });
    evaluate(Value::from_dyn_object(watched.clone())).filter(|_| !watched.met_unknown.load(Ordering::Relaxed))
}
