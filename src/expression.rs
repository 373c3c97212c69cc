//! CEL, for users' invariants and admission policies.

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, LazyLock},
};

pub use cel::Value;
use cel::{Context, Env, ExecutionError, Program, extensions, extractors::This, objects::Key};
use serde_json::Value as Json;

use crate::api::Quantity;

/// The longest expression, in bytes.
const LONGEST: usize = 10_000;

/// The parser refuses deep nesting only after it has used more stack than a test's thread has.
const PARSER_STACK: usize = 64 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        environment.add_extension(extension).expect("the extensions do not clash");
    }
    Arc::new(environment)
});

static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let added = [
        context.add_function("quantity", quantity),
        context.add_function("isGreaterThan", |This(own): This<f64>, other: f64| own > other),
        context.add_function("isLessThan", |This(own): This<f64>, other: f64| own < other),
        context.add_function("compareTo", |This(own): This<f64>, other: f64| own.total_cmp(&other) as i64),
        context.add_function("asInteger", |This(own): This<f64>| own.ceil() as i64),
        context.add_function("asApproximateFloat", |This(own): This<f64>| own),
        context.add_function("sum", sum),
        context.add_function("hasCondition", has_condition),
    ];
    added.into_iter().for_each(|result| result.expect("the functions do not clash"));
    context
});

/// A quantity is a double here, so the ordinary operators work on it too.
fn quantity(text: Arc<String>) -> Result<f64, ExecutionError> {
    let parsed: Result<Quantity, _> = serde_json::from_value(text.as_str().into());
    parsed.map(|it| it.milli() as f64 / 1000.0).map_err(|error| ExecutionError::function_error("quantity", error))
}

fn sum(This(list): This<Value>) -> Result<Value, ExecutionError> {
    let Value::List(items) = list else { return Err(ExecutionError::function_error("sum", "it takes a list")) };
    let mut items = items.iter().cloned();
    let first = items.next().unwrap_or(Value::Int(0));
    items.try_fold(first, |total, item| total + item)
}

fn field<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    if let Value::Map(fields) = value { fields.map.get(&Key::from(name)) } else { None }
}

/// Whether an object has a condition of this type whose status is `True`.
fn has_condition(This(object): This<Value>, name: Arc<String>) -> bool {
    let is = |condition: &Value, key, text: &str| field(condition, key) == Some(&text.into());
    match field(&object, "status").and_then(|status| field(status, "conditions")) {
        Some(Value::List(conditions)) => conditions.iter().any(|it| is(it, "type", &name) && is(it, "status", "True")),
        _ => false,
    }
}

/// Whole numbers become `int`, as they do in Kubernetes.
pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => number.as_i64().map_or(Value::Float(number.as_f64().unwrap_or_default()), Value::Int),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Vec::from_iter(items.iter().map(from_json)).into(),
        Json::Object(fields) => map(fields.iter().map(|(name, value)| (name.clone(), from_json(value)))),
    }
}

pub fn map(fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    HashMap::<String, Value>::from_iter(fields).into()
}

/// A compiled expression.
pub struct Expression {
    pub text: String,
    program: Program,
}

impl Expression {
    pub fn compile(text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("over the limit on expressions: one may have {LONGEST} bytes"));
        }
        let compiled = std::thread::scope(|scope| {
            let parser =
                std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || ENVIRONMENT.compile(text));
            parser.ok().and_then(|parser| parser.join().ok())
        });
        let program = compiled.ok_or("this is not CEL")?.map_err(|errors| match errors.errors.first() {
            Some(error) => format!(
                "this is not CEL: {} (line {}, column {} of the expression)",
                error.msg, error.pos.0, error.pos.1
            ),
            None => "this is not CEL".into(),
        })?;
        Ok(Self { text: text.trim().into(), program })
    }

    /// The names that it reads, those bound by its own macros among them, in order.
    pub fn variables(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.program.references().variables().into_iter().map(str::to_owned));
        names.sort();
        names
    }

    pub fn evaluate(&self, variables: &[(&str, Value)]) -> Result<Value, String> {
        let mut scope = FUNCTIONS.new_inner_scope();
        variables.iter().for_each(|(name, value)| scope.add_variable_from_value(*name, value.clone()));
        self.program.execute(&scope).map_err(|error| error.to_string())
    }

    pub fn test(&self, variables: &[(&str, Value)]) -> Result<bool, String> {
        match self.evaluate(variables)? {
            Value::Bool(result) => Ok(result),
            other => Err(format!("the result is of type {}, not true or false", other.type_of())),
        }
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn test(text: &str) -> Result<bool, String> {
        let object =
            json!({"spec": {"parallelism": 3}, "status": {"conditions": [{"type": "Admitted", "status": "True"}]}});
        Expression::compile(text)?.test(&[("object", from_json(&object))])
    }

    #[test]
    fn the_functions_that_kubernetes_users_know_work() {
        for text in [
            "object.spec.parallelism + 1 == 4",
            "object.?status.?active.orValue(0) == 0",
            "quantity('1Gi').isGreaterThan(quantity('900M')) && quantity('500m') < 1.0",
            "[1, 2].sum() == 3 && [].sum() == 0",
            "object.hasCondition('Admitted') && !object.hasCondition('Evicted')",
            "'A-b'.lowerAscii().matches('^a-')",
        ] {
            assert_eq!(test(text), Ok(true), "{text}");
        }
    }

    #[test]
    fn a_bad_expression_is_an_error_rather_than_false() {
        for text in [
            "object.spec.",
            "object.spec.missing == 1",
            "object.spec.parallelism",
            "",
            &"(".repeat(5000),
            "quantity('x') > 1.0",
        ] {
            assert!(test(text).is_err(), "{text}");
        }
    }
}
