//! Finds the statements of a script: they end at semicolons outside quotes and comments.

#[derive(Debug, Clone, Copy)]
pub struct Statement<'a> {
    /// The whole script, by whose lines errors are reported.
    pub script: &'a str,
    /// Where in the script `text` begins.
    pub offset: usize,
    /// Without its semicolon.
    pub text: &'a str,
    pub is_terminated: bool,
}

/// Leaves out stretches that hold only comments. What is malformed is left to the server to refuse.
pub fn statements(script: &str) -> Vec<Statement<'_>> {
    let statement = |start: usize, end: usize, is_terminated| {
        let text = script[start..end].trim_start();
        Statement {
            script,
            offset: end - text.len(),
            text: text.trim_end(),
            is_terminated,
        }
    };
    let mut found = Vec::new();
    let (mut start, mut position, mut has_content) = (0, 0, false);
    while let Some(first) = script[position..].chars().next() {
        let rest = &script[position..];
        let through = |opening: &str, closing: &str| {
            Some(opening.len() + rest[opening.len()..].find(closing)? + closing.len())
        };
        let (length, is_content) = match first {
            // A doubled quote reads as the end of one string and the start of another.
            '\'' => (through("'", "'"), true),
            '"' => (through("\"", "\""), true),
            '-' if rest.starts_with("--") => (rest.find(['\n', '\r']), false),
            '/' if rest.starts_with("/*") => {
                let length = through("/*", "*/");
                (length, length.is_none())
            }
            ';' => {
                found.extend(has_content.then(|| statement(start, position, true)));
                (start, has_content) = (position + 1, false);
                (Some(1), false)
            }
            other => (Some(other.len_utf8()), !other.is_whitespace()),
        };
        has_content |= is_content;
        position += length.unwrap_or(rest.len());
    }
    found.extend(has_content.then(|| statement(start, position, false)));
    found
}
