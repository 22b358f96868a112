//! Compiles the messages with protox, so that building needs no protoc.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = "src/client/messages.proto";
    println!("cargo:rerun-if-changed={file}");
    prost_build::Config::new()
        .bytes(["."])
        .compile_fds(protox::compile([file], ["."])?)?;
    Ok(())
}
