//! The first pass over some files: which entries are kept, and what they can show.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytes;
use serde_json::Value;

use super::{
    clients,
    entry::{self, Entry, Reading},
    order::{self, Place},
    scan::{self, Found},
};
use crate::{
    api::{Kind, Str, Time},
    events::Evidence,
    input::{self, InputError, Warning},
    releases::Component,
};

const BUFFER: usize = 1 << 16;
/// The groups that only serve to run components: leases, reviews, certificates and the API's own definitions.
const MACHINERY: [&str; 6] =
    ["coordination", "authentication", "authorization", "apiextensions", "certificates", "flowcontrol.apiserver"];
/// The subresources that change an object. Others open a connection or make a token.
const PARTS: [&str; 8] = ["", "status", "binding", "eviction", "scale", "resize", "finalize", "ephemeralcontainers"];

/// The entries of some files, in order.
pub struct AuditLog {
    /// Each entry as JSON, a line break, and its own text if its bodies are needed. The file has no name.
    kept: File,
    places: Vec<Place>,
    pub census: Census,
}

/// What a log has in it.
#[derive(Default)]
pub struct Census {
    /// Of any stage, verb and resource.
    pub entries: u64,
    /// Those that are cut short or cannot be read.
    pub unreadable: u64,
    pub warnings: Vec<Warning>,
    /// The release that each component's agent states, or nothing.
    pub components: BTreeMap<Component, String>,
    /// The modelled kinds that are written, each in its last API version.
    pub kinds: BTreeMap<Kind, Str>,
    /// The component that each user was taken for.
    pub users: BTreeMap<String, Component>,
    /// The kinds of which some write has no response, and those of which it has no request either.
    pub unanswered: BTreeSet<Kind>,
    pub bodiless: BTreeSet<Kind>,
    has_pod_statuses: bool,
    has_pod_creations: bool,
}

struct Collector {
    kept: BufWriter<File>,
    length: u64,
    places: Vec<Place>,
    census: Census,
}

/// The text of a file that may be gzipped, and may be UTF-16.
fn open(path: &Path) -> io::Result<impl BufRead> {
    Ok(BufReader::with_capacity(BUFFER, DecodeReaderBytes::new(input::unzipped(File::open(path)?)?)))
}

/// Whether a file begins as an audit log does. A pipe is not looked into, since it can be read only once.
pub fn is_log(path: &Path) -> bool {
    let mut start = Vec::new();
    if let Some(Ok(text)) = path.is_file().then(|| open(path)) {
        _ = text.take(4 * BUFFER as u64).read_to_end(&mut start);
    }
    let start = String::from_utf8_lossy(&start);
    // A dump may have a log collector's configuration, which names some of these fields.
    let marks =
        [["auditID\"", "\"stage\""], ["auditID\\\"", "stageTimestamp\\\""], ["\"protoPayload\"", "\"methodName\""]];
    marks.iter().any(|fields| fields.iter().all(|field| start.contains(field)))
}

impl AuditLog {
    /// The files may come in any order, and may overlap.
    pub fn read(paths: &[PathBuf]) -> Result<Self, InputError> {
        let failure = |path: &Path, why: String| InputError::new(&path.display().to_string(), None, why);
        let unkept =
            |error: io::Error| failure(&std::env::temp_dir(), format!("cannot keep the entries here: {error}"));
        let kept = BufWriter::with_capacity(BUFFER, tempfile::tempfile().map_err(unkept)?);
        let mut collector = Collector { kept, length: 0, places: Vec::new(), census: Census::default() };
        for path in paths {
            collector.file(path).map_err(|why| failure(path, why))?;
        }
        let Collector { kept, mut places, census, .. } = collector;
        if census.entries == 0 {
            let why = census.warnings.first().map(|it| format!(" that can be read; {it}")).unwrap_or_default();
            return Err(failure(&paths[0], format!("there is no entry of an audit log in it{why}")));
        }
        order::sort(&mut places);
        Ok(Self { kept: kept.into_inner().map_err(|error| unkept(error.into_error()))?, places, census })
    }

    /// When the first request took effect, and the last.
    pub fn span(&self) -> Option<(Time, Time)> {
        Some((self.places.first()?.at, self.places.last()?.at))
    }

    /// Each entry with its time, its request and its response.
    pub(super) fn entries(&self) -> impl Iterator<Item = io::Result<(Time, Entry, [Value; 2])>> {
        let mut bytes = Vec::new();
        self.places.iter().map(move |place| {
            bytes.resize(place.length as usize, 0);
            self.kept.read_exact_at(&mut bytes, place.offset)?;
            let (entry, text) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').unwrap_or_default());
            Ok((place.at, serde_json::from_slice(entry)?, entry::bodies(text)))
        })
    }
}

