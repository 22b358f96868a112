//! Tells the fault harness which histories are not linearizable, by todc's checker.
//!
//! Standard input is JSON: for each key, the operations on it. The keys that fail are printed.

use std::collections::BTreeMap;
use std::error::Error;

use serde::Deserialize;
use todc_utils::linearizability::WGLChecker;
use todc_utils::linearizability::history::{Action, History};
use todc_utils::specifications::Specification;

#[derive(Deserialize)]
struct Timed {
    began: f64,
    /// `None` if the client never learnt the outcome.
    ended: Option<f64>,
    operation: Operation,
}

/// Each change holds whether it applied, if that is known.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Create(u64, Option<bool>),
    Replace(u64, Option<bool>),
    Drop(Option<bool>),
    Read(Option<u64>),
}

/// A value that may be absent.
struct Register;

impl Specification for Register {
    type State = Option<u64>;
    type Operation = Operation;

    fn init() -> Self::State {
        None
    }

    fn apply(operation: &Operation, &held: &Self::State) -> (bool, Self::State) {
        let (applies, after, reported) = match *operation {
            Operation::Create(value, reported) => (held.is_none(), Some(value), reported),
            Operation::Replace(value, reported) => (held.is_some(), Some(value), reported),
            Operation::Drop(reported) => (held.is_some(), None, reported),
            Operation::Read(seen) => return (seen == held, held),
        };
        let is_valid = reported.is_none_or(|reported| reported == applies);
        (is_valid, if applies { after } else { held })
    }
}

fn is_linearizable(operations: &[Timed]) -> bool {
    let mut events = Vec::new();
    for (client, timed) in operations.iter().enumerate() {
        let ended = timed.ended.unwrap_or(f64::INFINITY);
        events.push((timed.began, client, Action::Call(timed.operation)));
        events.push((ended, client, Action::Response(timed.operation)));
    }
    events.sort_by(|one, other| one.0.total_cmp(&other.0));
    let actions = events.into_iter().map(|(_, client, it)| (client, it));
    operations.is_empty()
        || WGLChecker::<Register>::is_linearizable(History::from_actions(actions.collect()))
}

fn main() -> Result<(), Box<dyn Error>> {
    let histories: BTreeMap<String, Vec<Timed>> = serde_json::from_reader(std::io::stdin().lock())?;
    for (key, operations) in histories {
        if !is_linearizable(&operations) {
            println!("{key}");
        }
    }
    Ok(())
}
