//! Trino's names for Hive's formats, and the Java classes that stand for each.

use crate::Descriptor;

#[derive(Debug, PartialEq, Eq)]
pub struct StorageFormat {
    pub name: &'static str,
    /// The first of each of these two is the one that is written.
    serdes: &'static [&'static str],
    inputs: &'static [&'static str],
    output: &'static str,
}

const LAZY_SIMPLE: &[&str] = &["org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"];
const TEXT_INPUT: &[&str] = &["org.apache.hadoop.mapred.TextInputFormat"];
const TEXT_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat";
const RC_INPUT: &[&str] = &["org.apache.hadoop.hive.ql.io.RCFileInputFormat"];
const RC_OUTPUT: &str = "org.apache.hadoop.hive.ql.io.RCFileOutputFormat";

const fn text(name: &'static str, serdes: &'static [&'static str]) -> StorageFormat {
    StorageFormat {
        name,
        serdes,
        inputs: TEXT_INPUT,
        output: TEXT_OUTPUT,
    }
}

static FORMATS: [StorageFormat; 11] = [
    StorageFormat {
        name: "PARQUET",
        serdes: &[
            "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
            "parquet.hive.serde.ParquetHiveSerDe",
        ],
        inputs: &[
            "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
            "parquet.hive.DeprecatedParquetInputFormat",
        ],
        output: "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
    },
    StorageFormat {
        name: "ORC",
        serdes: &["org.apache.hadoop.hive.ql.io.orc.OrcSerde"],
        inputs: &["org.apache.hadoop.hive.ql.io.orc.OrcInputFormat"],
        output: "org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat",
    },
    text("TEXTFILE", LAZY_SIMPLE),
    text("CSV", &["org.apache.hadoop.hive.serde2.OpenCSVSerde"]),
    text(
        "JSON",
        &[
            "org.apache.hive.hcatalog.data.JsonSerDe",
            "org.apache.hadoop.hive.serde2.JsonSerDe",
        ],
    ),
    text("OPENX_JSON", &["org.openx.data.jsonserde.JsonSerDe"]),
    text("REGEX", &["org.apache.hadoop.hive.serde2.RegexSerDe"]),
    StorageFormat {
        name: "AVRO",
        serdes: &["org.apache.hadoop.hive.serde2.avro.AvroSerDe"],
        inputs: &["org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat"],
        output: "org.apache.hadoop.hive.ql.io.avro.AvroContainerOutputFormat",
    },
    StorageFormat {
        name: "RCBINARY",
        serdes: &["org.apache.hadoop.hive.serde2.columnar.LazyBinaryColumnarSerDe"],
        inputs: RC_INPUT,
        output: RC_OUTPUT,
    },
    StorageFormat {
        name: "RCTEXT",
        serdes: &["org.apache.hadoop.hive.serde2.columnar.ColumnarSerDe"],
        inputs: RC_INPUT,
        output: RC_OUTPUT,
    },
    StorageFormat {
        name: "SEQUENCEFILE",
        serdes: LAZY_SIMPLE,
        inputs: &["org.apache.hadoop.mapred.SequenceFileInputFormat"],
        output: "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat",
    },
];

impl StorageFormat {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS
            .iter()
            .find(|format| format.name.eq_ignore_ascii_case(name))
    }

    /// Both classes must be the format's: Hudi, for one, has Parquet's SerDe and files of its own.
    pub fn of(storage: &Descriptor) -> Option<&'static Self> {
        let fits = |it: &&Self| {
            it.serdes.contains(&&*storage.serde) && it.inputs.contains(&&*storage.input_format)
        };
        FORMATS.iter().find(fits)
    }

    /// With nothing but the format set.
    pub fn descriptor(&self) -> Descriptor {
        Descriptor {
            serde: self.serdes[0].to_owned(),
            input_format: self.inputs[0].to_owned(),
            output_format: self.output.to_owned(),
            ..Descriptor::default()
        }
    }
}
