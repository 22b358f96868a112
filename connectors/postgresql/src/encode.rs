//! Rows in the text format of `COPY`, which every type reads, enums and domains too.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use arrow::util::display::ArrayFormatter;
use bytes::Bytes;
use tributary_remote_sql::formatter;
use tributary_spi::Result;

pub fn rows(batch: &RecordBatch) -> Result<Bytes> {
    let columns = batch.columns().iter().map(|values| Column::new(values));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let (mut lines, mut value) = (Vec::new(), String::new());
    for row in 0..batch.num_rows() {
        for (position, column) in columns.iter().enumerate() {
            lines.extend((position > 0).then_some(b'\t'));
            if column.values.is_null(row) {
                lines.extend(b"\\N");
                continue;
            }
            value.clear();
            column.write(row, &mut value)?;
            for byte in value.bytes() {
                match byte {
                    b'\\' => lines.extend(b"\\\\"),
                    b'\t' => lines.extend(b"\\t"),
                    b'\n' => lines.extend(b"\\n"),
                    b'\r' => lines.extend(b"\\r"),
                    _ => lines.push(byte),
                }
            }
        }
        lines.push(b'\n');
    }
    Ok(lines.into())
}

struct Column<'a> {
    values: &'a dyn Array,
    formatter: ArrayFormatter<'a>,
    elements: Option<Box<Self>>,
}

impl<'a> Column<'a> {
    fn new(values: &'a dyn Array) -> Result<Self> {
        let elements = values
            .as_list_opt::<i32>()
            .map(|lists| Self::new(lists.values()).map(Box::new));
        Ok(Self {
            values,
            formatter: formatter(values)?,
            elements: elements.transpose()?,
        })
    }

    fn write(&self, row: usize, out: &mut String) -> Result<()> {
        match (self.values.data_type(), &self.elements) {
            // As digits, which bit(1) reads too.
            (DataType::Boolean, _) => out.push(if self.values.as_boolean().value(row) {
                '1'
            } else {
                '0'
            }),
            (_, Some(elements)) => {
                let offsets = self.values.as_list::<i32>().offsets();
                out.push('{');
                for element in offsets[row]..offsets[row + 1] {
                    out.extend((element > offsets[row]).then_some(','));
                    elements.write_element(element as usize, out)?;
                }
                out.push('}');
            }
            (layout, None) => {
                out.push_str(if *layout == DataType::Binary {
                    "\\x"
                } else {
                    ""
                });
                self.formatter.value(row).write(out)?;
            }
        }
        Ok(())
    }

    fn write_element(&self, row: usize, out: &mut String) -> Result<()> {
        if self.values.is_null(row) {
            out.push_str("NULL");
        } else if self.elements.is_some() {
            self.write(row, out)?;
        } else {
            let mut text = String::new();
            self.write(row, &mut text)?;
            out.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
        }
        Ok(())
    }
}
