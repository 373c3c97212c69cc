//! Prepares a parsed expression: checks its names, expands loops of two variables, and puts in the meter.

use std::{collections::BTreeSet, mem::take};

use cel::{
    ExecutionError, IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators as op},
};

use super::{Dialect, FUNCTIONS, cost, library};
use crate::api::{go_duration, go_regex};

/// Operators that only look at, or pass on, a part of their operands.
const LIGHT: [&str; 10] = [
    op::CONDITIONAL,
    op::LOGICAL_AND,
    op::LOGICAL_OR,
    op::LOGICAL_NOT,
    op::NOT_STRICTLY_FALSE,
    op::NEGATE,
    op::INDEX,
    op::OPT_INDEX,
    op::OPT_SELECT,
    "size",
];

/// Rewrites the tree, and returns its free variables.
pub fn prepare(tree: &mut IdedExpr, dialect: Dialect) -> Result<Vec<String>, String> {
    let mut rewriter = Rewriter { dialect, bound: Vec::new(), free: BTreeSet::new() };
    rewriter.visit(tree)?;
    Ok(rewriter.free.into_iter().collect())
}

struct Rewriter {
    dialect: Dialect,
    bound: Vec<String>,
    free: BTreeSet<String>,
}

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

pub fn call(name: &str, target: Option<IdedExpr>, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: name.into(), target: target.map(Box::new), args }))
}

fn is_operator(name: &str) -> bool {
    name.starts_with(['_', '!', '-']) || [op::IN, op::NOT_STRICTLY_FALSE].contains(&name)
}

fn children(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => Vec::from_iter(map.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
            EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
            EntryExpr::StructField(field) => vec![&mut field.value],
        })),
        Expr::Comprehension(it) => {
            vec![&mut it.iter_range, &mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result]
        }
        _ => Vec::new(),
    }
}

/// The name that `a.b.c` begins with.
fn root(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Ident(name) => Some(name),
        Expr::Select(select) if !select.test => root(&select.operand.expr),
        _ => None,
    }
}

/// Whether the interpreter itself has a function.
fn is_built_in(name: &str, is_member: bool) -> bool {
    let probe = call(name, is_member.then(|| node(Expr::Literal(LiteralValue::Null))), Vec::new());
    !matches!(FUNCTIONS.resolve(&probe), Err(ExecutionError::UndeclaredReference(_)))
}

/// Makes an operand pay for its size, unless it is small or has paid already. A loop's accumulator grows in place.
fn weigh(operand: &mut IdedExpr) {
    let is_paid = match &operand.expr {
        Expr::Literal(LiteralValue::String(text)) => text.inner().len() < 4 * cost::BYTES_PER_VALUE,
        Expr::Literal(literal) => !matches!(literal, LiteralValue::Bytes(_)),
        Expr::Ident(name) => name == "@result",
        Expr::Call(call) => [op::ADD, cost::WEIGH].contains(&call.func_name.as_str()),
        Expr::List(_) | Expr::Map(_) => true,
        _ => false,
    };
    if !is_paid {
        *operand = call(cost::WEIGH, None, vec![take(operand)]);
    }
}

impl Rewriter {
    /// Returns the cost of evaluating the expression once, without the steps of its loops.
    fn visit(&mut self, tree: &mut IdedExpr) -> Result<i64, String> {
        expand_loop(tree)?;
        if let Some(name) = root(&tree.expr).filter(|name| !self.bound.iter().any(|bound| bound == name)) {
            // What needs no variable is the name of a type.
            self.free.extend(FUNCTIONS.resolve(tree).is_err().then(|| name.to_owned()));
            return Ok(2);
        }
        match &mut tree.expr {
            Expr::Literal(_) => Ok(0),
            Expr::Call(_) => self.visit_call(tree),
            Expr::Comprehension(comprehension) => self.visit_loop(comprehension),
            Expr::Struct(it) => Err(format!("there is no type {}", it.type_name)),
            expr => {
                let is_made = matches!(expr, Expr::List(_) | Expr::Map(_));
                Ok(1 + self.visit_children(expr, is_made)?)
            }
        }
    }

    fn visit_children(&mut self, expr: &mut Expr, reads_them: bool) -> Result<i64, String> {
        let mut total = 0;
        for child in children(expr) {
            total += self.visit(child)?;
            reads_them.then(|| weigh(child));
        }
        Ok(total)
    }

    fn visit_loop(&mut self, it: &mut ComprehensionExpr) -> Result<i64, String> {
        let outside = self.visit(&mut it.iter_range)? + self.visit(&mut it.accu_init)?;
        self.bound.extend([it.iter_var.clone(), it.accu_var.clone()]);
        let (each, last) =
            (self.visit(&mut it.loop_cond)? + self.visit(&mut it.loop_step)?, self.visit(&mut it.result)?);
        self.bound.truncate(self.bound.len() - 2);
        let each = node(Expr::Literal(LiteralValue::Int(each.into())));
        it.iter_range = call(cost::RANGE, None, vec![each, take(&mut it.iter_range)]);
        Ok(outside + last)
    }