impl Collector {
    fn file(&mut self, path: &Path) -> Result<(), String> {
        let (name, earlier) = (path.display().to_string(), self.census.entries);
        let (mut flaws, mut has_objects) = (Vec::new(), false);
        let mut text = open(path).map_err(|error| error.to_string())?;
        let is_empty = text.fill_buf().is_ok_and(|start| start.trim_ascii().is_empty());
        let scanned = scan::scan(text, |found, line| {
            let flaw = match found {
                Found::Object(text) => self.object(text, true)?,
                Found::Cut => Some("it stops half way".into()),
                Found::TooLarge => Some(format!("it has more than {} MiB", scan::LARGEST >> 20)),
            };
            has_objects |= flaw.is_none();
            self.census.unreadable += u64::from(flaw.is_some());
            flaws.extend(flaw.filter(|_| flaws.is_empty()).map(|why| (line, why)));
            Ok(())
        });
        match scanned {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.census.warnings.push(Warning::new(
                    &name,
                    None,
                    "the archive is cut short, and is read up to there",
                ));
            }
            scanned => scanned.map_err(|error| error.to_string())?,
        }
        if self.census.entries == earlier && !is_empty && (has_objects || flaws.is_empty()) {
            return Err("this is not an audit log in JSON, as the API server, GKE or EKS writes one".into());
        }
        let warning = |(line, why)| Warning::new(&name, Some(line), format!("an entry is left out, since {why}"));
        self.census.warnings.extend(flaws.into_iter().map(warning));
        Ok(())
    }

    /// Returns why it cannot be read, if it cannot.
    fn object(&mut self, text: &[u8], may_wrap: bool) -> io::Result<Option<String>> {
        match entry::read(text) {
            Ok(Reading::Answered(entry)) => self.keep(&entry, text)?,
            Ok(Reading::Other) => self.census.entries += 1,
            Ok(Reading::Foreign) if may_wrap => {
                let (mut inner, mut flaw) = (Vec::new(), None);
                entry::unwrapped(&serde_json::from_slice(text).unwrap_or_default(), &mut inner);
                for text in inner {
                    flaw = flaw.or(self.object(text.as_bytes(), false)?);
                }
                return Ok(flaw);
            }
            Ok(Reading::Foreign) => {}
            // The parser's own words may quote a value.
            Err(why) if why.contains(" at line ") => return Ok(Some("it is not the JSON of one".into())),
            Err(why) => return Ok(Some(why)),
        }
        Ok(None)
    }

    fn keep(&mut self, entry: &Entry, text: &[u8]) -> io::Result<()> {
        self.census.entries += 1;
        let (kind, component) = (entry.target.kind(), clients::component(entry));
        if !matters(entry, kind, component) {
            return Ok(());
        }
        self.census.count(entry, kind, component);
        let is_read = entry.verb != "get" && (!matches!(kind, Kind::Other(_)) || entry.target.resource == "events");
        let parts = [&serde_json::to_vec(entry)?[..], b"\n", if is_read { text } else { b"" }];
        let length: usize = parts.iter().map(|part| part.len()).sum();
        self.places.push(Place::new(entry, self.length, length as u32));
        self.length += length as u64;
        parts.iter().try_for_each(|part| self.kept.write_all(part))
    }
}

/// Whether it is a request such as a run counts.
fn matters(entry: &Entry, kind: Kind, component: Component) -> bool {
    let target = &entry.target;
    let is_counted = match entry.verb.as_str() {
        "create" | "update" | "patch" | "delete" | "deletecollection" => component != Component::ApiServer,
        "get" => !matches!(kind, Kind::Other(_)) && ![Component::User, Component::Kubelet].contains(&component),
        _ => false,
    };
    // An export may leave the URL out, but what a dry run would have created has no version.
    let is_unstored = entry.returns_object() && entry.response.is_some() && entry.version().is_none();
    is_counted
        && !entry.has_parameter("dryRun")
        && !is_unstored
        && entry.status.code != 401
        && PARTS.contains(&target.subresource.as_str())
        && !target.api_group.strip_suffix(".k8s.io").is_some_and(|group| MACHINERY.contains(&group))
}

impl Census {
    fn count(&mut self, entry: &Entry, kind: Kind, component: Component) {
        let stated = self.components.entry(component).or_default();
        if let Some(release) = clients::release(component, &entry.agent).filter(|_| stated.is_empty()) {
            *stated = release.into();
        }
        if matches!(kind, Kind::Other(_)) || entry.verb == "get" {
            return;
        }
        let user = if entry.user.starts_with("system:node:") { "system:node:*" } else { &entry.user };
        if !self.users.contains_key(user) {
            self.users.insert(user.into(), component);
        }
        self.kinds.insert(kind, entry.target.group_version().into());
        if entry.returns_object() && entry.response.is_none() {
            self.unanswered.insert(kind);
            self.bodiless.extend((!entry.has_request).then_some(kind));
        }
        self.has_pod_statuses |= kind == Kind::Pod && entry.target.subresource == "status";
        self.has_pod_creations |= kind == Kind::Pod && entry.verb == "create" && entry.target.subresource.is_empty();
    }

    /// What the entries can show, provided that none is missing.
    pub fn evidence(&self) -> Vec<Evidence> {
        let lacks_workloads =
            self.components.contains_key(&Component::Kueue) && !self.kinds.contains_key(&Kind::Workload);
        let has_objects =
            !self.unanswered.iter().any(|kind| kind.is_job() || kind.is_custom()) && !self.kinds.is_empty();
        let has_pods = self.has_pod_statuses && self.has_pod_creations && !self.unanswered.contains(&Kind::Pod);
        let held = [
            (Evidence::Workloads, !self.bodiless.contains(&Kind::Workload)),
            (Evidence::Objects, has_objects && !(lacks_workloads && self.kinds.keys().any(|kind| kind.is_job()))),
            (Evidence::Pods, has_pods),
        ];
        held.into_iter().filter_map(|(evidence, is_held)| is_held.then_some(evidence)).collect()
    }
}
