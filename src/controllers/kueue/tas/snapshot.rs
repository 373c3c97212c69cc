//! Every flavor's site as one scheduling cycle sees it, and the placement of a whole Workload on them.

use std::borrow::Cow;

use super::{
    placement::{Problem, Solution},
    request::{Layout, PodSetRequest, has_level},
    site::Site,
    usage::{PodRequests, TopologyUsage},
};
use crate::{
    api::{Str, TopologyAssignment, TopologyRequest, Workload},
    releases::{KueueTas, Release},
};

#[derive(Clone, Debug, Default)]
pub struct TasSnapshot {
    /// In order of flavor.
    sites: Vec<Site>,
    /// Whether what one flavor holds of a host counts in the other flavors that have it.
    shares_hosts: bool,
}

/// Which room a search takes to be in use, and whether it says why it failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    /// As it is. A failure has its message.
    Present,
    /// As it is while victims are tried.
    Simulated,
    /// `simulateEmpty`: as if every Workload had been preempted.
    Empty,
}

/// The pod set that found no place.
pub struct Misfit {
    pub at: usize,
    pub reason: String,
}

/// Pod sets, by their position, with where they go.
pub type Placed = Vec<(usize, TopologyAssignment)>;

impl TasSnapshot {
    pub(super) fn new(sites: Vec<Site>, shares_hosts: bool) -> Self {
        Self { sites, shares_hosts }
    }

    fn site(&self, flavor: Str) -> Option<&Site> {
        self.sites.iter().find(|site| site.flavor == flavor)
    }

    pub fn has_flavor(&self, flavor: Str) -> bool {
        self.site(flavor).is_some()
    }

    pub fn has_level(&self, flavor: Str, request: &TopologyRequest) -> bool {
        self.site(flavor).is_some_and(|site| has_level(&site.tree, request))
    }

    pub(super) fn add_non_tas_usage(&mut self, node: Str, requests: &PodRequests, sign: i32) {
        self.sites.iter_mut().for_each(|site| site.add_non_tas_usage(node, requests, sign));
    }

    /// Counts what the cache holds.
    pub(super) fn add_reserved_usage(&mut self, usage: &[TopologyUsage], sign: i32) {
        self.add(usage, sign, self.shares_hosts);
    }

    /// Counts a change within a cycle, which older releases keep from the other flavors of a host.
    pub fn add_usage(&mut self, usage: &[TopologyUsage], sign: i32, release: &Release) {
        self.add(usage, sign, self.shares_hosts && release.has(KueueTas::CycleSharesHosts));
    }

    fn add(&mut self, usage: &[TopologyUsage], sign: i32, is_shared: bool) {
        for usage in usage {
            let is_shared = is_shared && self.holds_hosts(usage);
            let counts = |site: &&mut Site| site.flavor == usage.flavor || is_shared && site.tree.ends_with_hosts();
            self.sites.iter_mut().filter(counts).for_each(|site| site.add_usage(usage, sign));
        }
    }

    fn holds_hosts(&self, usage: &TopologyUsage) -> bool {
        self.site(usage.flavor).is_some_and(|site| site.tree.ends_with_hosts())
    }

    pub fn fits(&self, usage: &[TopologyUsage]) -> bool {
        usage.iter().all(|usage| self.site(usage.flavor).is_some_and(|site| site.fits(usage)))
    }

