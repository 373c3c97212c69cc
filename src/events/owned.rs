//! What belongs to an object, by owner references.

use crate::{
    api::{Key, Kind, LWS_NAME, Pod, Typed},
    apiserver::{Index, Read, Store},
    kinds::job_kinds,
};

/// The Pods that an object owns through any number of jobs, and the workers of those that lead a group.
pub fn pods_below(store: &Store, owner: Key) -> Vec<&Pod> {
    /// Owner references can form a cycle.
    const MOST_OWNERS: usize = 4;
    let (mut pods, mut owners) = (Vec::new(), vec![owner]);
    for _ in 0..MOST_OWNERS {
        let below = |kind| owners.iter().flat_map(move |owner| store.indexed(kind, Index::Owner(*owner)));
        let own = Vec::from_iter(below(Kind::Pod).filter_map(Pod::cast));
        let leaders = own.iter().filter(|pod| pod.meta.labels.contains(LWS_NAME)).map(|pod| pod.key());
        owners = job_kinds().flat_map(below).map(Typed::key).chain(leaders).collect();
        pods.splice(..0, own);
    }
    pods
}
