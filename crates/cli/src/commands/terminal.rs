//! Text on its way to a terminal.

use std::borrow::Cow;
use std::io::{Write, stderr};

/// Writes lines to standard error. If that is closed, there is nobody to tell.
pub fn note(text: &str) {
    let lines: Vec<_> = text.split('\n').map(harmless).collect();
    let _ = writeln!(stderr(), "{}", lines.join("\n"));
}

/// Spells out the characters that would move the cursor, command the terminal or reorder the line.
pub fn harmless(line: &str) -> Cow<'_, str> {
    let is_harmful =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !line.contains(is_harmful) {
        return line.into();
    }
    let mut shown = String::with_capacity(line.len());
    for c in line.chars() {
        if is_harmful(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown.into()
}
