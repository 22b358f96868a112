//! Compiles the messages with protox, so that building needs no protoc.

const SERDE: &str = "#[derive(serde::Serialize, serde::Deserialize)]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let files = ["cluster.proto", "data_center.proto", "plan.proto"];
    for file in files {
        println!("cargo:rerun-if-changed={file}");
    }
    tonic_prost_build::configure()
        .bytes(".tributary.v1.SplitReply")
        .bytes(".tributary.v1.Answer")
        .bytes(".tributary.v1.Page")
        .bytes(".tributary.v1.RemoteQuery")
        .btree_map(".")
        .type_attribute(".tributary.v1.CacheLoad", SERDE)
        .type_attribute(".tributary.v1.NodeLoad", SERDE)
        .field_attribute(".tributary.v1.NodeLoad.caches", "#[serde(default)]")
        .type_attribute(".tributary.v1.QueryReport", SERDE)
        .type_attribute(".tributary.v1.TaskReport", SERDE)
        .type_attribute(".tributary.v1.OperatorReport", SERDE)
        .compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
