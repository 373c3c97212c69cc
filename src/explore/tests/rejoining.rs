//! A sampled schedule that skips its beginning and its end shows what it would have shown in full.

use super::open;
use crate::explore::{
    Stop, follow,
    sample::{REJOINED, Sampler, finish},
};

#[test]
fn a_schedule_that_rejoins_the_ordinary_one_would_have_broken_nothing_more() {
    for (path, faults) in [
        ("tests/recordings/fixes/partial-admission-restored-0.19.2/scenario.ron", 0),
        ("scenarios/bugs/job-stop-not-resumable.ron", 0),
        ("scenarios/bugs/finished-workload-recharged-on-restart.ron", 1),
    ] {
        let plan = open(path);
        let sampler = Sampler::new(&plan, 0, faults, Stop::NEVER);
        REJOINED.set(0);
        for number in 1..60 {
            let (short, schedule) = sampler.play(number);
            let (driver, strategy) = sampler.begin(number);
            let (rest, _) = finish(driver, strategy, short.steps, Stop::NEVER);
            let whole = follow(&plan, &schedule, &mut ()).outcome;
            let [short, rest, whole] = [short, rest, whole].map(|it| format!("{:?} {:?}", it.end, it.violations));
            assert_eq!([&short, &short], [&rest, &whole], "schedule {number} of {path}");
        }
        assert!(REJOINED.get() > 5, "only {} schedules of {path} rejoined", REJOINED.get());
    }
}
