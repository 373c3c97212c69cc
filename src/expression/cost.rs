//! Bounds the time and the memory of one evaluation.
//!
//! As in Kubernetes, each step of a loop costs about one for each name, field and call in its body. The interpreter
//! also copies values where cel-go shares them, so what an operation reads costs a little too.

use std::cell::Cell;

use cel::{
    ExecutionError, FunctionContext,
    common::{
        types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString},
        value::{CowVal, Val},
    },
};

/// Kubernetes' limit for one expression.
const LIMIT: usize = 1_000_000;
/// An invariant may read whole lists of objects, and each object adds this much to its limit.
const PER_LISTED_OBJECT: usize = 10_000;
/// The meter counts the values that are read, of which this many cost one.
const VALUES_PER_COST: usize = 10;
/// Text of this length counts as one value.
pub const BYTES_PER_VALUE: usize = 8;

pub const WEIGH: &str = "@weigh";
pub const RANGE: &str = "@range";

thread_local! {
    /// What the running evaluation may still read. `None` once it is over its limit.
    static LEFT: Cell<Option<usize>> = const { Cell::new(Some(0)) };
}

/// Runs an evaluation. To exceed the limit is an error that no `||` can absorb.
pub fn metered<T>(listed_objects: usize, evaluate: impl FnOnce() -> T) -> Result<T, String> {
    let limit = LIMIT + listed_objects * PER_LISTED_OBJECT;
    LEFT.set(Some(limit * VALUES_PER_COST));
    let result = evaluate();
    let refusal = || {
        format!(
            "operation cancelled: actual cost limit exceeded (over the limit on cost: an expression may cost {limit})"
        )
    };
    LEFT.get().map(|_| result).ok_or_else(refusal)
}

/// Pays for reading or making so many values.
pub fn charge(values: usize) -> Result<(), ExecutionError> {
    LEFT.set(LEFT.get().and_then(|left| left.checked_sub(values)));
    LEFT.get().map(drop).ok_or_else(|| ExecutionError::function_error(WEIGH, "over the limit"))
}

fn weight(value: &(dyn Val + '_)) -> usize {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES_PER_VALUE
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, entry)| weight(key.inner()) + weight(entry.as_ref())).sum()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / BYTES_PER_VALUE
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::option).map_or(0, weight)
    }
}

/// Pays for its last argument, and gives it back.
pub fn weigh<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Result<CowVal<'c, 'v>, ExecutionError> {
    let value = call.args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    charge(0)?;
    charge(weight(value.as_ref())).map(|()| value)
}

/// Given the cost of a loop's body and what it ranges over, pays for every step. The keys of a map come in order, so
/// that every run gives the same result.
pub fn range<'c, 'v>(call: &mut FunctionContext<'c, 'v>) -> Result<CowVal<'c, 'v>, ExecutionError> {
    let range = weigh(call)?;
    let each =
        call.args.first().and_then(|cost| cost.downcast_ref::<CelInt>()).map_or(1, |cost| *cost.inner() as usize);
    let steps = range.as_sizer().map_or(0, |range| *range.size().inner() as usize);
    charge(steps.saturating_mul(each * VALUES_PER_COST))?;
    let Some(map) = range.downcast_ref::<CelMap>() else { return Ok(range) };
    let mut keys = Vec::from_iter(map.inner().keys());
    keys.sort_by_cached_key(|key| cel::objects::Key::from((*key).clone()));
    Ok(CowVal::owned(CelList::from(Vec::from_iter(keys.into_iter().map(|key| key.inner().clone_as_boxed())))))
}
