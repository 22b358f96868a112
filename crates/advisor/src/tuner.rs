//! Chooses the settings of a query's next run, from how its earlier ones went.

mod run;

use std::collections::{HashMap, VecDeque};

use datafusion::common::human_readable_size;
use parking_lot::Mutex;
use tributary_exec::{Digest, Measure, Measures, Signature, SplitSize, Tuning};

pub use self::run::Run;
use self::run::{Failure, Time};

const MOST_QUERIES: usize = 10_000;
const SLOWER: f64 = 1.1;
/// Less than this is the noise of a scheduler.
const NOISE_MICROS: f64 = 1000.0;
const RUNS_OF_REST: u32 = 20;
const PEAKS_KEPT: usize = 5;
/// Two runs with other literals agree on a count within this factor.
const AGREEMENT: f64 = 2.0;

/// What earlier runs say to the next.
#[derive(Debug, Clone, Default)]
pub struct Lesson {
    pub tuning: Tuning,
    pub memory_bytes: Option<u64>,
    runs: u64,
    is_of_template: bool,
    has_gone_back: bool,
}

#[derive(Default)]
pub struct Tuner(Mutex<Learned>);

#[derive(Default)]
struct Learned {
    queries: HashMap<Digest, Course>,
    templates: HashMap<Digest, Template>,
    runs: u64,
}

/// The runs of one query.
#[derive(Default)]
struct Course {
    next: Tuning,
    /// The last settings that were not slower, with the time of their last run.
    proven: Option<(Tuning, Time)>,
    rest: u32,
    peaks: VecDeque<u64>,
    runs: u64,
    last_run: u64,
}

#[derive(Default)]
struct Template {
    last: Run,
    agreed: Measures,
    /// Of the slowest run without tuning that had misjudged its rows.
    misjudged: Option<Time>,
    has_misled: bool,
    runs: u64,
}

impl Time {
    fn is_slower_than(self, other: Self) -> bool {
        self.micros as f64 > SLOWER * other.micros as f64 + NOISE_MICROS
    }
}

impl Tuner {
    pub fn lesson(&self, key: Signature) -> Lesson {
        let learned = self.0.lock();
        if let Some(course) = learned.queries.get(&key.exact) {
            let margin = if course.runs < 2 { 1.5 } else { 1.1 };
            return Lesson {
                tuning: course.next.clone(),
                memory_bytes: course
                    .peaks
                    .iter()
                    .max()
                    .map(|peak| (*peak as f64 * margin) as u64)
                    .filter(|it| *it > 0),
                runs: course.runs,
                is_of_template: false,
                has_gone_back: course.rest > 0,
            };
        }
        let of_template = |it: &Template| Lesson {
            tuning: Tuning {
                measures: Some(&it.agreed)
                    .filter(|_| it.is_trusted())
                    .cloned()
                    .unwrap_or_default(),
                ..Tuning::default()
            },
            memory_bytes: Some(it.last.peak_memory_bytes / 2 * 3).filter(|it| *it > 0),
            runs: it.runs,
            is_of_template: true,
            has_gone_back: false,
        };
        learned
            .templates
            .get(&key.template)
            .map(of_template)
            .unwrap_or_default()
    }

    pub fn learn(&self, run: &Run) {
        let learned = &mut *self.0.lock();
        learned.runs += 1;
        if learned.queries.len() >= MOST_QUERIES {
            learned.forget_older_half();
        }
        let (template, course) = (
            learned.templates.entry(run.key.template).or_default(),
            learned.queries.entry(run.key.exact).or_default(),
        );
        let is_seeded = course.runs == 0 && run.used != Tuning::default();
        if is_seeded {
            course.proven = template.misjudged.map(|time| (Tuning::default(), time));
        }
        course.last_run = learned.runs;
        course.learn(run);
        template.has_misled |= is_seeded && course.rest > 0;
        if run.failure.is_none() {
            template.learn(run);
        }
    }
}

impl Learned {
    fn forget_older_half(&mut self) {
        let mut ages = Vec::from_iter(self.queries.values().map(|it| it.last_run));
        let median = *ages.select_nth_unstable(self.queries.len() / 2).1;
        self.queries.retain(|_, it| it.last_run > median);
        self.templates
            .retain(|_, it| self.queries.contains_key(&it.last.key.exact));
    }
}

