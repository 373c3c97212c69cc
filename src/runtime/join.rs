//! Concurrent calls within one task.

use std::{future::poll_fn, task::Poll};

use super::Ctx;

impl Ctx {
    /// Runs futures side by side, as goroutines with a `WaitGroup`, and returns their results in order.
    pub async fn all<F: Future>(&self, futures: impl IntoIterator<Item = F>) -> Vec<F::Output> {
        let mut children: Vec<_> = futures.into_iter().map(|future| (Box::pin(future), None)).collect();
        let (mut started, mut first_open) = (false, 0);
        poll_fn(|context| {
            for (future, result) in children[first_open..].iter_mut().filter(|(_, result)| result.is_none()) {
                // One call ends at a time, so once its owner has taken the reply no other child can go on.
                if started && self.0.tape.borrow().woken.is_none() {
                    break;
                }
                if let Poll::Ready(output) = future.as_mut().poll(context) {
                    *result = Some(output);
                }
            }
            started = true;
            first_open += children[first_open..].iter().take_while(|(_, result)| result.is_some()).count();
            if first_open == children.len() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        children.into_iter().filter_map(|(_, result)| result).collect()
    }
}
