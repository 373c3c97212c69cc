//! Where an action happens: in which cluster, and in which of a component's replicas.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::Str;

/// The default is the leader in the scenario's own cluster, which goes unnamed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// The worker cluster that has the action's object. It is empty for the scenario's own.
    pub cluster: Str,
    pub role: Role,
}

/// What the actor is to that cluster. Names follow the role, so a standby that is elected takes over the plain name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Role {
    /// A component's leader, or its only process.
    #[default]
    Leader,
    /// With its place in the line of succession, from 1.
    Standby(u8),
    /// The user or a process of the manager, reaching into a worker.
    Visitor,
}

/// A name with its cluster in front, such as `worker1:job/a`, unless that is the scenario's own.
pub struct Qualified<T>(pub Str, pub T);

impl Place {
    pub const HOME: Self = Self { cluster: Str::EMPTY, role: Role::Leader };

    /// That of a request from outside a cluster.
    pub fn visiting(cluster: Str) -> Self {
        if cluster.is_empty() { Self::HOME } else { Self { cluster, role: Role::Visitor } }
    }

    pub fn is_home(&self) -> bool {
        *self == Self::HOME
    }

    /// Where the actor itself runs.
    pub fn of_actor(self) -> Self {
        if self.role == Role::Visitor { Self::HOME } else { self }
    }
}

impl Role {
    pub fn of_rank(rank: u8) -> Self {
        if rank == 0 { Self::Leader } else { Self::Standby(rank) }
    }

    /// Splits `kueue+standby` into the component's name and the role.
    pub fn split(name: &str) -> Result<(&str, Self), String> {
        match name.split_once('+') {
            None => Ok((name, Self::Leader)),
            Some((component, "standby")) => Ok((component, Self::Standby(1))),
            Some((component, "standby2")) => Ok((component, Self::Standby(2))),
            Some((component, _)) => Err(format!("{name:?} is not {component}+standby or {component}+standby2")),
        }
    }
}

/// What follows a component's name.
impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Leader | Self::Visitor => Ok(()),
            Self::Standby(1) => f.write_str("+standby"),
            Self::Standby(rank) => write!(f, "+standby{rank}"),
        }
    }
}

impl<'a> Qualified<&'a str> {
    /// Takes the cluster off the front of a name. `workload-of:` is no cluster.
    pub fn read(text: &'a str) -> Self {
        match text.split_once(':') {
            Some((cluster, rest)) if !cluster.is_empty() && !cluster.contains('/') && cluster != "workload-of" => {
                Self(cluster.into(), rest)
            }
            _ => Self(Str::EMPTY, text),
        }
    }
}

impl<T: fmt::Display> fmt::Display for Qualified<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() { write!(f, "{}", self.1) } else { write!(f, "{}:{}", self.0, self.1) }
    }
}
