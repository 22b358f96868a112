//! Splices the project's own SQL at random, for the engine's parser and for the whole check in every
//! dialect. `FUZZ_SECONDS=1200 FUZZ_SEED=2 cargo test -p tributary-check fuzz` makes a long run.

use std::time::{Duration, Instant};

use rand::prelude::*;

use crate::output;
use crate::rules::testing::run;

const USUAL_CASES: usize = 1000;
/// As the engine's query threads have.
const STACK: usize = 64 << 20;
#[rustfmt::skip]
const ODD: &[&str] = &[
    "(", ")", ",", ";", ";\n", "'", "\"", "`", "\\", "${", "${a}", "}", "--", "/*", "*/", "\n", "\r\n", "é", "\u{1f600}", "\0",
    "<", ">>", "[", "]", ".", "*", "?", "$1", "::", "->", "=>", "0", "1e999", "99999999999999999999", "\u{feff}",
];

/// The cases of the `.slt` files, and the strings of this crate's tests, as words.
fn corpus() -> [Vec<Vec<String>>; 2] {
    let files = |folder: &str| {
        let entries = std::fs::read_dir(folder).unwrap();
        let mut paths = Vec::from_iter(
            entries
                .map(|it| it.unwrap().path())
                .filter(|it| it.is_file()),
        );
        paths.sort();
        Vec::from_iter(
            paths
                .iter()
                .filter_map(|it| std::fs::read_to_string(it).ok()),
        )
    };
    let word = regex::Regex::new(r"'[^']*'|\w+|\S").unwrap();
    let words = |sql: &str| Vec::from_iter(word.find_iter(sql).map(|it| it.as_str().to_owned()));
    let record = regex::Regex::new(r"(?m)^(?:query|statement).*\n((?:[^-\n].*\n)+)").unwrap();
    let string = regex::Regex::new(r#"(?s)"(?:\w+: )?([A-Z]{3,} (?:[^"\\]|\\.)*)""#).unwrap();
    let cases = |pattern: &regex::Regex, texts: Vec<String>| {
        let found = texts.iter().flat_map(|text| pattern.captures_iter(text));
        Vec::from_iter(found.map(|it| words(&it[1].replace("\\\n", ""))))
    };
    let own = [files("src/rules"), files("src/read")].concat();
    [
        cases(&record, files("../../tests/slt")),
        cases(&string, own),
    ]
}

fn mutated(corpus: &[Vec<Vec<String>>; 2], random: &mut StdRng) -> String {
    let pick = |random: &mut StdRng| corpus.choose(random).unwrap().choose(random).unwrap();
    let mut words = pick(random).clone();
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=words.len());
        let end = (at + random.random_range(0..4)).min(words.len());
        let other = pick(random);
        let from = random.random_range(0..other.len());
        let borrowed = &other[from..(from + random.random_range(1..12)).min(other.len())];
        let inserted = match random.random_range(0..40) {
            0..8 => Vec::new(),
            8..14 => vec![(*ODD.choose(random).unwrap()).to_owned()],
            14..17 => {
                words.truncate(at);
                continue;
            }
            17 => vec![words[at..end].join(" "); random.random_range(2..300)],
            18..22 => [&[";".to_owned()], &other[..]].concat(),
            22..30 => borrowed[..1].to_vec(),
            _ => borrowed.to_vec(),
        };
        words.splice(at..end, inserted);
    }
    let text = words.join(" ");
    ["< =", "> =", "< >", "| |", "- >", "= =", ": :", "$ {"]
        .iter()
        .fold(text, |text, it| text.replace(it, &it.replace(' ', "")))
}

#[test]
fn no_text_crashes_a_parser_or_a_rule() {
    let setting = |name| {
        std::env::var(name)
            .ok()
            .map(|it| it.parse::<u64>().unwrap())
    };
    let length = setting("FUZZ_SECONDS").map(Duration::from_secs);
    let mut random = StdRng::seed_from_u64(setting("FUZZ_SEED").unwrap_or(1));
    let fuzz = move || {
        let (corpus, start, mut cases, mut readable) = (corpus(), Instant::now(), 0, 0);
        let mut slowest = (Duration::ZERO, String::new());
        while length.map_or(cases < USUAL_CASES, |length| start.elapsed() < length) {
            let (sql, began) = (mutated(&corpus, &mut random), Instant::now());
            let dialect = ["trino", "hive", "spark", "flink"][cases % 4];
            let outcome = std::panic::catch_unwind(|| {
                drop(tributary_sql::parse_numbered(&sql));
                let (report, sql) = run(&format!("{dialect}: {sql}"));
                let name = "case.sql".to_owned();
                drop(output::text(&report, &[crate::Source { name, sql }], false));
                report.findings.iter().all(|it| it.rule != "syntax-error")
            });
            readable += usize::from(outcome.unwrap_or_else(|_| panic!("{dialect}: {sql}")));
            slowest = slowest.max((began.elapsed(), sql));
            cases += 1;
        }
        println!(
            "{cases} cases, {readable} readable; the slowest took {:?}: {:.300}",
            slowest.0, slowest.1
        );
        // Otherwise the rules would hardly have been reached.
        assert!(readable > cases / 20);
    };
    std::thread::Builder::new()
        .stack_size(STACK)
        .spawn(fuzz)
        .unwrap()
        .join()
        .unwrap();
}
