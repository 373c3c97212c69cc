//! The processes of a cluster, and the releases of each that are supported.

use std::{fmt, str::FromStr, sync::OnceLock};

use serde::{Deserialize, Serialize};

use super::{Range, Version};

/// Whoever can send a request. Mutating webhooks run in this order, which is that of their configurations' names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Component {
    /// The steps of a scenario.
    User,
    ApiServer,
    ControllerManager,
    JobSet,
    Kueue,
    MpiOperator,
    /// Stands in for kube-scheduler and every kubelet.
    Kubelet,
    /// Controllers and webhooks added through the library.
    Custom,
    /// The LeaderWorkerSet operator. Saved schedules follow from the order, so a new component comes last.
    Lws,
}

const KUBERNETES_MINORS: std::ops::RangeInclusive<u16> = 25..=37;

impl Component {
    pub const COUNT: usize = Self::Lws as usize + 1;
    /// The components that a scenario lists, each at a release.
    pub const VERSIONED: [Self; 6] =
        [Self::ApiServer, Self::ControllerManager, Self::Kueue, Self::JobSet, Self::MpiOperator, Self::Lws];

    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::ApiServer => "apiserver",
            Self::ControllerManager => "controller-manager",
            Self::JobSet => "jobset",
            Self::Kueue => "kueue",
            Self::MpiOperator => "mpi-operator",
            Self::Lws => "lws",
            Self::Kubelet => "kubelet",
            Self::Custom => "custom",
        }
    }

    /// The first minor version, and the last patch of it and of each later one.
    fn branches(self) -> (u16, &'static [u16]) {
        match self {
            Self::Kueue => (8, &[4, 5, 6, 9, 10, 10, 8, 8, 9, 8, 11, 7, 0]),
            Self::JobSet => (2, &[3, 2, 0, 2, 0, 3, 2, 1, 1, 1, 0, 0]),
            Self::MpiOperator => (4, &[0, 0, 0, 0, 2]),
            Self::Lws => (9, &[0]),
            _ => (0, &[]),
        }
    }

    fn is_kubernetes(self) -> bool {
        matches!(self, Self::ApiServer | Self::ControllerManager)
    }

    /// Every supported release, oldest first. Kubernetes has any patch number, so it gives each branch's first and
    /// last, and those on either side of a change in the table.
    pub fn releases(self) -> Vec<Version> {
        static LISTS: [OnceLock<Vec<Version>>; Component::COUNT] = [const { OnceLock::new() }; Component::COUNT];
        LISTS[self as usize].get_or_init(|| self.list_releases()).clone()
    }

    fn list_releases(self) -> Vec<Version> {
        let mut releases = Vec::new();
        if self.is_kubernetes() {
            releases.extend(
                KUBERNETES_MINORS.flat_map(|minor| [0, Version::BRANCH].map(|patch| Version::new(1, minor, patch))),
            );
            let ranges =
                super::behaviours().filter(|row| row.component == self).flat_map(|row| row.releases.parse::<Range>());
            for range in ranges {
                let backports = range.bounds().filter(|at| KUBERNETES_MINORS.contains(&at.minor) && at.patch > 0);
                releases.extend(backports.flat_map(|at| [Version { patch: at.patch - 1, ..at }, at]));
            }
        }
        releases.extend((self == Self::JobSet).then_some(Version::JOBSET_ALPHA));
        let (first, last_patches) = self.branches();
        for (minor, &last) in (first..).zip(last_patches) {
            releases.extend((0..=last).map(|patch| Version::new(0, minor, patch)));
        }
        releases.sort();
        releases.dedup();
        releases
    }

    /// The newest supported release.
    pub fn newest(self) -> Version {
        self.releases().pop().unwrap_or_default()
    }

    /// Reads a version of this component. One without a patch number is that branch with all its backports.
    pub fn version(self, text: &str) -> Result<Version, String> {
        let releases = self.releases();
        let supported = Version::parse(text.trim(), Version::BRANCH).and_then(|wanted| {
            let mut branch = releases.iter().copied().filter(|at| (at.major, at.minor) == (wanted.major, wanted.minor));
            match wanted.patch {
                Version::BRANCH => branch.next_back(),
                _ if self.is_kubernetes() => branch.next().and(Some(wanted)),
                _ => branch.find(|at| *at == wanted),
            }
        });
        supported.ok_or_else(|| {
            let (first, last) = (releases.first().copied().unwrap_or_default(), self.newest());
            if Version::parse(text.trim(), 0).is_some_and(|wanted| wanted > last) {
    return format!(
        "{self} has no release {text:?} in the model, whose newest is {last}; to play a scenario against a newer \
         release's own binaries, see --real"
    );
}
format!("{self} has no release {text:?}; supported are {first} to {last}, which `reconsim releases` lists")
        })
    }
}

impl FromStr for Component {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::VERSIONED.into_iter().find(|component| component.name() == name).ok_or_else(|| {
            format!("unknown component {name:?}; the components are {}", Self::VERSIONED.map(Self::name).join(", "))
        })
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}
