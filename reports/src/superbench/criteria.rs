//! A rule's `criteria`: a Python lambda, of which we read arithmetic and logic. Nothing is executed.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;

const MAX_LENGTH: usize = 1000;
const MAX_DEPTH: usize = 30;
const COMPARISONS: [&str; 6] = ["<", "<=", ">", ">=", "==", "!="];
/// From the loosest to the tightest.
const LEVELS: [&[&str]; 5] = [&["or"], &["and"], &COMPARISONS, &["+", "-"], &["*", "/"]];
const FUNCTIONS: [&str; 7] = ["abs", "bool", "float", "min", "max", "sum", "len"];

/// What a lambda reads of its argument.
#[derive(Debug, PartialEq)]
pub enum Input {
    Itself,
    /// `label["rule"]`
    Count(String),
    /// `label["rule"]["metric"]`
    Value(String, String),
    /// `label["rule"].values()`
    Values(String),
}

#[derive(Clone, Debug)]
enum Node {
    Number(f64),
    Truth(bool),
    /// An index into the inputs.
    Input(usize),
    Binary(&'static str, Box<[Node; 2]>),
    Call(&'static str, Vec<Node>),
    /// The condition, then the two outcomes.
    Choice(Box<[Node; 3]>),
}

#[derive(Debug)]
pub struct Criteria {
    root: Node,
    pub inputs: Vec<Input>,
}

impl Criteria {
    pub fn parse(text: &str) -> Result<Self> {
        static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|\w+|"[^"\\]*"|'[^'\\]*'|[<>=!]=|\*\*|//|\S"#)
                .expect("valid")
        });
        ensure!(text.len() <= MAX_LENGTH, "it is longer than {MAX_LENGTH} bytes; split it into several rules");
        let tokens = TOKEN.find_iter(text).map(|token| token.as_str()).collect_vec();
        let ["lambda", argument, ":", rest @ ..] = tokens.as_slice() else { bail!("it must start like `lambda x:`") };
        let mut parser = Parser { rest, argument, inputs: Vec::new(), depth: 0 };
        let root = parser.expression()?;
        if let Some(token) = parser.rest.first() {
            bail!("`{token}` is not supported here");
        }
        ensure!(root.is_truth(), "it must give True or False, as `x > 0.05` does");
        ensure!(!root.has_stray_list(&parser.inputs), "`.values()` is supported only in min, max, sum and len");
        Ok(Self { root, inputs: parser.inputs })
    }

    /// `None` if an input that it needs is missing, or it divides by zero.
    pub fn holds<'a>(&self, input: &impl Fn(usize) -> &'a [f64]) -> Option<bool> {
        self.root.value(input).map(|value| value != 0.0)
    }
}

