//! The functions that Kubernetes adds to CEL, and those of the interpreter that are costly or differ from cel-go's.

mod amounts;
mod collections;
mod network;
mod text;

use std::sync::Arc;

use cel::{
    ExecutionError, Value,
    common::ast::Expr,
    extractors::Arguments,
    objects::{Opaque, OptionalValue},
};

use super::{FUNCTIONS, cost, rewrite};

/// Takes a function's name, whether it is a method, and its arguments, of which a method's first is its target.
pub const CALL: &str = "@call";
/// `quantity` as invariants have it.
pub const DOUBLE: &str = "@quantity";

/// `None` if no function of a library has this name and these arguments.
type Answer = Option<Result<Value, String>>;

struct Library {
    functions: &'static [&'static str],
    methods: &'static [&'static str],
    call: fn(&str, &[Arg]) -> Answer,
}

const LIBRARIES: [Library; 4] = [amounts::LIBRARY, collections::LIBRARY, network::LIBRARY, text::LIBRARY];

/// A value of one of the types that the libraries add.
#[derive(Debug, PartialEq, Eq)]
enum Added {
    Quantity(amounts::Amount),
    Semver(semver::Version),
    Url(network::Url),
    Ip(std::net::IpAddr),
    Cidr(ipnet::IpNet),
    Format(&'static str),
}

impl Opaque for Added {
    fn runtime_type_name(&self) -> &str {
        match self {
            Self::Quantity(_) => "kubernetes.Quantity",
            Self::Semver(_) => "kubernetes.Semver",
            Self::Url(_) => "kubernetes.URL",
            Self::Ip(_) => "net.IP",
            Self::Cidr(_) => "net.CIDR",
            Self::Format(_) => "kubernetes.NamedFormat",
        }
    }
}

impl From<Added> for Value {
    fn from(added: Added) -> Self {
        Self::Opaque(Arc::new(added))
    }
}

/// An argument, in a form that patterns can take apart.
#[derive(Clone, Copy)]
enum Arg<'a> {
    Text(&'a str),
    List(&'a [Value]),
    Own(&'a Added),
    Plain(&'a Value),
}

impl<'a> Arg<'a> {
    fn of(value: &'a Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text),
            Value::List(items) => Self::List(items),
            Value::Opaque(opaque) => opaque.downcast_ref().map_or(Self::Plain(value), Self::Own),
            _ => Self::Plain(value),
        }
    }

    fn is(self, value: &Value) -> bool {
        match (self, Arg::of(value)) {
            (Self::Text(a), Arg::Text(b)) => a == b,
            (Self::List(a), Arg::List(b)) => a == b,
            (Self::Own(a), Arg::Own(b)) => a == b,
            (Self::Plain(a), _) => a == value,
            _ => false,
        }
    }
}

fn gives(value: impl Into<Value>) -> Answer {
    Some(Ok(value.into()))
}

fn optional(value: Option<impl Into<Value>>) -> Answer {
    gives(Value::Opaque(Arc::new(value.map_or(OptionalValue::none(), |value| OptionalValue::of(value.into())))))
}

pub fn has(name: &str, is_member: bool) -> bool {
    LIBRARIES.iter().any(|library| if is_member { library.methods } else { library.functions }.contains(&name))
}

pub fn call(Arguments(all): Arguments) -> Result<Value, ExecutionError> {
    let [Value::String(name), Value::Bool(is_member), values @ ..] = &all[..] else {
        return Err(ExecutionError::MissingArgumentOrTarget);
    };
    let args = Vec::from_iter(values.iter().map(Arg::of));
    cost::charge(price(name, &args))?;
    match LIBRARIES.iter().find_map(|library| (library.call)(name, &args)) {
        Some(answer) => answer.map_err(|message| ExecutionError::function_error(name, message)),
        None => call_built_in(name, *is_member, values),
    }
}

/// What a function costs beyond its arguments and its result, or must pay before it makes that result.
fn price(name: &str, args: &[Arg]) -> usize {
    use Arg::{List, Text};
    match (name, args) {
        ("replace", [Text(text), Text(old), Text(new), ..]) => {
            text.matches(old).count() * new.len() / cost::BYTES_PER_VALUE
        }
        ("join", [List(items), Text(separator)]) => items.len() * separator.len() / cost::BYTES_PER_VALUE,
        ("split", [Text(text), ..]) => text.len(),
        ("matches" | "find" | "findAll", [Text(text), Text(pattern), ..]) => (1 + text.len()) * (1 + pattern.len() / 4),
        ("distinct", [List(items)]) => items.len() * items.len(),
        (_, [List(some), List(others)]) => some.len() * others.len(),
        _ => 0,
    }
}

fn call_built_in(name: &str, is_member: bool, values: &[Value]) -> Result<Value, ExecutionError> {
    let mut scope = FUNCTIONS.new_inner_scope();
    let mut args = values.iter().enumerate().map(|(at, value)| {
        scope.add_variable_from_value(format!("a{at}"), value.clone());
        rewrite::node(Expr::Ident(format!("a{at}")))
    });
    let target = if is_member { args.next() } else { None };
    let call = rewrite::call(name, target, args.collect());
    scope.resolve(&call).map_err(|error| match error {
        ExecutionError::UndeclaredReference(_) => {
            ExecutionError::no_such_overload(name, values.iter().map(|value| value.type_of().to_string()).collect())
        }
        error => error,
    })
}
