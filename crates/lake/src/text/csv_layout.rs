//! Finds a CSV file's delimiter and header from its first rows, and refuses to guess between two.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use super::csv_records::{Records, is_blank};
use super::shape::Shape;
use crate::options::{DELIMITER, HEADER, Options};

const DELIMITERS: [u8; 4] = *b",\t;|";
const MAX_ROWS_EXAMINED: usize = 200;
/// Numbers that are likelier to name a column than to be the first of its values.
const YEARS: RangeInclusive<u16> = 1900..=2100;

#[derive(Default)]
pub struct Layout {
    pub delimiter: u8,
    /// Whether a space follows each delimiter, and so is no part of the field.
    pub spaced: bool,
    /// The rows that are not blank before the first of the data: titles and the header.
    pub rows_before_data: usize,
    /// Unnamed, empty columns at the end are left out.
    pub names: Vec<String>,
}

impl Layout {
    /// `head` is the start of the file, and all of it if `is_whole`.
    pub fn find(
        head: &[u8],
        is_whole: bool,
        usual_delimiter: u8,
        options: &Options,
    ) -> Result<Self, String> {
        let reading = |delimiter| Reading::new(head, is_whole, delimiter, options.header.is_none());
        let reading = match options.delimiter {
            Some(delimiter) => reading(delimiter),
            None => best(DELIMITERS.map(reading).into(), usual_delimiter)?
                .unwrap_or_else(|| reading(usual_delimiter)),
        };
        let Some((first, data)) = reading.table().split_first() else {
            return Ok(Self {
                delimiter: reading.delimiter,
                ..Self::default()
            });
        };
        if options.header.is_none() && is_like_data(first, data) {
            return Err(format!(
                "line {} reads as data, not as column names. Add a header, or in a catalog set {HEADER} to true or false",
                first.line
            ));
        }
        if let (None, Some((second, below))) = (options.header, data.split_first())
            && is_like_header(second, below)
        {
            return Err(format!(
                "line {} reads as a second header, or as units. Remove it, or in a catalog set {HEADER}=true to read it as data",
                second.line
            ));
        }
        let has_header = options.header != Some(false);
        let mut header: Vec<&str> = first
            .fields
            .iter()
            .map(|name| if has_header { name.as_str() } else { "" })
            .collect();
        let is_unused = |column| {
            reading
                .table()
                .iter()
                .all(|row| is_blank(row.field(column)))
        };
        while header.len().checked_sub(1).is_some_and(is_unused) {
            header.pop();
        }
        let rows_before_data = reading.titles + usize::from(has_header);
        Ok(Self {
            delimiter: reading.delimiter,
            spaced: reading.is_spaced(),
            rows_before_data,
            names: column_names(&header),
        })
    }
}

struct Row {
    line: u64,
    fields: Vec<String>,
}

impl Row {
    fn field(&self, column: usize) -> &str {
        self.fields
            .get(column)
            .map_or("", |field| field.trim_ascii())
    }

    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !is_blank(field)).count()
    }
}

/// The first rows, as one delimiter cuts them.
struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
    titles: usize,
}

impl Reading {
    fn new(head: &[u8], is_whole: bool, delimiter: u8, find_titles: bool) -> Self {
        let (mut records, mut rows) = (Records::new(head, delimiter), Vec::new());
        // A fault ends the rows here. If this is the file's delimiter, reading meets it again.
        while rows.len() < MAX_ROWS_EXAMINED && records.advance() == Ok(true) {
            rows.push(Row {
                line: records.line,
                fields: records.fields.iter().map(str::to_owned).collect(),
            });
        }
        if !is_whole && rows.len() > 1 {
            rows.pop();
        }
        Self {
            delimiter,
            titles: if find_titles { count_titles(&rows) } else { 0 },
            rows,
        }
    }

    fn table(&self) -> &[Row] {
        self.rows.get(self.titles..).unwrap_or_default()
    }

    /// A quoted field has no space before it, so past the first row most fields are enough.
    fn is_spaced(&self) -> bool {
        let count = |rows: &[Row], has_space: bool| {
            let later_fields = rows.iter().flat_map(|row| row.fields.iter().skip(1));
            later_fields
                .filter(|field| !field.is_empty() && field.starts_with(' ') == has_space)
                .count()
        };
        let table = self.table();
        count(table.get(..1).unwrap_or_default(), false) == 0
            && 2 * count(table, false) <= count(table, true)
    }

    /// How many rows have as many fields as the header, which must have several.
    fn regular_rows(&self) -> usize {
        let width = self.table().first().map_or(0, |header| header.fields.len());
        self.table()
            .iter()
            .filter(|row| width > 1 && row.fields.len() == width)
            .count()
    }
}

