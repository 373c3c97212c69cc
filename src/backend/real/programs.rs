//! Where the real programs and their source trees are.

use std::{
    collections::BTreeMap,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use serde::{Deserialize, Serialize};

use crate::releases::Component;

/// A component, alone or at the version that an `Upgrade` step names.
pub type Build = (Component, Option<String>);

/// What `--assets`, `--binary` and `--checkout` say.
#[derive(Clone, Debug, Default)]
pub struct Programs {
    pub assets: Option<PathBuf>,
    pub binaries: BTreeMap<Build, PathBuf>,
    pub checkouts: BTreeMap<Build, PathBuf>,
    /// Where the API server is to write an audit log.
    pub audit_log: Option<PathBuf>,
}

/// A program that was run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binary {
    /// As the program itself gives it.
    pub version: String,
    pub path: String,
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
}

/// Programs run in another folder.
fn absolute(path: &Path) -> Result<PathBuf, String> {
    std::path::absolute(path).map_err(|error| format!("{}: {error}", path.display()))
}

fn flag_name((component, version): &Build) -> String {
    version.iter().fold(component.to_string(), |name, version| format!("{name}@{version}"))
}

fn repository(component: Component) -> &'static str {
    match component {
        Component::JobSet => "https://github.com/kubernetes-sigs/jobset",
        Component::Lws => "https://github.com/kubernetes-sigs/lws",
        _ => "https://github.com/kubernetes-sigs/kueue",
    }
}

impl Programs {
    pub fn etcd(&self) -> Result<PathBuf, String> {
        self.find("etcd", "https://github.com/etcd-io/etcd/releases, and as etcd-server in Debian and Ubuntu")
    }

    /// Whether the API server will ask it how far a watch has come, which it does from 3.4.31 and 3.5.13.
    pub fn etcd_reports_progress(&self) -> bool {
        let asked = self.etcd().ok().and_then(|etcd| Command::new(etcd).arg("--version").env_clear().output().ok());
        let text = String::from_utf8_lossy(&asked.map(|it| it.stdout).unwrap_or_default()).into_owned();
        let version = text.split_whitespace().nth(2).unwrap_or_default().split('.').map_while(|it| it.parse().ok());
        !matches!(Vec::<u32>::from_iter(version)[..], [3, ..4, _] | [3, 4, ..31] | [3, 5, ..13])
    }

    pub fn binary(&self, build: &Build) -> Result<PathBuf, String> {
        let name = flag_name(build);
        match (self.binaries.get(build), build) {
            (_, (Component::MpiOperator, _)) => Err("mpi-operator is not run, because its health check listens on \
                port 8080 of every interface and no flag keeps it on loopback"
                .to_owned()),
            (Some(path), _) if is_executable(path) => absolute(path),
            (Some(path), _) => Err(format!("--binary {name}: {} is not a program that can be run", path.display())),
            (None, (_, Some(_))) => Err(format!("the scenario also runs {name}, so it needs --binary {name}=PATH")),
            (None, (Component::ApiServer | Component::ControllerManager, _)) => self.find(
                &format!("kube-{name}"),
                "https://kubernetes.io/releases/download, and as kubernetes-server in conda-forge",
            ),
            (None, (component, _)) => Err(format!(
                "the scenario runs {name}, so it needs --binary {name}=PATH. In a clone of {}, `make build` writes \
                 bin/manager",
                repository(*component)
            )),
        }
    }

    pub fn checkout(&self, build: &Build) -> Result<PathBuf, String> {
        let name = flag_name(build);
        absolute(self.checkouts.get(build).ok_or_else(|| {
            format!(
                "{name} needs --checkout {name}=DIR, the clone of {} that it was built from, for its CRDs, webhooks \
                 and configuration",
                repository(build.0)
            )
        })?)
    }

    /// The release that a component's program is, or was built on top of, if it says.
    pub fn release(&self, component: Component) -> Option<String> {
        let (text, before) = match self.checkouts.get(&(component, None)) {
            Some(checkout) => (std::fs::read(checkout.join("Makefile")).ok()?, "\nRELEASE_VERSION=v"),
            None if matches!(component, Component::ApiServer | Component::ControllerManager) => {
                let asked = Command::new(self.binary(&(component, None)).ok()?).arg("--version").env_clear().output();
                (asked.ok()?.stdout, "Kubernetes v")
            }
            None => return None,
        };
        let text = String::from_utf8_lossy(&text);
        text.split_once(before)?
            .1
            .split(|letter: char| !letter.is_ascii_digit() && letter != '.')
            .next()
            .map(str::to_owned)
    }

    fn find(&self, name: &str, published: &str) -> Result<PathBuf, String> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = self.assets.clone().into_iter().chain(std::env::split_paths(&path));
        let found = folders.map(|folder| folder.join(name)).find(|file| is_executable(file));
        absolute(&found.ok_or_else(|| {
            let assets = self.assets.as_ref().map_or("--assets".to_owned(), |it| it.display().to_string());
            format!("{name} is neither in {assets} nor on PATH. It is published at {published}")
        })?)
    }
}
