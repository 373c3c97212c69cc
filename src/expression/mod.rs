//! CEL, for users' invariants and admission policies, with Kubernetes' libraries and its limit on cost.

mod cost;
mod library;
mod rewrite;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, LazyLock},
};

pub use cel::Value;
use cel::{Context, Env, ExecutionError, IdedExpr, extensions, parser::ParseErrors};
use serde_json::Value as Json;

/// The longest expression, in bytes.
const LONGEST: usize = 10_000;
/// How deep brackets and chains of operators may go.
const NESTING: u16 = 96;

/// The parser refuses deep nesting only after it has used more stack than a test's thread has.
const PARSER_STACK: usize = 64 << 20;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        environment.add_extension(extension).expect("the extensions do not clash");
    }
    Arc::new(environment)
});

/// The environment with the functions that [`rewrite`] puts calls to. No expression can spell their names.
static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    let added = [
        context.add_function(cost::WEIGH, Box::new(cost::weigh) as Function),
        context.add_function(cost::RANGE, Box::new(cost::range) as Function),
        context.add_function(library::CALL, library::call),
    ];
    added.into_iter().for_each(|result| result.expect("the functions do not clash"));
    context
});

/// A function that can hand back its argument without a copy.
type Function = Box<
    dyn for<'c, 'v> Fn(&mut cel::FunctionContext<'c, 'v>) -> Result<cel::common::value::CowVal<'c, 'v>, ExecutionError>
        + Send
        + Sync,
>;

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

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// A quantity is a double, so that the ordinary operators work on it.
    Invariant,
    /// A quantity is exact, and has only its methods, as on an API server.
    Policy,
}

/// A compiled expression.
pub struct Expression {
    pub text: String,
    tree: IdedExpr,
    variables: Vec<String>,
}

impl Expression {
    /// Compiles an invariant.
    pub fn compile(text: &str) -> Result<Self, String> {
        Self::compile_in(Dialect::Invariant, text)
    }

    pub fn compile_for_policy(text: &str) -> Result<Self, String> {
        Self::compile_in(Dialect::Policy, text)
    }

    fn compile_in(dialect: Dialect, text: &str) -> Result<Self, String> {
        if text.len() > LONGEST {
            return Err(format!("over the limit on expressions: one may have {LONGEST} bytes"));
        }
        let compile = || {
            let mut tree = parse(text)?;
            let variables = rewrite::prepare(&mut tree, dialect)?;
            Ok(Self { text: text.trim().into(), tree, variables })
        };
        let compiled = std::thread::scope(|scope| {
            let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, compile);
            parser.ok().and_then(|parser| parser.join().ok())
        });
        compiled.ok_or("this is not CEL")?
    }

    /// The names that it reads and does not bind itself, in order.
    pub fn variables(&self) -> &[String] {
        &self.variables
    }

    pub fn evaluate(&self, variables: &[(&str, Value)]) -> Result<Value, String> {
        let mut scope = FUNCTIONS.new_inner_scope();
        let read = variables.iter().filter(|(name, _)| self.variables.iter().any(|own| own == name));
        read.clone().for_each(|(name, value)| scope.add_variable_from_value(*name, value.clone()));
        let listed = read.map(|(_, value)| if let Value::List(objects) = value { objects.len() } else { 0 });
        cost::metered(listed.sum(), || scope.resolve(&self.tree))?.map_err(explain)
    }

    pub fn test(&self, variables: &[(&str, Value)]) -> Result<bool, String> {
        match self.evaluate(variables)? {
            Value::Bool(result) => Ok(result),
            other => Err(format!("the result is of type {}, not true or false", other.type_of())),
        }
    }
}

fn parse(text: &str) -> Result<IdedExpr, String> {
    ENVIRONMENT.parser().max_recursion_depth(NESTING).parse(text).map_err(|ParseErrors { errors }| {
        match errors.first() {
            _ if errors.iter().any(|error| error.to_string().contains("Recursion limit")) => {
                format!("over the limit on nesting: an expression may be {NESTING} levels deep")
            }
            Some(error) => {
                format!(
                    "this is not CEL: {} (line {}, column {} of the expression)",
                    error.msg, error.pos.0, error.pos.1
                )
            }
            None => "this is not CEL".into(),
        }
    })
}

/// An error in cel-go's words. The library's own would print whole values, and maps in no fixed order.
fn explain(error: ExecutionError) -> String {
    use ExecutionError as E;
    match error {
        E::NoSuchKey(key) => format!("no such key: {key}"),
        E::FunctionError { message, .. } => message,
        E::Overflow(..) => "integer overflow".into(),
        E::DivisionByZero(_) => "division by zero".into(),
        E::RemainderByZero(_) => "modulus by zero".into(),
        E::IndexOutOfBounds(Value::Int(index)) => format!("index out of bounds: {index}"),
        E::UnsupportedBinaryOperator(_, a, b) | E::ValuesNotComparable(a, b) | E::UnsupportedIndex(a, b) => {
            format!("no such overload for {} and {}", a.type_of(), b.type_of())
        }
        E::NoSuchOverload(_) | E::UndeclaredReference(_) => error.to_string(),
        _ => "no such overload".into(),
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}