impl Course {
    fn learn(&mut self, run: &Run) {
        self.runs += 1;
        if let Some(failure) = run.failure {
            // Its tables may have outgrown what was measured, and a run that fails measures nothing.
            let was_slower = self
                .proven
                .as_ref()
                .is_some_and(|(_, time)| run.time.is_slower_than(*time));
            if failure == Failure::Resources || was_slower {
                (self.next, self.proven, self.rest) = (Tuning::default(), None, RUNS_OF_REST);
            }
            return;
        }
        if let Some((proven, time)) = self
            .proven
            .as_ref()
            .filter(|(proven, _)| *proven != run.used)
        {
            // A plan that does clearly less work was slower only because the machine was busy.
            let is_lighter = proven.measures != run.used.measures
                && SLOWER * (run.time.cpu_micros as f64) < time.cpu_micros as f64;
            if run.time.is_slower_than(*time) && !is_lighter {
                (self.next, self.rest) = (proven.clone(), RUNS_OF_REST);
                return;
            }
            // They were those of another plan.
            self.peaks.clear();
        }
        self.peaks.truncate(PEAKS_KEPT - 1);
        self.peaks.push_front(run.peak_memory_bytes);
        self.proven = Some((run.used.clone(), run.time));
        self.rest = self.rest.saturating_sub(1);
        self.next = run
            .wanted
            .as_ref()
            .filter(|_| self.rest == 0)
            .unwrap_or(&run.used)
            .clone();
    }
}

impl Template {
    fn is_trusted(&self) -> bool {
        self.misjudged.is_some() && !self.has_misled
    }

    fn learn(&mut self, run: &Run) {
        self.runs += 1;
        if run.used == Tuning::default()
            && run
                .wanted
                .as_ref()
                .is_some_and(|it| !it.measures.is_empty())
        {
            self.misjudged = self.misjudged.max(Some(run.time));
        }
        if self.last.key.exact != run.key.exact {
            let agreed = |earlier: &[Measure], now: &[Measure]| {
                let earlier: HashMap<_, _> = earlier
                    .iter()
                    .map(|Measure(name, value)| (name.template, *value))
                    .collect();
                let agrees = |Measure(name, value): &&Measure| {
                    earlier
                        .get(&name.template)
                        .is_some_and(|it| it.max(*value) <= AGREEMENT * it.min(*value))
                };
                now.iter()
                    .filter(agrees)
                    .map(|Measure(name, value)| (name.template, *value))
                    .collect()
            };
            self.agreed = Measures {
                rows: agreed(&self.last.rows, &run.rows),
                shares: agreed(&self.last.shares, &run.shares),
            };
        }
        self.last = run.clone();
    }
}

impl Lesson {
    pub fn is_known(&self) -> bool {
        self.runs > 0 && !self.is_of_template
    }