/// `None` for a file of one column.
fn best(mut readings: Vec<Reading>, usual_delimiter: u8) -> Result<Option<Reading>, String> {
    let most = readings
        .iter()
        .map(Reading::regular_rows)
        .max()
        .unwrap_or(0);
    readings.retain(|reading| most > 0 && reading.regular_rows() == most);
    if usual_delimiter == b'\t'
        && readings
            .iter()
            .any(|reading| reading.delimiter == usual_delimiter)
    {
        readings.retain(|reading| reading.delimiter == usual_delimiter);
    }
    if let [one, other, ..] = readings.as_slice() {
        let (one, other) = (char::from(one.delimiter), char::from(other.delimiter));
        return Err(format!(
            "its fields could be separated by {one:?} or by {other:?}. In a catalog, set {DELIMITER}"
        ));
    }
    Ok(readings.pop())
}

/// How many rows stand above the header. They must be narrower than the table, and either a gap,
/// a comment mark or the types of the columns must show that the header is below them.
fn count_titles(rows: &[Row]) -> usize {
    let mut widths = BTreeMap::<usize, usize>::new();
    rows.iter()
        .for_each(|row| *widths.entry(row.fields.len()).or_default() += 1);
    let width = widths
        .into_iter()
        .max_by_key(|(_, count)| *count)
        .map_or(0, |(width, _)| width);
    let is_remark = |row: &Row| row.field(0).starts_with("# ") || row.field(0).starts_with("sep=");
    let is_title = |row: &&Row| {
        row.fields.len() < width || (width > 1 && row.filled() == 1 && !row.field(0).is_empty())
    };
    let (titles, table) = rows.split_at(rows.iter().take_while(is_title).count());
    let (Some(last_title), Some((header, data))) = (titles.last(), table.split_first()) else {
        return 0;
    };

    let names_typed_column =
        || typed_columns(header, data).any(|(name, fits)| !name.is_empty() && !fits);
    let is_set_apart =
        header.line > last_title.line + 1 || titles.iter().all(is_remark) || names_typed_column();
    let is_fuller = titles.iter().all(|title| title.filled() < header.filled());
    if is_set_apart && is_fuller && !is_like_data(header, data) {
        titles.len()
    } else {
        0
    }
}

/// For each column of numbers, dates or the like: the field above it, and whether that is one too.
fn typed_columns<'a>(first: &'a Row, data: &'a [Row]) -> impl Iterator<Item = (&'a str, bool)> {
    (0..first.fields.len()).filter_map(|column| {
        let mut shape = Shape::Empty;
        data.iter().for_each(|row| shape.observe(row.field(column)));
        let is_typed = shape.is_typed() || data.is_empty();
        shape.observe(first.field(column));
        is_typed.then(|| {
            (
                first.field(column),
                !first.field(column).is_empty() && shape.is_typed(),
            )
        })
    })
}

fn is_like_data(first: &Row, data: &[Row]) -> bool {
    let columns: Vec<_> = typed_columns(first, data).collect();
    let values: Vec<_> = columns
        .iter()
        .filter(|(_, fits)| *fits)
        .map(|(field, _)| field)
        .collect();
    let are_years = columns.len() > 1
        && values
            .iter()
            .all(|field| field.parse().is_ok_and(|year: u16| YEARS.contains(&year)));
    !values.is_empty() && !are_years
}

/// Whether a row has only words above the typed columns, and not just one such as `n/a` among data.
fn is_like_header(row: &Row, below: &[Row]) -> bool {
    let filled: Vec<_> = typed_columns(row, below)
        .filter(|(field, _)| !field.is_empty())
        .collect();
    let words: HashSet<_> = filled.iter().map(|(field, _)| field).collect();
    let has_only_units = row.filled() == filled.len() && filled.len() < row.fields.len();
    below.len() > 1 && filled.iter().all(|(_, fits)| !fits) && (words.len() > 1 || has_only_units)
}

/// Trimmed and in lower case. A blank name becomes `column3` and a repeated one `name_3`, by position.
fn column_names(header: &[&str]) -> Vec<String> {
    let written: Vec<String> = header
        .iter()
        .map(|name| name.trim().to_lowercase())
        .collect();
    let mut taken: HashSet<String> = written.iter().cloned().collect();
    let mut seen = HashSet::new();
    let unique = |(name, position): (String, usize)| {
        if !name.is_empty() && seen.insert(name.clone()) {
            return name;
        }
        let mut name = if name.is_empty() {
            format!("column{position}")
        } else {
            format!("{name}_{position}")
        };
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    written.into_iter().zip(1..).map(unique).collect()
}
