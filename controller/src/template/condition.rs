//! A condition on the command line, which may be simply `key=value`.

use std::sync::LazyLock;

use anyhow::Result;
use itertools::Itertools;
use regex::Regex;

use super::{CONDITION, Scope, Template, describe, is_unknown, limits, word};
use crate::yaml::Origin;

pub struct Condition {
    expression: Template,
    equals: Option<String>,
}

impl Condition {
    pub fn new(option: &str, text: &str) -> Self {
        static KEY_VALUE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^([\w.]+)=([^=].*)$").expect("valid"));
        let (expression, equals) = KEY_VALUE
            .captures(text)
            .map_or((text.to_owned(), None), |found| (found[1].to_owned(), Some(found[2].to_owned())));
        Self { expression: Template { origin: Origin::option(option), value: expression }, equals }
    }

    pub fn names(&self) -> Result<Vec<String>> {
        limits::check_expression(&self.expression).map_err(|error| self.expression.origin.error(error))?;
        let compiled = CONDITION
            .compile_expression(&self.expression)
            .map_err(|error| self.expression.origin.error(describe(error)))?;
        Ok(compiled.undeclared_variables(false).into_iter().sorted().collect())
    }

    /// `None` if that depends on what is not known.
    pub fn holds(&self, scope: &Scope) -> Result<Option<bool>> {
        let value = Some(scope.condition_value(&self.expression)?).filter(|value| !is_unknown(value));
        Ok(value.map(|value| {
            self.equals.as_ref().map_or(value.is_true(), |wanted| word(&value).is_ok_and(|text| text == *wanted))
        }))
    }
}