    /// For `EXPLAIN`.
    pub fn lines(&self) -> Vec<String> {
        let Tuning {
            measures,
            tasks,
            split_size,
            has_one_writer,
        } = &self.tuning;
        let runs = format!(
            "{} earlier {}{}",
            self.runs,
            if self.runs == 1 { "run" } else { "runs" },
            if self.is_of_template {
                " with other literals"
            } else {
                ""
            }
        );
        let lines = [
            (!measures.is_empty()).then(|| {
                format!(
                    "the rows of {} inputs and {} joins, measured in {runs}",
                    measures.rows.len(),
                    measures.shares.len()
                )
            }),
            self.memory_bytes.map(|bytes| {
                format!(
                    "{} of memory is set aside",
                    human_readable_size(bytes as usize)
                )
            }),
            tasks.map(|tasks| {
                format!(
                    "the largest scan has {tasks} {}",
                    if tasks == 1 { "task" } else { "tasks" }
                )
            }),
            (*split_size == SplitSize::Smaller)
                .then(|| "splits are a quarter of the usual size".to_owned()),
            (*split_size == SplitSize::Larger)
                .then(|| "splits are four times the usual size".to_owned()),
            has_one_writer.then(|| "one writer, for fewer and larger files".to_owned()),
            self.has_gone_back
                .then(|| "the last change was slower, and has been taken back".to_owned()),
        ];
        lines
            .into_iter()
            .flatten()
            .map(|line| format!("From history: {line}"))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use tributary_exec::Observation;

    use super::*;
    use crate::Record;

    fn name(literal: u64, template: u64) -> Signature {
        Signature {
            exact: Digest(literal),
            template: Digest(template),
        }
    }

    /// Runs a query as it is now taught, and returns how it will run next.
    fn run(tuner: &Tuner, key: Signature, millis: u64, seen: &Observation) -> Tuning {
        let figures = Record {
            cpu_micros: millis * 1000,
            peak_memory_bytes: 1000,
            ..Record::default()
        };
        tuner.learn(&Run::new(
            key,
            tuner.lesson(key).tuning,
            seen,
            &figures,
            millis * 1000,
            4,
        ));
        tuner.lesson(key).tuning
    }

    fn misjudged(literal: u64, rows: f64) -> Observation {
        Observation {
            rows: vec![Measure(name(literal, 50), rows)],
            is_misjudged: true,
            tasks: 1,
            ..Observation::default()
        }
    }

    #[test]
    fn a_slower_trial_is_taken_back_and_tried_again_only_after_a_rest() {
        let (tuner, key, seen) = (Tuner::default(), name(1, 9), misjudged(100, 5e5));
        assert_eq!(
            run(&tuner, key, 100, &seen).measures.rows[&Digest(100)],
            5e5
        );
        assert_eq!(run(&tuner, key, 120, &seen), Tuning::default());
        assert!(
            tuner
                .lesson(key)
                .lines()
                .iter()
                .any(|it| it.contains("taken back"))
        );
        let untuned = (0..)
            .take_while(|_| run(&tuner, key, 100, &seen) == Tuning::default())
            .count();
        assert_eq!(untuned, RUNS_OF_REST as usize - 1);
    }

    #[test]
    fn a_tuned_run_that_meets_a_limit_or_is_given_up_late_ends_the_tuning() {
        for (millis, lacked_resources, stays) in
            [(10, true, false), (500, false, false), (10, false, true)]
        {
            let (tuner, key) = (Tuner::default(), name(1, 9));
            let tuned = run(&tuner, key, 100, &misjudged(100, 5e5));
            tuner.learn(&Run::failed(
                key,
                tuned.clone(),
                millis * 1000,
                lacked_resources,
            ));
            assert_eq!(tuner.lesson(key).tuning == tuned, stays);
        }
    }

    #[test]
    fn going_back_keeps_the_changes_that_were_faster() {
        let (tuner, key) = (Tuner::default(), name(1, 9));
        let first = run(&tuner, key, 5000, &misjudged(100, 5e5));
        let right = Observation {
            tasks: 1,
            ..Observation::default()
        };
        assert_eq!(
            run(&tuner, key, 900, &right),
            Tuning {
                tasks: Some(4),
                ..first.clone()
            }
        );
        assert_eq!(run(&tuner, key, 1500, &right), first);
    }

    #[test]
    fn splits_follow_their_time_and_writers_the_size() {
        let next = |seen: Observation| {
            run(
                &Tuner::default(),
                name(1, 9),
                100,
                &Observation { tasks: 1, ..seen },
            )
        };
        let splits = |file_splits, millis: u64| {
            next(Observation {
                file_splits,
                file_cpu_nanos: millis * 1_000_000,
                ..Observation::default()
            })
            .split_size
        };
        assert_eq!(
            [
                splits(4, 4000),
                splits(40, 400),
                splits(40, 10),
                splits(4, 1)
            ],
            [
                SplitSize::Smaller,
                SplitSize::Usual,
                SplitSize::Larger,
                SplitSize::Usual
            ]
        );
        let writes = |written_bytes| {
            next(Observation {
                writers: 4,
                written_bytes,
                ..Observation::default()
            })
            .has_one_writer
        };
        assert_eq!([writes(1 << 20), writes(1 << 30)], [true, false]);
    }

    #[test]
    fn new_literals_start_from_what_two_runs_agreed_on_until_that_misleads() {
        let tuner = Tuner::default();
        let seed = |literal| {
            tuner
                .lesson(name(literal, 9))
                .tuning
                .measures
                .rows
                .get(&Digest(50))
                .copied()
        };
        run(&tuner, name(1, 9), 100, &misjudged(101, 1e4));
        run(&tuner, name(2, 9), 100, &misjudged(102, 5e5));
        assert_eq!(seed(3), None);
        run(&tuner, name(3, 9), 100, &misjudged(103, 6e5));
        assert_eq!(seed(4), Some(6e5));
        assert_eq!(
            run(&tuner, name(4, 9), 300, &misjudged(104, 6e5)),
            Tuning::default()
        );
        assert_eq!(seed(5), None);
    }

    #[test]
    fn the_margin_of_memory_narrows() {
        let (tuner, key, seen) = (
            Tuner::default(),
            name(1, 9),
            Observation {
                tasks: 1,
                ..Observation::default()
            },
        );
        let mut set_aside = vec![tuner.lesson(key).memory_bytes];
        for _ in 0..2 {
            run(&tuner, key, 100, &seen);
            set_aside.push(tuner.lesson(key).memory_bytes);
        }
        assert_eq!(set_aside, [None, Some(1500), Some(1100)]);
    }
}