struct Parser<'a> {
    rest: &'a [&'a str],
    argument: &'a str,
    inputs: Vec<Input>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Result<&'a str> {
        self.rest.split_off_first().copied().context("it ends too soon")
    }

    fn take(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let found = choices.iter().find(|choice| self.rest.first() == Some(choice))?;
        self.rest = &self.rest[1..];
        Some(found)
    }

    fn expect(&mut self, wanted: &str) -> Result<()> {
        let token = self.next()?;
        ensure!(token == wanted, "`{token}` is not supported here; expected `{wanted}`");
        Ok(())
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Node>) -> Result<Node> {
        self.depth += 1;
        ensure!(self.depth <= MAX_DEPTH, "it nests deeper than {MAX_DEPTH}; split it into several rules");
        parse(self).inspect(|_| self.depth -= 1)
    }

    fn expression(&mut self) -> Result<Node> {
        self.nested(|parser| {
            let first = parser.level(0)?;
            let Some(_) = parser.take(&["if"]) else { return Ok(first) };
            let condition = parser.level(0)?;
            parser.expect("else")?;
            Ok(Node::Choice([condition, first, parser.expression()?].into()))
        })
    }

    fn level(&mut self, level: usize) -> Result<Node> {
        let Some(&operators) = LEVELS.get(level) else { return self.atom() };
        let compares = operators == COMPARISONS;
        if compares && self.take(&["not"]).is_some() {
            return Ok(Node::Call("not", vec![self.nested(|parser| parser.level(level))?]));
        }
        let (mut left, mut middle) = (self.level(level + 1)?, None);
        while let Some(operator) = self.take(operators) {
            let right = self.level(level + 1)?;
            // `a < b < c` is `a < b and b < c`.
            left = match middle.take() {
                Some(middle) => {
                    Node::Binary("and", [left, Node::Binary(operator, [middle, right.clone()].into())].into())
                }
                None => Node::Binary(operator, [left, right.clone()].into()),
            };
            ensure!(left.size() <= MAX_LENGTH, "it is too intricate; split it into several rules");
            middle = compares.then_some(right);
        }
        Ok(left)
    }

    fn atom(&mut self) -> Result<Node> {
        if let Some(function) = self.take(&FUNCTIONS) {
            self.expect("(")?;
            let mut arguments = vec![self.expression()?];
            while ["min", "max"].contains(&function) && self.take(&[","]).is_some() {
                arguments.push(self.expression()?);
            }
            return self.expect(")").map(|()| Node::Call(function, arguments));
        }
        match self.next()? {
            "(" => self.expression().and_then(|inner| self.expect(")").map(|()| inner)),
            sign @ ("-" | "+") => {
                let operands = [Node::Number(0.0), self.nested(Self::atom)?];
                Ok(Node::Binary(if sign == "-" { "-" } else { "+" }, operands.into()))
            }
            word @ ("True" | "False") => Ok(Node::Truth(word == "True")),
            word if word == self.argument => self.input(),
            word => {
                let number = word.parse().ok().filter(|number: &f64| number.is_finite());
                number.map(Node::Number).with_context(|| {
                    format!("`{word}` is not supported; use numbers, arithmetic, comparisons and logic")
                })
            }
        }
    }

    fn index(&mut self) -> Result<Option<String>> {
        let Some(_) = self.take(&["["]) else { return Ok(None) };
        let token = self.next()?;
        ensure!(token.len() > 1 && token.starts_with(['"', '\'']), "`{token}` is not a name in quotes");
        self.expect("]").map(|()| Some(token[1..token.len() - 1].to_owned()))
    }

    fn input(&mut self) -> Result<Node> {
        let input = match (self.index()?, self.index()?) {
            (None, _) => Input::Itself,
            (Some(rule), Some(metric)) => Input::Value(rule, metric),
            (Some(rule), None) if self.take(&["."]).is_some() => {
                ["values", "(", ")"].into_iter().try_for_each(|token| self.expect(token))?;
                Input::Values(rule)
            }
            (Some(rule), None) => Input::Count(rule),
        };
        self.inputs.push(input);
        Ok(Node::Input(self.inputs.len() - 1))
    }
}

impl Node {
    fn children(&self) -> &[Self] {
        match self {
            Self::Binary(_, operands) => &**operands,
            Self::Call(_, arguments) => arguments,
            Self::Choice(parts) => &**parts,
            _ => &[],
        }
    }

    fn size(&self) -> usize {
        1 + self.children().iter().map(Self::size).sum::<usize>()
    }

    fn is_truth(&self) -> bool {
        match self {
            Self::Truth(_) | Self::Call("not" | "bool", _) => true,
            Self::Binary("and" | "or", operands) => operands.iter().all(Self::is_truth),
            Self::Binary(operator, _) => COMPARISONS.contains(operator),
            Self::Choice(parts) => parts[1..].iter().all(Self::is_truth),
            _ => false,
        }
    }

