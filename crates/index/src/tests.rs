use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tributary_spi::{
    ColumnKey, Conjunction, Constraint, Domain, IndexKind, IndexMethod, KeyFilter, Range,
    Selection, Value,
};

use crate::{Entry, EntryBuilder, Manifest, Place, Segment, Unreadable, select};

const KEY: ColumnKey = ColumnKey([7; 16]);

/// As it is after it has been stored.
fn entry(kind: IndexKind, group_rows: &[u64], values: ArrayRef) -> Entry {
    let method = IndexMethod {
        kind,
        false_positive_odds: 1000,
    };
    let mut builder = EntryBuilder::new(KEY, method, group_rows.to_vec());
    for start in (0..values.len()).step_by(700) {
        let batch = values.slice(start, 700.min(values.len() - start));
        builder.push(&batch).unwrap();
    }
    Entry::decode(&builder.finish().unwrap().encode()).unwrap()
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn chosen(entry: &Entry, domain: Domain) -> Selection {
    select(
        &[(0, entry)],
        &Conjunction::new(),
        &Constraint::on_column(0, domain),
    )
}

fn equals(number: i64) -> Domain {
    Domain::of_values([Value::Integer(number)])
}

fn random_filter(rng: &mut StdRng, depth: u32, spread: i64) -> Constraint {
    let column = rng.random_range(0..2);
    let mut number = || rng.random_range(-1..=spread);
    let (one, other) = (number(), number());
    match rng.random_range(if depth == 0 { 0..5 } else { 3..9 }) {
        0 => Constraint::on_column(column, Domain::only_null().union(&equals(one))),
        1 => Constraint::on_column(column, equals(one).other_values()),
        2 | 3 => Constraint::on_column(column, equals(one).union(&equals(other))),
        4 => {
            let (low, high) = (Value::Integer(one), Value::Integer(one + other / 8));
            let (low, high) = (Bound::Included(low), Bound::Excluded(high));
            Constraint::on_column(column, Domain::new([Range { low, high }], false))
        }
        5 => {
            let keys = numbers((0..1 + other.abs()).map(|step| one + step * 3));
            Constraint::on_keys(column, Arc::new(KeyFilter::new(&keys, false, 1)))
        }
        6 => random_filter(rng, depth - 1, spread).and(&random_filter(rng, depth - 1, spread)),
        _ => random_filter(rng, depth - 1, spread).or(&random_filter(rng, depth - 1, spread)),
    }
}

#[test]
fn no_matching_row_is_left_out() {
    let (mut rng, mut left_out) = (StdRng::seed_from_u64(1), 0);
    for spread in [3, 40, 5000].into_iter().cycle().take(24) {
        let sizes = [rng.random_range(0..20), 0, rng.random_range(0..1500), 9];
        let columns = [(); 2].map(|()| {
            let cell = |_| rng.random_bool(0.98).then(|| rng.random_range(0..spread));
            (0..sizes.iter().sum()).map(cell).collect::<Vec<_>>()
        });
        let entries = columns.each_ref().map(|cells| {
            let kind = IndexKind::ALL[rng.random_range(0..4)];
            entry(kind, &sizes, Arc::new(Int64Array::from(cells.clone())))
        });
        for _ in 0..12 {
            let filter = random_filter(&mut rng, 2, spread);
            let selection = select(
                &[(0, &entries[0]), (1, &entries[1])],
                &Conjunction::new(),
                &filter,
            );
            let places = (sizes.iter().enumerate())
                .flat_map(|(group, rows)| (0..*rows).map(move |row| (group, row)));
            for (position, (group, row)) in places.enumerate() {
                let is_read = match &selection {
                    Selection::Nothing => false,
                    Selection::Groups(groups) => groups.get(&group).is_some_and(|runs| {
                        runs.is_empty() || runs.iter().any(|run| run.contains(&row))
                    }),
                    _ => true,
                };
                let cells = columns
                    .iter()
                    .map(|cells| Domain::of_one(cells[position].map(Value::Integer)));
                assert!(
                    is_read || !filter.may_match(&cells.enumerate().collect()),
                    "{filter:?}"
                );
                left_out += usize::from(!is_read);
            }
        }
    }
    assert!(left_out > 20_000, "{left_out}");
}

#[test]
fn a_bloom_filter_is_small_and_seldom_wrong() {
    let entry = entry(
        IndexKind::Bloom,
        &[20_000],
        numbers((0..20_000).map(|n| n / 2 * 20)),
    );
    assert!(entry.encode().len() < 2 * 10_000);
    let passed =
        (0..200_000).filter(|n| n % 20 != 0 && chosen(&entry, equals(*n)) != Selection::Nothing);
    assert!((100..300).contains(&passed.count()));
}

#[test]
fn bitmaps_give_a_bounded_number_of_runs() {
    let values = (0..200_000).map(|n| if n < 20_000 { n % 5 } else { 9 + n / 199_990 });
    let entry = entry(IndexKind::Bitmap, &[200_000], numbers(values));
    let only = |run| Selection::Groups([(0, vec![run])].into());
    assert_eq!(chosen(&entry, equals(10)), only(199_990..200_000));
    assert_eq!(chosen(&entry, equals(1)), only(1..19_997));
    assert_eq!(chosen(&entry, equals(9)), Selection::All);
    assert_eq!(chosen(&entry, equals(7)), Selection::Nothing);
}

#[test]
fn long_texts_stay_within_their_bounds() {
    let texts = ["b".to_owned() + &"é".repeat(300), "c".repeat(300)];
    for kind in IndexKind::ALL {
        let entry = entry(
            kind,
            &[2],
            Arc::new(StringViewArray::from_iter_values(&texts)),
        );
        let is_read = |text: &str| {
            chosen(&entry, Domain::of_values([Value::Text(text.to_owned())])) != Selection::Nothing
        };
        assert!(texts.iter().all(|text| is_read(text)) && !is_read("a"));
        assert!(entry.encode().len() < 400);
    }
}

#[test]
fn a_file_with_other_rows_than_it_counts_has_no_entry() {
    for rows in [2, 4] {
        let (kind, false_positive_odds) = (IndexKind::Minmax, 2);
        let mut builder = EntryBuilder::new(
            KEY,
            IndexMethod {
                kind,
                false_positive_odds,
            },
            vec![rows],
        );
        assert!(
            builder
                .push(&numbers(0..3))
                .and_then(|()| builder.finish())
                .is_err()
        );
    }
}

#[test]
fn any_damage_is_noticed() {
    let stored = entry(IndexKind::Bitmap, &[9], numbers(0..9)).encode();
    for at in 0..stored.len() {
        let mut changed = stored.clone();
        changed[at] ^= 1;
        assert!(Entry::decode(&changed).is_err() && Entry::decode(&stored[..at]).is_err());
    }
    let mut newer = stored;
    newer[4] = 2;
    assert_eq!(Entry::decode(&newer).unwrap_err(), Unreadable::Newer(2));
}

/// These bytes are what format 1 stores of "ant", NULL and "cow", hashes included. They must be read for ever.
#[test]
fn format_1_is_read() {
    let word = |text: &str| Domain::of_values([Value::Text(text.to_owned())]);
    let segment = Arc::new(Segment {
        name: "s".to_owned(),
        size: 90,
    });
    let manifest = Manifest {
        places: [(
            KEY,
            Place {
                segment,
                bytes: 5..70,
            },
        )]
        .into(),
    };
    for stored in [
        "5452495801000000b1a93dcb0a10070707070707070707070707070707071245080310011a052203616e\
         7422052203636f772a310104000000000000000b00000054726962757461727927732073746f72656420\
         626c6f6f6d2066696c74657273d761185d",
        "5452495801000000d4f409f70a10070707070707070707070707070707071262080310011a052203616e\
         7422052203636f77321412123a3000000100000000000000100000000100321b0a052203616e7412123a\
         3000000100000000000000100000000000321b0a052203636f7712123a30000001000000000000001000\
         00000200",
    ] {
        let entry = Entry::decode(&hex::decode(stored).unwrap()).unwrap();
        for held in [word("ant"), word("cow"), Domain::only_null()] {
            assert_eq!(chosen(&entry, held), Selection::All);
        }
        assert_eq!(
            (entry.key, chosen(&entry, word("bee"))),
            (KEY, Selection::Nothing)
        );
    }
    let stored = "5452495801000000b7ebf4490a1d0a0173105a1a160a1007070707070707070707070707070707100518\
         46";
    assert_eq!(
        Manifest::decode(&hex::decode(stored).unwrap()),
        Ok(manifest)
    );
}
