//! Keeps one coordinator's records. A thread of its own writes them, so that no query waits for a disk.

mod segments;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Once};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use self::segments::Segments;
use crate::usage::Usage;
use crate::{FORMAT, Record, Tuner};

const MOST_WAITING: usize = 10_000;
/// To be woken for each record would cost a tiny query more than the writing does.
const GATHERING: Duration = Duration::from_millis(20);
const LONGEST_FLUSH: Duration = Duration::from_secs(5);
const USAGE_FILE: &str = "usage.json";
/// It exists from a start with the history off until the next with it on.
const PAUSE_FILE: &str = "paused";

pub struct Log {
    queue: SyncSender<Message>,
    writer: Thread,
    shared: Arc<Shared>,
}

struct Shared {
    segments: Mutex<Segments>,
    /// So that the log tells of each spell of trouble once.
    is_dropping: AtomicBool,
}

enum Message {
    Add(Box<Record>),
    Flush(oneshot::Sender<()>),
}

/// All that one coordinator has, as it is sent to another.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    lines: String,
    earlier: Usage,
}

/// That of several coordinators.
pub struct History {
    /// Oldest first.
    pub records: Vec<Record>,
    pub(crate) usage: Usage,
    /// Whether every coordinator has given its part.
    pub(crate) is_whole: bool,
}

fn records_in(lines: &[u8]) -> impl DoubleEndedIterator<Item = Record> {
    lines.split(|byte| *byte == b'\n').filter_map(|line| {
        let record = serde_json::from_slice::<Record>(line).ok();
        let record = record.filter(|it| (1..=FORMAT).contains(&it.format));
        if record.is_none() {
            warn_if_newer(line);
        }
        record
    })
}

/// Such a line need not have the shape of a [`Record`].
fn warn_if_newer(line: &[u8]) {
    #[derive(Deserialize)]
    struct Head {
        format: u32,
    }
    static WARNED: Once = Once::new();
    if let Ok(Head { format: found }) = serde_json::from_slice::<Head>(line)
        && found > FORMAT
    {
        WARNED.call_once(|| {
            tracing::warn!(
                "Records of the history are skipped: they have format {found}, and this release reads up to {FORMAT}"
            );
        });
    }
}

impl History {
    pub fn of(parts: Vec<Option<Stored>>) -> Self {
        let mut history = Self {
            records: Vec::new(),
            usage: Usage::default(),
            is_whole: parts.iter().all(Option::is_some),
        };
        for Stored { lines, earlier } in parts.into_iter().flatten() {
            history.records.extend(records_in(lines.as_bytes()));
            history.usage.resumed = history.usage.resumed.max(earlier.resumed);
            earlier
                .tables
                .into_iter()
                .for_each(|(name, used)| history.usage.merge(&name, used));
        }
        history
            .records
            .sort_by(|a, b| (a.created, &a.query_id).cmp(&(b.created, &b.query_id)));
        history
            .records
            .iter()
            .for_each(|record| history.usage.add(record));
        history
    }

    /// Leaves what one user may see.
    pub fn restrict(
        &mut self,
        may_view: &dyn Fn(&str) -> bool,
        is_visible: &dyn Fn(&crate::Name) -> bool,
    ) {
        self.records.retain(|it| may_view(&it.user));
        self.records
            .iter_mut()
            .for_each(|it| it.hide_tables(is_visible));
        self.usage.tables.retain(|name, _| is_visible(name));
    }
}

impl Log {
    /// With no folder it is kept in memory. `pupil` is first taught what earlier runs have left.
    pub fn open(
        folder: Option<PathBuf>,
        max_bytes: u64,
        pupil: Option<Arc<Tuner>>,
    ) -> io::Result<Self> {
        let pause = folder.as_ref().map(|it| it.join(PAUSE_FILE));
        let segments = Mutex::new(Segments::new(folder, max_bytes));
        let shared = Arc::new(Shared {
            segments,
            is_dropping: AtomicBool::new(false),
        });
        let ((queue, waiting), writer) = (sync_channel(MOST_WAITING), Arc::clone(&shared));
        let thread = std::thread::Builder::new()
            .name("history".to_owned())
            .spawn(move || {
                let resumed = pause
                    .filter(|it| it.exists())
                    .map_or(Ok(()), |it| writer.resume(&it));
                if let Err(error) = resumed.and(pupil.map_or(Ok(()), |it| writer.teach(&it))) {
                    tracing::warn!(%error, "The history cannot be read");
                }
                writer.write_all(waiting);
            })?;
        let writer = thread.thread().clone();
        Ok(Self {
            queue,
            writer,
            shared,
        })
    }

    /// For a coordinator that keeps no history now, and so will not see which tables are read.
    pub fn note_pause(folder: &Path) {
        if folder.is_dir()
            && let Err(error) = std::fs::write(folder.join(PAUSE_FILE), "")
        {
            tracing::warn!(%error, "The history will not know that it was off");
        }
    }

    pub fn add(&self, record: Record) {
        if self.queue.try_send(Message::Add(Box::new(record))).is_err() {
            self.shared.note_loss(&"too many are waiting to be written");
        }
    }

