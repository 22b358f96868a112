//! Lists the console's files, so that the binary holds them.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=console");
    let mut names = Vec::new();
    for entry in fs::read_dir("console")? {
        names.extend(entry?.file_name().into_string());
    }
    names.sort();
    let mut list = String::from("&[");
    for name in names {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("svg") => "image/svg+xml",
            Some("json") => "application/json",
            _ => continue,
        };
        let path = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/console/\", {name:?})");
        write!(list, "({name:?}, {media_type:?}, include_str!({path})),")?;
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("console.rs"),
        list + "]",
    )?)
}
