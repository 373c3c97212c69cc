//! The settings of `KubeControllerManagerConfiguration` that the model reads.

use serde_json::Value;

use crate::{controllers::ConfigWarnings, input::Weight};

#[derive(Debug, PartialEq)]
pub struct Config {
    /// Of each controller's client. A negative rate is no limit.
    pub qps: f64,
    pub burst: u32,
    pub job_workers: usize,
    pub collector_workers: usize,
    pub ttl_workers: usize,
    /// In the order of [`ON_DEMAND_WORKERS`].
    pub on_demand_workers: [usize; 4],
}

const DEFAULT: Config =
    Config { qps: 20.0, burst: 30, job_workers: 5, collector_workers: 20, ttl_workers: 5, on_demand_workers: [5; 4] };
const ON_DEMAND_WORKERS: [&str; 4] = [
    "deploymentcontroller.concurrentdeploymentsyncs",
    "replicasetcontroller.concurrentrssyncs",
    "statefulsetcontroller.concurrentstatefulsetsyncs",
    "resourcequotacontroller.concurrentresourcequotasyncs",
];
const SETTINGS: &str = "clientConnection.qps, clientConnection.burst, jobController.concurrentJobSyncs, \
    garbageCollectorController.concurrentGCSyncs and ttlAfterFinishedController.concurrentTTLSyncs";

/// The blocks, in lower case, of the controllers that touch Jobs and their Pods. Each other controller has one too.
const BEARING: [&str; 5] = [
    "resourcequotacontroller",
    "jobcontroller",
    "garbagecollectorcontroller",
    "ttlafterfinishedcontroller",
    "podgccontroller",
];
/// Those that concern the process and not its decisions.
const OPERATIONAL: [&str; 4] = ["debugging", "port", "address", "clientconnection.kubeconfig"];

impl Config {
    pub fn read(given: Option<&Value>, warnings: &mut ConfigWarnings) -> Result<Self, String> {
        let mut config = DEFAULT;
        match given {
            None | Some(Value::Null) => {}
            Some(value @ Value::Object(_)) => config.set("", value, warnings)?,
            Some(_) => return Err(format!("the config of controller-manager must be a mapping, with {SETTINGS}")),
        }
        Ok(config)
    }

    fn set(&mut self, path: &str, value: &Value, warnings: &mut ConfigWarnings) -> Result<(), String> {
        if let Value::Object(fields) = value {
            let nested = |name| format!("{path}.{name}").trim_start_matches('.').to_owned();
            return fields.iter().try_for_each(|(name, field)| self.set(&nested(name), field, warnings));
        }
        let count = || {
            let count = value.as_u64().and_then(|count| u32::try_from(count).ok()).filter(|count| *count > 0);
            count.ok_or_else(|| format!("{path} must be a whole number above 0, not {value}"))
        };
        // Upstream's fields have no JSON tags, so files spell them with either case.
        match path.to_lowercase().trim_start_matches("generic.") {
            "apiversion" | "kind" => {}
            "clientconnection.qps" => {
                let qps = value.as_f64().ok_or_else(|| format!("{path} must be a number, not {value}"))?;
                self.qps = if qps == 0.0 { DEFAULT.qps } else { qps };
            }
            election if election.starts_with("leaderelection.") => {}
            "clientconnection.burst" => self.burst = count()?,
            "jobcontroller.concurrentjobsyncs" => self.job_workers = count()? as usize,
            "garbagecollectorcontroller.concurrentgcsyncs" => self.collector_workers = count()? as usize,
            "ttlafterfinishedcontroller.concurrentttlsyncs" => self.ttl_workers = count()? as usize,
            other => {
                if let Some(at) = ON_DEMAND_WORKERS.iter().position(|name| *name == other) {
                    self.on_demand_workers[at] = count()? as usize;
                    return Ok(());
                }
                let may_matter = BEARING.iter().any(|block| other.starts_with(block)) || !other.contains("controller.");
                let is_operational = OPERATIONAL.iter().any(|block| other.starts_with(block));
                let weight = if may_matter && !is_operational { Weight::Gap(path.into()) } else { Weight::Plain };
                warnings.push((weight, format!("controller-manager's setting {path} is not modelled; {SETTINGS} are")));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn known_settings_apply_and_others_give_a_warning() {
        let given =
            json!({"Generic": {"ClientConnection": {"qps": 50}}, "jobController": {"concurrentJobSyncs": 9, "x": 1}});
        let mut warnings = Vec::new();
        assert_eq!(Config::read(Some(&given), &mut warnings), Ok(Config { qps: 50.0, job_workers: 9, ..DEFAULT }));
        assert!(matches!(&warnings[..], [(Weight::Gap(name), _)] if name == "jobController.x"));
    }

    #[test]
    fn a_malformed_setting_is_refused() {
        for given in [json!([]), json!({"clientConnection": {"burst": -1}}), json!({"clientConnection": {"qps": "x"}})]
        {
            assert!(Config::read(Some(&given), &mut Vec::new()).is_err(), "{given}");
        }
    }
}