    fn has_stray_list(&self, inputs: &[Input]) -> bool {
        match (self, self.children()) {
            (Self::Call("min" | "max" | "sum" | "len", _), [Self::Input(_)]) => false,
            (Self::Input(index), _) => matches!(inputs[*index], Input::Values(_)),
            (_, children) => children.iter().any(|child| child.has_stray_list(inputs)),
        }
    }

    fn value<'a>(&self, input: &impl Fn(usize) -> &'a [f64]) -> Option<f64> {
        let value = match self {
            Self::Number(number) => *number,
            Self::Truth(truth) => f64::from(*truth),
            Self::Input(index) => *input(*index).first()?,
            Self::Choice(parts) => parts[if parts[0].value(input)? != 0.0 { 1 } else { 2 }].value(input)?,
            Self::Binary(operator, operands) => {
                let (left, right) = (operands[0].value(input)?, || operands[1].value(input));
                match *operator {
                    "and" | "or" if (left != 0.0) == (*operator == "or") => left,
                    "and" | "or" => right()?,
                    "+" => left + right()?,
                    "-" => left - right()?,
                    "*" => left * right()?,
                    "/" => left / right()?,
                    "<" => f64::from(left < right()?),
                    "<=" => f64::from(left <= right()?),
                    ">" => f64::from(left > right()?),
                    ">=" => f64::from(left >= right()?),
                    _ => f64::from((left == right()?) == (*operator == "==")),
                }
            }
            Self::Call(function, arguments) => {
                let values: Vec<f64> = match arguments.as_slice() {
                    [Self::Input(index)] => input(*index).to_vec(),
                    _ => arguments.iter().map(|argument| argument.value(input)).collect::<Option<_>>()?,
                };
                match *function {
                    "min" => values.into_iter().reduce(f64::min)?,
                    "max" => values.into_iter().reduce(f64::max)?,
                    "sum" => values.into_iter().sum(),
                    "len" => values.len() as f64,
                    "abs" => values.first()?.abs(),
                    "not" | "bool" => f64::from((*values.first()? != 0.0) == (*function == "bool")),
                    _ => *values.first()?,
                }
            }
        };
        value.is_finite().then_some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_what_python_gives() {
        for (text, values, expected) in [
            ("lambda x:x>0.05", &[0.06][..], Some(true)),
            ("lambda x:x<-0.05", &[-0.05], Some(false)),
            ("lambda v: abs(v) >= 5e-2 or not v", &[0.0], Some(true)),
            ("lambda x: not -1 < x <= 1", &[1.0], Some(false)),
            ("lambda x: 1 - 2 - x * 2 / 4 == -2", &[2.0], Some(true)),
            ("lambda x: x != 0 and 1 / x > 2", &[0.0], Some(false)),
            ("lambda x: 1 / x > 2", &[0.0], None),
            (r#"lambda label:True if label["a"]+label['b']>=2 else False"#, &[1.0], Some(true)),
            (r#"lambda l: bool(min(l["a"].values())/max(l["a"].values())<0.95)"#, &[100.0, 94.0], Some(true)),
            (r#"lambda l: min(l["a"].values()) < 1"#, &[], None),
        ] {
            assert_eq!(Criteria::parse(text).unwrap().holds(&|_| values), expected, "{text}");
        }
    }

    #[test]
    fn all_else_is_refused() {
        let deep = format!("lambda x: {}x{} > 0", "(".repeat(40), ")".repeat(40));
        for (text, cause) in [
            ("lambda x: __import__('os').system('true') > 0", "`__import__` is not supported"),
            ("x > 0", "must start like"),
            ("lambda x: x + 1", "True or False"),
            ("lambda x: x ** 2 > 1", "`**` is not supported"),
            ("lambda x: y > 1", "`y` is not supported"),
            ("lambda x: x >", "ends too soon"),
            ("lambda l: l['a'].values() > 1", "only in min"),
            (&deep, "nests deeper"),
        ] {
            let error = Criteria::parse(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
