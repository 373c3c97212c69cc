//! `reconsim explain`.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Failure, Status, inputs, options::Overrides, output::Presentation, resemble::Symptoms};
use crate::{
    api::{Key, Kind, Typed},
    audit,
    explain::Jobs,
    input::suggestion,
    report::explain::ExplainReport,
    scenario::source::Named,
    triage::{Dump, Stuck, Triage},
};

/// Say why the jobs in a dump of a real cluster are not running, and what would start them
#[derive(clap::Args)]
#[command(after_help = "Examples:
  reconsim explain dump.yaml
  reconsim explain queues.yaml jobs.json job/team/train
  reconsim explain dump.yaml --submit job.yaml")]
pub struct Args {
    /// What `kubectl get -o yaml` or `-o json` printed, or folders of that. Last, the one job to explain, such as job/NAME
    #[arg(required = true, value_name = "DUMP")]
    dumps: Vec<PathBuf>,
    /// Say whether, where and at whose cost the jobs in this manifest would be admitted
    #[arg(long, value_name = "FILE")]
    submit: Vec<PathBuf>,
    /// Rename namespaces, objects and images
    #[arg(long, alias = "anonymize")]
    anonymise: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    presentation: Presentation,
}

fn read(paths: &[PathBuf]) -> Result<Vec<Named>, Failure> {
    let read = |path: &PathBuf| match path.to_str() {
        Some("-") => inputs::manifests(Path::new("/dev/stdin")),
        _ if audit::is_log(path) => {
            Err(format!("{}: this is an audit log, which `reconsim audit` reads", path.display()).into())
        }
        _ => inputs::manifests(path),
    };
    paths.iter().map(read).flatten_ok().collect()
}

/// A job as the command line names it: `NAME`, `KIND/NAME` or `KIND/NAMESPACE/NAME`.
struct Wanted {
    kind: Option<String>,
    namespace: Option<String>,
    name: String,
}

impl Wanted {
    /// `None` for what is more likely the name of a file.
    fn of(path: &Path) -> Option<Self> {
        let text = path.to_str().filter(|text| !path.exists() && *text != "-")?;
        let is_file = [".yaml", ".yml", ".json", ".gz", ".txt"].iter().any(|end| text.ends_with(end));
        let (kind, namespace, name) = match Vec::from_iter(text.split('/'))[..] {
            _ if is_file => return None,
            [name] => (None, None, name),
            [kind, name] => (Some(kind), None, name),
            [kind, namespace, name] => (Some(kind), Some(namespace), name),
            _ => return None,
        };
        // kubectl also writes `job.batch/NAME`.
        let kind = kind.map(|kind| kind.split('.').next().unwrap_or_default().to_lowercase());
        Some(Self { kind, namespace: namespace.map(Into::into), name: name.into() })
    }

    fn renamed(self, dump: &mut Dump) -> Self {
        let namespace = self.namespace.map(|it| dump.redactor.name(&it));
        Self { namespace, name: dump.redactor.name(&self.name), ..self }
    }

    fn names(&self, key: Key) -> bool {
        let is_kind = |kind: Kind, word: &str| kind.name().eq_ignore_ascii_case(word) || kind.plural() == word;
        key.name == *self.name
            && self.namespace.as_ref().is_none_or(|it| key.namespace == **it)
            && self.kind.as_ref().is_none_or(|it| is_kind(key.kind, it))
    }

    /// A Workload or a Pod stands for its job, and a name without a namespace for that name in each.
    fn among(&self, jobs: &Jobs, dump: &Dump) -> Vec<Key> {
        let is_it = |job: &Key| {
            let members = jobs.members(*job).iter().map(|it| it.key());
            members.chain([*job]).chain(dump.owners.get(job).copied()).any(|key| self.names(key))
        };
        jobs.keys().into_iter().filter(is_it).collect()
    }
}

pub fn main(args: &Args) -> Result<Status, Failure> {
    let last = args.dumps.last().filter(|_| args.dumps.len() > 1);
    let wanted = last.and_then(|it| Wanted::of(it));
    let files = read(&args.dumps[..args.dumps.len() - usize::from(wanted.is_some())])?;
    let mut dump = Dump::read(&files, &read(&args.submit)?, &args.overrides.settings()?, args.anonymise)?;
    drop(files);
    args.presentation.check()?;
    if let Some(path) = args.submit.first().filter(|_| !dump.submitted.iter().any(|it| it.object.kind().is_work())) {
        return Err(format!("{} has no job of a modelled kind, and no Pod or Workload", path.display()).into());
    }
    let wanted = wanted.map(|it| it.renamed(&mut dump));
    let triage = Triage::new(&dump);
    let mut jobs = triage.jobs();
    let keys = wanted.as_ref().map_or_else(|| jobs.keys(), |it| it.among(&jobs, &dump));
    if let Some(name) = last.filter(|_| wanted.is_some() && keys.is_empty()).map(|it| it.display().to_string()) {
        let hint = suggestion(&name, jobs.keys().iter().map(Key::to_string));
        return Err(format!("{name} is neither a file nor a job in the dump{hint}").into());
    }
    let states = Vec::from_iter(keys.iter().map(|job| jobs.state(*job)));
    let stuck = triage.stuck(&keys, args.submit.is_empty() || wanted.is_some());
    let symptoms = stuck.iter().any(|it| it.traits.is_some()).then(|| Symptoms::on_releases_of(&dump.plan));
    let with_findings = |stuck: Stuck| {
        let findings = symptoms.as_ref().zip(stuck.traits.as_ref()).map(|(all, traits)| all.fitting(traits));
        (stuck, findings.unwrap_or_default())
    };
    let (submitted, is_at_rest) =
        if args.submit.is_empty() { (Vec::new(), triage.is_at_rest()) } else { triage.submit() };
    let report =
        ExplainReport::new(&dump, &states, stuck.into_iter().map(with_findings).collect(), submitted, is_at_rest);
    args.presentation.present(&report)?;
    Ok(if report.inconclusive { Status::Inconclusive } else { Status::Expected })
}