    /// Waits, though not for long, until the records that were added before can be read.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        if self.queue.try_send(Message::Flush(done)).is_ok() {
            self.writer.unpark();
            let _ = tokio::time::timeout(LONGEST_FLUSH, flushed).await;
        }
    }

    /// It blocks, as do the two below.
    pub fn stored(&self) -> io::Result<Stored> {
        let (segments, mut lines) = (self.shared.segments.lock(), Vec::new());
        for (name, _) in segments.list()? {
            lines.extend(segments.read(&name)?);
            lines.push(b'\n');
        }
        Ok(Stored {
            lines: String::from_utf8_lossy(&lines).into_owned(),
            earlier: earlier_usage(&segments)?,
        })
    }

    pub fn find(&self, query_id: &str) -> Option<Record> {
        let head = format!(r#"{{"format":{FORMAT},"queryId":"{query_id}","#);
        self.newest_segments().find_map(|lines| {
            records_in(
                lines
                    .split(|byte| *byte == b'\n')
                    .find(|line| line.starts_with(head.as_bytes()))?,
            )
            .next()
        })
    }

    pub fn newest(&self, most: usize, is_wanted: impl Fn(&Record) -> bool) -> Vec<Record> {
        let mut found = Vec::new();
        for lines in self.newest_segments() {
            found.extend(
                records_in(&lines)
                    .rev()
                    .filter(&is_wanted)
                    .take(most - found.len()),
            );
            if found.len() == most {
                break;
            }
        }
        found
    }

    fn newest_segments(&self) -> impl Iterator<Item = Vec<u8>> {
        let all = self.shared.segments.lock().list().unwrap_or_default();
        all.into_iter()
            .rev()
            .filter_map(|(name, _)| self.shared.segments.lock().read(&name).ok())
    }
}

impl Shared {
    fn resume(&self, pause: &Path) -> io::Result<()> {
        let mut segments = self.segments.lock();
        let usage = Usage {
            resumed: Some(crate::now()),
            ..earlier_usage(&segments)?
        };
        segments.replace(USAGE_FILE, serde_json::to_vec(&usage)?)?;
        std::fs::remove_file(pause)
    }

    fn teach(&self, tuner: &Tuner) -> io::Result<()> {
        let segments = self.segments.lock();
        for (name, _) in segments.list()? {
            records_in(&segments.read(&name)?)
                .filter_map(|it| it.evidence?.run)
                .for_each(|run| tuner.learn(&run));
        }
        Ok(())
    }

    fn write_all(&self, waiting: Receiver<Message>) {
        while let Ok(first) = waiting.recv() {
            let batch = Vec::from_iter([first].into_iter().chain(waiting.try_iter()));
            if batch.iter().all(|it| matches!(it, Message::Add(_))) {
                std::thread::park_timeout(GATHERING);
            }
            for message in batch.into_iter().chain(waiting.try_iter()) {
                match message {
                    Message::Flush(done) => drop(done.send(())),
                    Message::Add(record) => match self.write(&record) {
                        Ok(()) => self.is_dropping.store(false, Ordering::Relaxed),
                        Err(error) => self.note_loss(&error),
                    },
                }
            }
        }
    }

    fn write(&self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        self.segments.lock().append(&line, |segments, name| {
            let mut usage = earlier_usage(segments)?;
            records_in(&segments.read(name)?).for_each(|record| usage.add(&record));
            usage.forget_dropped();
            segments.replace(USAGE_FILE, serde_json::to_vec(&usage)?)
        })
    }

    fn note_loss(&self, why: &dyn std::fmt::Display) {
        if !self.is_dropping.swap(true, Ordering::Relaxed) {
            tracing::warn!(%why, "Records of the history are being dropped");
        }
    }
}

/// To forget a table's last write only keeps it from being called unused.
fn earlier_usage(segments: &Segments) -> io::Result<Usage> {
    let stored = serde_json::from_slice::<Usage>(&segments.read(USAGE_FILE)?).ok();
    Ok(stored.filter(|it| it.format == FORMAT).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use tributary_spi::TableName;

    use super::*;
    use crate::Name;

    fn reading(number: i64) -> Record {
        let reads = [Name::new("c", &TableName::new("s", format!("t{number}")))].into();
        Record {
            format: FORMAT,
            query_id: number.to_string(),
            created: number,
            reads,
            ..Record::default()
        }
    }

    #[tokio::test]
    async fn it_stays_within_its_size_and_still_knows_what_the_deleted_records_read() {
        let folder = tempfile::tempdir().unwrap();
        for place in [Some(folder.path().join("history")), None] {
            let log = Log::open(place, 20_000, None).unwrap();
            (0..300).for_each(|number| log.add(reading(number)));
            log.flush().await;
            let stored = log.stored().unwrap();
            assert!(
                (12_000..20_100).contains(&stored.lines.len()),
                "{}",
                stored.lines.len()
            );
            let history = History::of(vec![Some(stored)]);
            let oldest = history.records[0].created;
            assert!(history.records.iter().map(|it| it.created).eq(oldest..300));
            assert_eq!(history.usage.tables.len(), 300);
            assert!(log.find("299").is_some() && log.find("2").is_none());
        }
    }

    #[tokio::test]
    async fn half_a_line_costs_no_other_record() {
        let folder = tempfile::tempdir().unwrap();
        let line = serde_json::to_string(&reading(1)).unwrap();
        std::fs::write(
            folder.path().join("000000000001.jsonl"),
            format!("{line}\n{}", &line[..40]),
        )
        .unwrap();
        let log = Log::open(Some(folder.path().to_owned()), 1 << 20, None).unwrap();
        log.add(reading(2));
        log.flush().await;
        assert_eq!(
            Vec::from_iter(log.newest(9, |_| true).into_iter().map(|it| it.created)),
            [2, 1]
        );
    }
}