    /// `FindTopologyAssignmentsForWorkload`. Each pod set takes its room before the next is placed.
    pub fn find_topology_assignments(
        &self,
        workload: &Workload,
        requests: &[PodSetRequest],
        occupancy: Occupancy,
        release: &Release,
    ) -> Result<Placed, Misfit> {
        let mut placed = Placed::new();
        for site in self.sites.iter().filter(|site| requests.iter().any(|it| it.flavor == site.flavor)) {
            let (site, is_vacant) = (Cow::Borrowed(site), occupancy == Occupancy::Empty);
            let mut search = Search { site, is_vacant, explains: occupancy == Occupancy::Present, release };
            let (flavor, shares_hosts) = (search.site.flavor, self.shares_hosts && search.site.tree.ends_with_hosts());
            for (at, assignment) in placed.iter().filter(|(_, it)| shares_hosts && !it.hosts().is_empty()) {
                requests.iter().filter(|it| it.at == *at).for_each(|it| search.assume(it, assignment));
            }
            for (workers, leader) in groups(requests, flavor) {
                if replaces_nodes(workload, release) {
                    for request in [workers].into_iter().chain(leader) {
                        placed.extend(search.replace(workload, request)?.map(|it| (request.at, it)));
                    }
                    continue;
                }
                let solution = search.place(workers, leader, None)?;
                if placed.len() + 1 + usize::from(leader.is_some()) < requests.len() {
                    search.assume_solution(workers, leader, &solution);
                }
                placed.push((workers.at, solution.workers));
                placed.extend(leader.map(|leader| (leader.at, solution.leader)));
            }
        }
        Ok(placed)
    }
}

/// One flavor's pod sets in their order, each with the leader that it shares a group with: `findLeaderAndWorkers`.
fn groups(requests: &[PodSetRequest], flavor: Str) -> impl Iterator<Item = (&PodSetRequest, Option<&PodSetRequest>)> {
    let own = move || requests.iter().filter(move |it| it.flavor == flavor);
    own().filter_map(move |request| {
        let Some(name) = request.topology.pod_set_group_name else { return Some((request, None)) };
        let mut members = own().filter(|it| it.topology.pod_set_group_name == Some(name));
        members.next().filter(|first| first.at == request.at)?;
        Some(match members.next() {
            Some(second) if second.count > request.count => (second, Some(request)),
            second => (request, second),
        })
    })
}

fn replaces_nodes(workload: &Workload, release: &Release) -> bool {
    !workload.status.unhealthy_nodes.is_empty()
        && (workload.status.admission.is_some() || !release.has(KueueTas::ReplacementNeedsAdmission))
}

/// The placement of one Workload on one site, which it copies once a pod set has taken room there.
pub(super) struct Search<'a> {
    pub site: Cow<'a, Site>,
    /// The site's usage is not to count.
    is_vacant: bool,
    explains: bool,
    pub release: &'a Release,
}

impl Search<'_> {
    /// `within` confines it to the domain with this path.
    pub fn place(
        &self,
        workers: &PodSetRequest,
        leader: Option<&PodSetRequest>,
        within: Option<&str>,
    ) -> Result<Solution, Misfit> {
        let misfit = |reason| Misfit { at: workers.at, reason };
        let (site, release) = (&*self.site, self.release);
        let layout = Layout::new(&site.tree, &workers.topology, workers.count, release).map_err(misfit)?;
        let problem =
            Problem { site, layout, workers: &workers.pod, leader: leader.map(|it| &it.pod), within, release };
        let used = if self.is_vacant { &[][..] } else { &site.used[..] };
        let explain =
            |shortfall| if self.explains { problem.explain(shortfall, used, workers.name) } else { String::new() };
        problem.solve(used).map_err(|shortfall| misfit(explain(shortfall)))
    }

    fn own_site(&mut self) -> &mut Site {
        let site = self.site.to_mut();
        if std::mem::take(&mut self.is_vacant) {
            site.used = site.tree.zeros().into();
        }
        site
    }

    pub fn assume(&mut self, request: &PodSetRequest, assignment: &TopologyAssignment) {
        let (requests, domains) = (request.pod.requests.clone(), assignment.domains.clone());
        self.own_site().add_usage(&TopologyUsage { flavor: request.flavor, requests, domains }, 1);
    }

    /// Below the levels of an assignment, the Nodes that were counted on are known to this Workload alone.
    fn assume_solution(&mut self, workers: &PodSetRequest, leader: Option<&PodSetRequest>, solution: &Solution) {
        self.assume(workers, &solution.workers);
        leader.into_iter().for_each(|leader| self.assume(leader, &solution.leader));
        if self.site.tree.has_added_level() {
            for share in &solution.leaves {
                self.own_site().add_pods(share.domain, &workers.pod.requests, share.pods);
                if let Some(leader) = leader.filter(|_| share.has_leader) {
                    self.own_site().add_pods(share.domain, &leader.pod.requests, 1);
                }
            }
        }
    }
}
