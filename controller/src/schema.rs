//! JSON Schemas of the files that users write, from the types that read them.

use anyhow::Result;
use itertools::Itertools;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::definitions::{self, Definition, explain};
use crate::health::LimitsFile;
use crate::inventory::HostsFile;
use crate::library::Library;
use crate::plan::{BenchmarkKeys, Param, PlanFile, StackKeys};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kind {
    Plan,
    Hosts,
    Benchmark,
    Stack,
    Limits,
}

pub fn of(kind: Kind, library: &Library) -> Result<Value> {
    let mut schema = match kind {
        Kind::Plan => generate::<PlanFile>(),
        Kind::Hosts => generate::<HostsFile>(),
        Kind::Benchmark => generate::<BenchmarkKeys>(),
        Kind::Stack => generate::<StackKeys>(),
        Kind::Limits => generate::<LimitsFile>(),
    };
    if let Kind::Plan = kind {
        let known: Vec<_> = definitions::names(library)
            .iter()
            .map(|(shelf, name)| Definition::read(library, *shelf, name))
            .try_collect()?;
        for (kind, keys) in [("stack", "StackKeys"), ("benchmark", "BenchmarkKeys")] {
            offer(&mut schema["definitions"][keys], &known.iter().filter(|own| own.kind == kind).collect_vec());
        }
        // The other spelling is read too.
        schema["properties"]["accept_licenses"] = json!({ "type": "array", "doNotSuggest": true });
    }
    Ok(schema)
}

/// Draft 7 is what editors know best.
fn generate<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(as_we_read));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// To us `7.10` and `true` are also text, and a key with no value is an empty list or map.
fn as_we_read(schema: &mut Schema) {
    // serde's defaults only say that a key is absent.
    schema.remove("default");
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    let Some(kinds) = schema.get("type").filter(|_| schema.get("enum").or(schema.get("const")).is_none()) else {
        return;
    };
    let kinds = kinds.as_array().map_or(std::slice::from_ref(kinds), Vec::as_slice).iter().filter_map(Value::as_str);
    let widened = kinds.flat_map(|kind| match kind {
        "string" => vec![kind, "number", "boolean"],
        "array" | "object" => vec![kind, "null"],
        _ => vec![kind],
    });
    schema.insert("type".to_owned(), json!(widened.unique().collect_vec()));
}

/// Lets an editor complete `uses`, and then complete and check `with`. A user's folder may hold other names.
fn offer(keys: &mut Value, known: &[&Definition]) {
    let names = known
        .iter()
        .map(|own| json!({ "const": own.name, "description": own.description.as_deref().unwrap_or_default() }));
    keys["properties"]["uses"]["anyOf"] = names.chain([json!({})]).collect();
    let rule = |own: &&Definition| {
        let params: Map<_, _> = own.params.iter().map(|(name, param)| (name.clone(), value_of(param))).collect();
        json!({
            "if": { "properties": { "uses": { "const": own.name } }, "required": ["uses"], "not": { "required": ["params"] } },
            "then": { "properties": { "with": { "properties": params, "additionalProperties": false } } },
        })
    };
    keys["allOf"] = known.iter().map(rule).collect();
}

fn value_of(param: &Param) -> Value {
    let mut schema = json!({ "description": explain(param) });
    if !param.choices.is_empty() {
        let template = json!({ "type": "string", "pattern": r"\{[{%]" });
        schema["anyOf"] = json!([{ "enum": param.choices }, template, { "not": { "type": "string" } }]);
    }
    schema
}
