//! The text of a file that an operator has written.

use std::io;
use std::path::Path;

/// UTF-8, or what its byte order mark says: Windows PowerShell's `>` writes UTF-16.
pub fn read_text(path: &Path) -> io::Result<String> {
    let bytes = std::fs::read(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "it is not valid UTF-8: save it in that encoding",
        )),
    }
}
