//! How steps name objects and actions.

use std::{fmt, str::FromStr};

use crate::{
    api::{COMPLETION_INDEX, Key, Kind, Object, Phase, Pod, Stamp, Str, Typed},
    apiserver::{Index, Read, Store},
    events::{Action, Place, Qualified, Role, What, pods_below},
    input::suggestion,
    releases::Component,
};

/// `job/a`, `job/team/a`, `job/sample-*` or `workload-of:job/a`.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The name of a kind that is not modelled is in lower case.
    key: Key,
    /// The name is the start of one.
    is_prefix: bool,
    /// It means the object's Workload.
    is_workload: bool,
}

pub fn kind_named(name: &str) -> Kind {
    let modelled = Kind::MODELLED.iter().find(|kind| kind.name().eq_ignore_ascii_case(name));
    modelled.copied().unwrap_or_else(|| Kind::Other(name.to_lowercase().into()))
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let owner = text.strip_prefix("workload-of:");
        let (kind, namespace, name) = match owner.unwrap_or(text).split('/').collect::<Vec<_>>()[..] {
            [kind, name] if !kind.is_empty() && !name.is_empty() => (kind, "default", name),
            [kind, namespace, name] if !kind.is_empty() && !name.is_empty() => (kind, namespace, name),
            _ => {
                return Err(format!(
                    "{text:?} is not an object such as \"job/a\", \"job/team/a\" or \"workload-of:job/a\""
                ));
            }
        };
        let prefix = name.strip_suffix('*');
        let key = Key::new(kind_named(kind), namespace.into(), prefix.unwrap_or(name).into());
        Ok(Self { key, is_prefix: prefix.is_some(), is_workload: owner.is_some() })
    }
}

/// Creation order, as far as whole-second timestamps and UIDs tell.
fn age(object: &&Object) -> (Stamp, Str) {
    (object.meta().creation_timestamp, object.meta().uid)
}

impl Target {
    /// The key that it names whether or not anything is stored there.
    pub fn plain_key(self) -> Option<Key> {
        (!self.is_prefix && !self.is_workload).then_some(self.key)
    }

    /// The kind of the object that it finds.
    pub fn kind(self) -> Kind {
        if self.is_workload { Kind::Workload } else { self.key.kind }
    }

    /// The object that it names, which for `workload-of:` is the job.
    pub fn named(self) -> Self {
        Self { is_workload: false, ..self }
    }

    /// Whether it could name an object whose name is made from this start.
    pub fn may_name(self, start: Key) -> bool {
        self.names(start) || self.key.name.starts_with(&*start.name) && self.names(Key { name: self.key.name, ..start })
    }

    pub fn names(self, key: Key) -> bool {
        let own = self.key;
        key.kind.name().eq_ignore_ascii_case(own.kind.name())
            && (key.namespace == own.namespace || key.namespace.is_empty())
            && if self.is_prefix { key.name.starts_with(&*own.name) } else { key.name == own.name }
    }

    fn owner(self, store: &Store) -> Option<Key> {
        if !self.is_prefix && !matches!(self.key.kind, Kind::Other(_)) {
            return Some(self.key);
        }
        store.all(self.key.kind).into_iter().filter(|it| self.names(it.key())).max_by_key(age).map(Typed::key)
    }

    pub fn find(self, store: &Store) -> Option<&Object> {
        let owner = self.owner(store)?;
        if self.is_workload {
            store.indexed(Kind::Workload, Index::Owner(owner)).max_by_key(age)
        } else {
            store.find(owner)
        }
    }

    /// The Pod itself, or the Pods that it owns through any number of owners, or those of a Pod group's Workload.
    pub fn pods(self, store: &Store) -> Vec<&Pod> {
        let Some(owner) = self.owner(store) else { return Vec::new() };
        let mut pods = Vec::from_iter(store.find(owner).and_then(Pod::cast));
        if owner.kind != Kind::Pod {
            pods.extend(pods_below(store, owner));
        }
        if owner.kind == Kind::Workload {
            pods.extend(store.select::<Pod>(Index::PodGroup(owner.namespace, owner.name)));
        }
        pods
    }

    /// Its running Pods, lowest index and then oldest first.
    pub fn running_pods(self, store: &Store) -> Vec<&Pod> {
        let mut pods = self.pods(store);
        pods.retain(|pod| pod.status.phase == Phase::Running && !pod.meta.is_deleting());
        pods.sort_by_key(|pod| {
            let index = pod.meta.annotations.value(COMPLETION_INDEX).parse::<u32>().unwrap_or(0);
            (index, pod.meta.creation_timestamp, pod.meta.name)
        });
        pods
    }

    /// Why it was not found, with the stored object most like it.
    pub fn missing(self, store: &Store) -> String {
        let stored = store.objects().take(10_000).map(|object| object.key().to_string());
        let hint = if self.is_workload { String::new() } else { suggestion(&self.to_string(), stored) };
        format!("{self} does not exist{hint}")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (before, after) =
            (if self.is_workload { "workload-of:" } else { "" }, if self.is_prefix { "*" } else { "" });
        write!(f, "{before}{}{after}", self.key)
    }
}

/// Matches actions: `ACTOR [VERB [KIND or OBJECT [SUBRESOURCE]]]`, in the words of a trace.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    /// Where the actor runs.
    pub place: Place,
    /// The cluster of the subject.
    cluster: Str,
    pub component: Component,
    pub controller: Option<String>,
    verb: Option<String>,
    subject: Option<Selection>,
    part: Option<String>,
}

