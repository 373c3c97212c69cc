//! Spreads numbered pieces of work over threads and machines, without letting either change the result.

use std::{
    collections::BTreeMap,
    fmt,
    str::FromStr,
    sync::{
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc,
    },
};

use serde::{Deserialize, Serialize};

use super::{KnownCauses, Stop};

/// What the caller of a search has a say in.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub threads: usize,
    pub stop: Stop<'a>,
    /// With this, even if it is empty, findings are told apart by their causes and not by their symptoms alone.
    pub known: Option<&'a KnownCauses>,
    /// Told how much has been done and how many findings there are.
    pub progress: Option<&'a (dyn Fn(u64, usize) + Sync)>,
}

impl Control<'_> {
    pub const fn threads(threads: usize) -> Self {
        Self { threads, stop: Stop::NEVER, known: None, progress: None }
    }

    pub fn report(&self, done: u64, findings: usize) {
        self.progress.into_iter().for_each(|progress| progress(done, findings));
    }
}

/// One machine's share of numbered work: the numbers that leave `index` when divided by `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: u64,
    pub count: u64,
}

impl Shard {
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// How many of the numbers below `total` are its own.
    pub fn count_of(self, total: u64) -> u64 {
        total.saturating_sub(self.index).div_ceil(self.count)
    }

    /// Its own number on this turn.
    pub fn number(self, turn: u64) -> u64 {
        turn * self.count + self.index
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers =
            text.split_once('/').and_then(|(index, count)| index.trim().parse().ok().zip(count.trim().parse().ok()));
        match numbers {
            Some((index, count)) if index < count => Ok(Self { index, count }),
            _ => Err(format!("{text:?} is not a shard such as 0/4, with an index from 0 and below the count")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

/// Deep futures in a debug build need more than a thread's default stack.
const STACK_BYTES: usize = 16 << 20;

/// Does `work` for each item, and gives the results in the items' order.
pub fn map_in_order<T: Sync, R: Send>(threads: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let mut results = Vec::new();
    let keep = |_, result| {
        results.push(result);
        true
    };
    in_order(&Control::threads(threads), items.len() as u64, || (), |(), at| work(&items[at as usize]), keep);
    results
}

/// Does `work` for each number below `total`, with one `state` for each thread, and hands the results to `fold` in
/// order until that returns false. Returns false if the control ended it early.
pub fn in_order<S, R: Send>(
    control: &Control,
    total: u64,
    state: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, u64) -> R + Sync,
    mut fold: impl FnMut(u64, R) -> bool,
) -> bool {
    let threads = (control.threads as u64).min(total);
    if threads <= 1 {
        let mut own = None;
        for turn in 0..total {
            if turn > 0 && control.stop.is_due() {
                return false;
            }
            if !fold(turn, work(own.get_or_insert_with(&state), turn)) {
                break;
            }
        }
        return true;
    }
    let (next, is_over) = (AtomicU64::new(0), AtomicBool::new(false));
    let (sender, receiver) = mpsc::sync_channel(1024);
    std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, threads as usize) {
            let (state, work, next, is_over) = (&state, &work, &next, &is_over);
            let worker = move || {
                let mut state = state();
                loop {
                    let turn = next.fetch_add(1, Relaxed);
                    let is_wanted = turn < total && !is_over.load(Relaxed) && (turn == 0 || !control.stop.is_due());
                    if !is_wanted || sender.send((turn, work(&mut state, turn))).is_err() {
                        break;
                    }
                }
            };
            std::thread::Builder::new()
                .stack_size(STACK_BYTES)
                .spawn_scoped(scope, worker)
                .expect("a thread can be started");
        }
        let (mut early, mut done) = (BTreeMap::new(), 0);
        for (turn, result) in receiver {
            early.insert(turn, result);
            while let Some(result) = early.remove(&done) {
                if !fold(done, result) {
                    is_over.store(true, Relaxed);
                    return true;
                }
                done += 1;
            }
        }
        done == total
    })
}
