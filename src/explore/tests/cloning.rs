//! A copy of a run of the real controllers goes on as the original does.

use super::open;
use crate::{backend::simulator::Run, events::Fact, play::Setup};

/// Everything that shows of the next step.
fn step(run: &mut Run) -> Option<(String, u128)> {
    let offer = run.offer()?;
    let step = run.take(&offer, None);
    let writes = run.event().facts.iter().filter_map(Fact::exchange).map(|it| (it.key, &it.outcome));
    Some((format!("{step:?} {:?}", Vec::from_iter(writes)), run.fingerprint()))
}

#[test]
fn a_run_that_is_replaced_by_its_clone_at_every_step_is_the_same_run() {
    for path in [
        "tests/recordings/fixes/partial-admission-restored-0.19.2/scenario.ron",
        "scenarios/partial-admission/restored.ron",
        "scenarios/empty-updates/pod-group.ron",
        "scenarios/jobset/kueue-stop.ron",
        "scenarios/scale-out/mpijob.ron",
        "tests/scenarios/clusters/manager-fails-over.ron",
    ] {
        let plan = open(path);
        let (mut original, mut copy) = (Run::new(&plan, &Setup::default()), Run::new(&plan, &Setup::default()));
        while let Some(expected) = step(&mut original) {
            copy = copy.clone();
            assert_eq!(step(&mut copy), Some(expected), "{path}");
        }
        assert_eq!(step(&mut copy), None);
        assert!(original.world().steps() > 50, "{path} has little in it");
        assert_eq!(format!("{:?}", copy.outcome()), format!("{:?}", original.outcome()));
    }
}
