//! Findings as rustc shows its own.

use std::collections::HashMap;
use std::fmt::Write;

use annotate_snippets::{AnnotationKind, Level as Severity, Renderer, Snippet};
use datafusion::common::human_readable_size;

use crate::{Cost, Finding, Level, Report, Size, Source};

/// A longer stretch is underlined on its first line alone.
const MOST_LINES: usize = 4;
/// How much of a long line is kept on each side.
const CONTEXT: usize = 200;

pub fn text(report: &Report, sources: &[Source], has_color: bool) -> String {
    let renderer = if has_color {
        Renderer::styled()
    } else {
        Renderer::plain()
    };
    let lines: HashMap<_, Vec<_>> = sources
        .iter()
        .map(|it| (&it.name, it.sql.lines().map(harmless).collect()))
        .collect();
    let mut text = String::new();
    for finding in &report.findings {
        let lines = lines.get(&finding.file).map_or(&[][..], Vec::as_slice);
        let finding = Finding {
            file: harmless(&finding.file),
            message: harmless(&finding.message),
            fix: harmless(&finding.fix),
            ..finding.clone()
        };
        text += &render(&finding, lines, &renderer);
        text += "\n\n";
    }
    for statement in &report.statements {
        if let Some(cost) = statement.cost.as_ref().and_then(Cost::in_words) {
            let _ = writeln!(
                text,
                "{}:{}: {cost}",
                harmless(&statement.file),
                statement.line
            );
        }
    }
    text
}

/// Without the characters that a terminal would obey. Each becomes one, so columns stay.
fn harmless(text: &str) -> String {
    let steers = |c: char| {
        (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

fn render(finding: &Finding, lines: &[String], renderer: &Renderer) -> String {
    let first = finding.line.saturating_sub(1).min(lines.len());
    let is_short = finding.end_line < finding.line + MOST_LINES;
    let last = if is_short {
        finding.end_line
    } else {
        finding.line
    }
    .clamp(first, lines.len());
    let shown = &lines[first..last];
    let byte = |line: Option<&String>, column: usize| {
        let line = line.map_or("", String::as_str);
        line.char_indices()
            .nth(column.saturating_sub(1))
            .map_or(line.len(), |(at, _)| at)
    };
    let start = byte(shown.first(), finding.column);
    let before_last: usize = shown.iter().rev().skip(1).map(|it| it.len() + 1).sum();
    let end = before_last
        + byte(
            shown.last(),
            if is_short {
                finding.end_column
            } else {
                usize::MAX
            },
        );
    let source = shown.join("\n");
    // What comes before must stay, since the column that is printed is counted from it.
    let source = &source[..source.ceil_char_boundary(end.max(start) + CONTEXT)];
    let severity = if finding.level == Level::Block {
        Severity::ERROR
    } else {
        Severity::WARNING
    };
    let snippet = Snippet::source(source)
        .line_start(finding.line)
        .path(&finding.file);
    let group = (severity.primary_title(&finding.message).id(&finding.rule))
        .element(snippet.annotation(AnnotationKind::Primary.span(start..end.max(start))));
    let help = (!finding.fix.is_empty()).then(|| Severity::HELP.message(&finding.fix));
    renderer.render(&[group.elements(help)])
}

/// Such as `1500 rows, 2.0 MB`.
pub fn size_in_words(size: Size) -> String {
    let rows = size
        .rows
        .map(|rows| format!("{rows} row{}", if rows == 1 { "" } else { "s" }));
    let bytes = size.bytes.map(|bytes| human_readable_size(bytes as usize));
    Vec::from_iter(rows.into_iter().chain(bytes)).join(", ")
}

impl Cost {
    /// `None` if nothing is known.
    pub fn in_words(&self) -> Option<String> {
        let price = self.price.zip(self.currency.as_ref());
        let price = price.map(|(price, currency)| format!(", for {price:.4} {currency}"));
        (self.size != Size::default()).then(|| {
            format!(
                "scans about {}{}",
                size_in_words(self.size),
                price.unwrap_or_default()
            )
        })
    }
}
