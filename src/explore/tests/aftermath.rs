//! What a fault sets off is on no ordinary schedule, and can be late all the same.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::small_job;
use crate::{
    events::Fault,
    explore::{
        ScheduleDecision, Stop,
        course::Course,
        sample::finish,
        strategy::{Background, Strategy},
    },
};

#[test]
fn the_first_handlers_of_a_restarted_process_can_lag() {
    let course = Course::new(&small_job(), true, Stop::NEVER);
    let spot = course.spots.iter().find(|spot| spot.faults.contains(&Fault::Restart)).unwrap();
    let delayed = |late_aftermath| {
        let decisions = (0..30).flat_map(|seed| {
            let mut strategy = Strategy::new(ChaCha8Rng::seed_from_u64(seed), Background::Nothing);
            (strategy.fail_at, strategy.late_aftermath) = (vec![(spot.point, Fault::Restart)], late_aftermath);
            finish(course.copy_before(0).0, strategy, course.outcome.steps, Stop::NEVER).1.decisions
        });
        Vec::from_iter(
            decisions.filter_map(|it| if let ScheduleDecision::Delay(at, _) = it { Some(at.0) } else { None }),
        )
    };
    let late = delayed(1.0);
    assert!(!late.is_empty() && late.iter().all(|action| action.contains(" handle ")), "{late:?}");
    assert!(delayed(0.0).is_empty());
}
