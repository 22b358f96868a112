//! CSV as PostgreSQL writes it: NULL is an empty field, and the empty string is `""`.

use serde_json::Value;
use tributary_client::{Column, Row};

use super::{Printer, text};

pub struct Csv {
    /// Held back until there is a row or the end, so that a statement that fails first prints nothing.
    header: Option<Row>,
}

impl Csv {
    pub fn new(columns: &[Column]) -> Self {
        Self {
            header: Some(
                columns
                    .iter()
                    .map(|column| column.name.as_str().into())
                    .collect(),
            ),
        }
    }

    fn write_header(&mut self, out: &mut String) {
        if let Some(header) = self.header.take() {
            write_record(&header, out);
        }
    }
}

impl Printer for Csv {
    fn rows(&mut self, rows: Vec<Row>, out: &mut String) {
        for row in rows {
            self.write_header(out);
            write_record(&row, out);
        }
    }

    fn finish(&mut self, out: &mut String) {
        self.write_header(out);
    }
}

fn write_record(row: &[Value], out: &mut String) {
    for (index, value) in row.iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        match text(value) {
            None => {}
            Some(field) if field.is_empty() || field.contains([',', '"', '\n', '\r']) => {
                out.extend(["\"", &field.replace('"', "\"\""), "\""]);
            }
            Some(field) => out.push_str(&field),
        }
    }
    out.push('\n');
}