#[derive(Clone, Copy, Debug)]
enum Selection {
    Kind(Kind),
    Object(Target),
}

const VERBS: [&str; 11] =
    ["watch", "handle", "reconcile", "timer", "wake", "snapshot", "get", "create", "update", "patch", "delete"];

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        let Qualified(own_cluster, actor) = Qualified::read(words.next().unwrap_or_default());
        let mut actor = actor.splitn(2, '/');
        let (component, role) = Role::split(actor.next().unwrap_or_default())?;
        let component = match component {
            "kubelet" => Component::Kubelet,
            "user" => Component::User,
            "custom" => Component::Custom,
            name => name.parse()?,
        };
        let verb = words.next().map(str::to_owned);
        if let Some(verb) = verb.as_ref().filter(|verb| !VERBS.contains(&verb.trim_end_matches("-reply"))) {
            return Err(format!("unknown action {verb:?}; use {}, or a request's verb with -reply", VERBS.join(", ")));
        }
        let subject = words.next().map(Qualified::read);
        let cluster = subject.as_ref().map(|it| it.0).filter(|it| !it.is_empty()).unwrap_or(own_cluster);
        let subject = match subject.map(|it| it.1) {
            Some(object) if object.contains('/') => Some(Selection::Object(object.parse()?)),
            kind => kind.map(|kind| Selection::Kind(kind_named(kind))),
        };
        let (controller, part) = (actor.next().map(str::to_owned), words.next().map(str::to_owned));
        match (words.next(), part.as_deref()) {
            (None, None | Some("status" | "binding")) => Ok(Self {
                text: text.split_whitespace().collect::<Vec<_>>().join(" "),
                place: Place { cluster: own_cluster, role },
                cluster,
                component,
                controller,
                verb,
                subject,
                part,
            }),
            _ => Err(format!("{text:?} is not an action such as \"kueue/scheduler patch workload-of:job/a status\"")),
        }
    }
}

/// A proxy cannot tell all of Kueue's controllers apart, and leaves those unnamed. It always knows the scheduler.
fn may_be(action: &Action, controller: &str) -> bool {
    let is_request = matches!(action.what, What::Send(..) | What::Reply(..));
    controller == action.actor.controller
        || is_request && action.actor.controller.is_empty() && controller != "scheduler"
}

impl Pattern {
    /// The worker clusters that it names.
    pub fn workers(&self) -> impl Iterator<Item = Str> {
        [self.place.cluster, self.cluster].into_iter().filter(|name| !name.is_empty())
    }

    pub fn kind(&self) -> Option<Kind> {
        self.subject.map(|subject| match subject {
            Selection::Kind(kind) => kind,
            Selection::Object(target) => target.named().kind(),
        })
    }

    pub fn target(&self) -> Option<Target> {
        if let Some(Selection::Object(target)) = self.subject { Some(target) } else { None }
    }

    /// Whether it names something that happens inside a process.
    pub fn is_internal(&self) -> bool {
        matches!(self.verb.as_deref(), Some("handle" | "reconcile" | "timer" | "wake"))
    }

    pub fn matches(&self, action: &Action, store: &Store) -> bool {
        let (verb, suffix, part) = action.what.words();
        let is_about = |subject, key: Key| match subject {
            Selection::Kind(kind) => key.kind.name().eq_ignore_ascii_case(kind.name()),
            Selection::Object(target) if target.is_workload => target.find(store).is_some_and(|it| it.key() == key),
            Selection::Object(target) => target.names(key),
        };
        action.actor.component == self.component
            && action.place.of_actor() == self.place
            && (self.subject.is_none() || action.place.cluster == self.cluster)
            && self.controller.as_ref().is_none_or(|controller| may_be(action, controller))
            && self.verb.as_ref().is_none_or(|own| own.strip_prefix(verb) == Some(suffix))
            && self.part.as_ref().is_none_or(|own| own == part.name())
            && self.subject.is_none_or(|subject| action.key.is_some_and(|key| is_about(subject, key)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prop_assert_eq;

    use super::*;
    use crate::property;

    const PIECES: [&str; 18] = [
        "kueue",
        "user",
        "job",
        "Workload",
        "workload-of:",
        "patch",
        "-reply",
        "watch",
        "status",
        "a",
        "/",
        "/",
        "*",
        " ",
        " ",
        "\t",
        "é",
        "\u{0}",
    ];

    #[test]
    fn any_text_is_refused_or_names_an_object_that_its_own_words_name_too() {
        property::check(3_000, property::text_of(&PIECES, 7), |text| {
            if let Ok(target) = text.parse::<Target>() {
                let again = target.to_string().parse::<Target>().map(|it| it.to_string());
                prop_assert_eq!(again, Ok(target.to_string()));
            }
            Ok(())
        });
    }

    #[test]
    fn any_text_is_refused_or_is_a_pattern_whose_own_text_means_the_same() {
        let text = "kueue/scheduler patch-reply workload-of:job/team/a* status".to_owned();
        property::check(3_000, property::damaged(text, &PIECES), |text| {
            if let Ok(pattern) = text.parse::<Pattern>() {
                let again = pattern.text.parse::<Pattern>().map(|it| format!("{it:?}"));
                prop_assert_eq!(again, Ok(format!("{pattern:?}")));
            }
            Ok(())
        });
    }
}
