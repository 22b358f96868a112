//! Aligned columns, for people.
//!
//! A long result is printed in blocks. When a block needs wider columns, the header is printed anew.

use std::iter::repeat_n;

use tributary_client::{Column, Row};
use unicode_width::UnicodeWidthStr;

use super::{Printer, text};
use crate::commands::terminal::harmless;

const BLOCK_ROWS: usize = 1000;
const BLOCK_BYTES: usize = 1 << 20;
/// A wider value juts out of its column, so that it does not make every other row as long.
const MAX_WIDTH: usize = 200;
const NUMBER_TYPES: [&str; 7] = [
    "tinyint", "smallint", "integer", "bigint", "real", "double", "decimal",
];

pub struct Table {
    header: Vec<String>,
    is_number: Vec<bool>,
    /// Empty until the header is first printed.
    widths: Vec<usize>,
    block: Vec<Vec<String>>,
    block_bytes: usize,
}

impl Table {
    pub fn new(columns: &[Column]) -> Self {
        Self {
            header: columns.iter().map(|column| cell(&column.name)).collect(),
            is_number: columns
                .iter()
                .map(|column| NUMBER_TYPES.iter().any(|name| column.ty.starts_with(name)))
                .collect(),
            widths: Vec::new(),
            block: Vec::new(),
            block_bytes: 0,
        }
    }

    fn write_block(&mut self, out: &mut String) {
        let block = std::mem::take(&mut self.block);
        self.block_bytes = 0;
        let mut widths = self.widths.clone();
        widths.resize(self.header.len(), 0);
        for row in block.iter().chain([&self.header]) {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell
                    .lines()
                    .map(str::width)
                    .fold(*width, usize::max)
                    .min(MAX_WIDTH);
            }
        }
        if widths != self.widths {
            self.widths = widths;
            self.write_row(&self.header, out);
            let rules: Vec<_> = self
                .widths
                .iter()
                .map(|width| "-".repeat(width + 2))
                .collect();
            out.extend([&rules.join("+"), "\n"]);
        }
        for row in &block {
            self.write_row(row, out);
        }
    }

    /// A row is as high as its cell with the most lines.
    fn write_row(&self, row: &[String], out: &mut String) {
        let mut cells: Vec<_> = row.iter().map(|cell| cell.lines().peekable()).collect();
        loop {
            let columns = cells.iter_mut().zip(&self.widths).zip(&self.is_number);
            for (index, ((lines, width), is_number)) in columns.enumerate() {
                let line = lines.next().unwrap_or_default();
                let padding = width.saturating_sub(line.width());
                let (left, right) = if *is_number {
                    (padding, 0)
                } else {
                    (0, padding)
                };
                out.push_str(if index == 0 { " " } else { " | " });
                out.extend(repeat_n(' ', left));
                out.push_str(line);
                out.extend(repeat_n(' ', right));
            }
            out.truncate(out.trim_end_matches(' ').len());
            out.push('\n');
            if cells.iter_mut().all(|lines| lines.peek().is_none()) {
                return;
            }
        }
    }
}

impl Printer for Table {
    fn rows(&mut self, rows: Vec<Row>, out: &mut String) {
        for row in rows {
            let cells: Vec<_> = row
                .iter()
                .map(|value| cell(text(value).as_deref().unwrap_or("NULL")))
                .collect();
            self.block_bytes += cells.iter().map(String::len).sum::<usize>();
            self.block.push(cells);
        }
        if self.block.len() >= BLOCK_ROWS || self.block_bytes >= BLOCK_BYTES {
            self.write_block(out);
        }
    }

    fn finish(&mut self, out: &mut String) {
        self.write_block(out);
    }
}

/// Line breaks stay, as plans and other long texts are made of them.
fn cell(text: &str) -> String {
    text.split('\n')
        .map(harmless)
        .collect::<Vec<_>>()
        .join("\n")
}