    fn visit_call(&mut self, tree: &mut IdedExpr) -> Result<i64, String> {
        let Expr::Call(own) = &mut tree.expr else { return Ok(0) };
        if let Some(Expr::Ident(space)) = own.target.as_ref().map(|target| &target.expr)
            && let name = format!("{space}.{}", own.func_name)
            && (library::has(&name, false) || is_built_in(&name, false))
        {
            (own.func_name, own.target) = (name, None);
        }
        self.check(own)?;
        let (name, is_member) = (own.func_name.clone(), own.target.is_some());
        let total = 1 + self.visit_children(&mut tree.expr, !LIGHT.contains(&name.as_str()))?;
        if library::has(&name, is_member) {
            let name = if name == "quantity" && self.dialect == Dialect::Invariant { library::DOUBLE } else { &name };
            let head = [LiteralValue::String(name.to_owned().into()), LiteralValue::Boolean(is_member.into())];
            let args = head
                .into_iter()
                .map(|it| node(Expr::Literal(it)))
                .chain(children(&mut tree.expr).into_iter().map(take));
            *tree = call(library::CALL, None, args.collect());
        }
        if !is_operator(&name) && name != "size" {
            weigh(tree);
        }
        Ok(total)
    }

    /// Refuses what an API server refuses when the policy is created, as far as that needs no types.
    fn check(&self, call: &CallExpr) -> Result<(), String> {
        let (name, is_member) = (call.func_name.as_str(), call.target.is_some());
        if !is_operator(name) && !library::has(name, is_member) && !is_built_in(name, is_member) {
            return Err(format!("undeclared reference to '{name}'"));
        }
        let is_quantity = |it: &IdedExpr| matches!(&it.expr, Expr::Call(call) if call.func_name == "quantity");
        let is_arithmetic = is_operator(name) && name.contains(['<', '>', '+', '-', '*', '/']);
        if self.dialect == Dialect::Policy && is_arithmetic && call.args.iter().any(is_quantity) {
            return Err(format!("found no matching overload for '{name}' on a quantity; use isLessThan, add or such"));
        }
        match (name, call.args.last().map(|last| &last.expr)) {
            ("duration", Some(Expr::Literal(LiteralValue::String(text)))) if go_duration(text.inner()).is_none() => {
                Err(format!("invalid duration argument {:?}", text.inner()))
            }
            ("matches", Some(Expr::Literal(LiteralValue::String(text)))) if go_regex(text.inner()).is_err() => {
                Err(format!("invalid matches argument {:?}", text.inner()))
            }
            _ => Ok(()),
        }
    }
}

/// Writes a loop of two variables, such as `m.all(key, value, test)`, as loops of one.
fn expand_loop(tree: &mut IdedExpr) -> Result<(), String> {
    let Expr::Call(CallExpr { func_name, target: Some(range), args }) = &tree.expr else { return Ok(()) };
    let [IdedExpr { expr: Expr::Ident(first), .. }, IdedExpr { expr: Expr::Ident(second), .. }, rest @ ..] = &args[..]
    else {
        return Ok(());
    };
    // A loop over one item is the only way to bind a name.
    let with_both = |body| format!("[entry_[0]].map(first_, [entry_[1]].map(second_, {body})[0])[0]");
    let (entries, body) = match rest {
        [_] => ("entries_(range_)".to_owned(), with_both("body_")),
        [_, _] if func_name.starts_with("transform") => {
            (format!("entries_(range_).filter(entry_, {})", with_both("filter_")), with_both("body_"))
        }
        _ => return Ok(()),
    };
    let mut expanded = super::parse(&match func_name.as_str() {
        "all" | "exists" | "exists_one" => format!("{entries}.{func_name}(entry_, {body})"),
        "existsOne" => format!("{entries}.exists_one(entry_, {body})"),
        "transformList" => format!("{entries}.map(entry_, {body})"),
        "transformMap" => format!("map_({entries}.map(entry_, [entry_[0], {body}]))"),
        "transformMapEntry" => format!("map_({entries}.map(entry_, entries_({body})).flatten())"),
        _ => return Ok(()),
    })?;
    let parts = [("range_", &**range), ("filter_", &rest[0]), ("body_", &rest[rest.len() - 1])];
    fill(&mut expanded, &[("first_", first), ("second_", second)], &parts);
    *tree = expanded;
    Ok(())
}

/// Replaces the placeholders for loop variables and for expressions.
fn fill(tree: &mut IdedExpr, variables: &[(&str, &String)], parts: &[(&str, &IdedExpr)]) {
    if let Some((_, part)) = parts.iter().find(|(name, _)| matches!(&tree.expr, Expr::Ident(own) if own == name)) {
        return tree.clone_from(part);
    }
    if let Expr::Comprehension(it) = &mut tree.expr
        && let Some((_, variable)) = variables.iter().find(|(name, _)| it.iter_var == *name)
    {
        it.iter_var.clone_from(variable);
    }
    children(&mut tree.expr).into_iter().for_each(|child| fill(child, variables, parts));
}
