//! Finds a file that is not laid out as its table says, and so would be misread with no error.

use std::borrow::Cow;

use super::LineFormat;

const USUAL_SEPARATORS: [u8; 5] = [b',', b';', b'\t', b'|', 1];
/// A title and empty lines may have pushed a header down this far.
pub const LINES_SEARCHED_FOR_HEADER: u64 = 10;

type Fields<'a> = [Cow<'a, [u8]>];

impl LineFormat {
    pub(super) fn check_separator(&self, line: &[u8], fields: &Fields<'_>) -> Result<(), String> {
        let (Some(own), columns @ 2.., 1) =
            (self.syntax.separator(), self.columns.len(), fields.len())
        else {
            return Ok(());
        };
        let separates =
            |mark: &u8| *mark != own && memchr::memchr_iter(*mark, line).count() + 1 >= columns;
        match USUAL_SEPARATORS.into_iter().find(separates) {
            Some(mark) => Err(format!(
                "its fields are separated by {:?}, where the table says {:?}",
                char::from(mark),
                char::from(own)
            )),
            None => Ok(()),
        }
    }

    /// For a line that is read as a row.
    pub(super) fn check_is_no_header(&self, fields: &Fields<'_>) -> Result<(), String> {
        let names_a_column = |column: usize| {
            fields
                .iter()
                .any(|field| self.position_named(field) == Some(column))
        };
        if self.columns.len() > 1 && (0..self.columns.len()).all(names_a_column) {
            return Err(format!(
                "it has the names of the columns, and the table skips {} header lines",
                self.header_lines
            ));
        }
        Ok(())
    }

    /// For the line below a header.
    pub(super) fn check_has_no_units(fields: &Fields<'_>) -> Result<(), String> {
        let is_unit = |text: &Cow<'_, str>| {
            let is_bracketed = text.starts_with('(') && text.ends_with(')');
            (is_bracketed && !text.contains(char::is_numeric))
                || ["$", "€", "£", "¥", "%"].contains(&&**text)
        };
        let texts = fields
            .iter()
            .map(|it| String::from_utf8_lossy(it.trim_ascii()));
        let filled: Vec<_> = texts.filter(|it| !it.is_empty()).collect();
        match (1..fields.len()).contains(&filled.len()) && filled.iter().all(is_unit) {
            true => Err(
                "it reads as the units of the header. skip_header_line_count can leave it out"
                    .to_owned(),
            ),
            false => Ok(()),
        }
    }

    /// Columns are read by position, whatever a header calls them.
    pub(super) fn check_header(&self, line: &[u8], fields: &Fields<'_>) -> Result<(), String> {
        self.check_separator(line, fields)?;
        let is_padded =
            |field: &Cow<'_, [u8]>| field.starts_with(b" ") && self.position_named(field).is_some();
        if fields.len() > 1 && fields.iter().skip(1).all(is_padded) {
            return Err(
                "a space follows each separator, and would be a part of each value".to_owned(),
            );
        }
        for (position, field) in fields.iter().enumerate() {
            if let Some(expected) = self.position_named(field).filter(|it| *it != position) {
                let name = &self.columns[expected].name;
                return Err(format!(
                    "the header has '{name}' as column {}, and the table as column {}",
                    position + 1,
                    expected + 1
                ));
            }
        }
        Ok(())
    }

    fn position_named(&self, field: &[u8]) -> Option<usize> {
        let name = String::from_utf8_lossy(field)
            .trim()
            .trim_matches('"')
            .to_lowercase()
            .replace(' ', "_");
        self.columns.iter().position(|column| column.name == name)
    }
}
