//! Parses a long log on a thread of its own, while the caller adds up the rows before.

use std::io;

use crossbeam_channel::{Receiver, Sender};

use super::{Error, Reader, Row};

const BATCH_ROWS: usize = 256;
/// How many batches may wait for the caller.
const MAX_WAITING: usize = 4;
/// A batch that has this much text is cut short, and is not used again, which bounds their memory.
const MAX_TEXT: usize = 256 << 10;

#[derive(Default)]
struct RowBatch {
    /// Those past `length` are kept for their strings' buffers.
    rows: Vec<Row>,
    length: usize,
    text: usize,
    /// If no row follows: the line that is cut off, or what went wrong.
    end: Option<Result<Option<u64>, Error>>,
}

impl RowBatch {
    fn fill(&mut self, reader: &mut Reader) {
        if self.text >= MAX_TEXT {
            self.rows.clear();
        }
        (self.length, self.text) = (0, 0);
        while self.length < BATCH_ROWS && self.text < MAX_TEXT && self.end.is_none() {
            if self.length == self.rows.len() {
                self.rows.push(Row::default());
            }
            match reader.read_row(&mut self.rows[self.length]) {
                Ok(true) => self.length += 1,
                Ok(false) => self.end = Some(Ok(reader.cut_off_at())),
                Err(error) => self.end = Some(Err(error)),
            }
            self.text += reader.row_bytes();
        }
    }
}

enum BatchSource {
    /// For a short log, and where no thread can be started.
    Here(Box<Reader>),
    Thread {
        full: Receiver<RowBatch>,
        used: Sender<RowBatch>,
    },
}

pub(crate) struct ReadAhead {
    source: BatchSource,
    batch: RowBatch,
    /// How many of the batch's rows have been given out.
    taken: usize,
}

impl ReadAhead {
    pub fn new(mut reader: Reader) -> Self {
        let mut batch = RowBatch::default();
        batch.fill(&mut reader);
        let reader = Box::new(reader);
        let source = if batch.end.is_some() { BatchSource::Here(reader) } else { spawn(reader) };
        Self { source, batch, taken: 0 }
    }

    /// Any error ends the reading.
    pub fn next_row(&mut self) -> Result<Option<&mut Row>, Error> {
        while self.taken == self.batch.length {
            if let Some(end) = self.batch.end.take() {
                self.batch.end = Some(Ok(end?));
                return Ok(None);
            }
            self.next_batch()?;
        }
        self.taken += 1;
        Ok(Some(&mut self.batch.rows[self.taken - 1]))
    }

    /// Like [`Reader::cut_off_at`].
    pub fn cut_off_at(&self) -> Option<u64> {
        *self.batch.end.as_ref()?.as_ref().ok()?
    }

    fn next_batch(&mut self) -> io::Result<()> {
        self.taken = 0;
        match &mut self.source {
            BatchSource::Here(reader) => self.batch.fill(reader),
            BatchSource::Thread { full, used } => {
                let _ = used.send(std::mem::take(&mut self.batch));
                self.batch = full.recv().map_err(|_| io::Error::other("its reader has failed"))?;
            }
        }
        Ok(())
    }
}

fn spawn(reader: Box<Reader>) -> BatchSource {
    let (send_full, full) = crossbeam_channel::bounded(MAX_WAITING);
    let (used, take_used) = crossbeam_channel::unbounded::<RowBatch>();
    // The reader is sent afterwards, since a thread that does not start would drop it.
    let (send_reader, take_reader) = crossbeam_channel::bounded::<Box<Reader>>(1);
    let _ = std::thread::Builder::new().spawn(move || {
        let Ok(mut reader) = take_reader.recv() else { return };
        loop {
            let mut batch = take_used.try_recv().unwrap_or_default();
            batch.fill(&mut reader);
            let is_last = batch.end.is_some();
            if send_full.send(batch).is_err() || is_last {
                return;
            }
        }
    });
    match send_reader.send(reader) {
        Ok(()) => BatchSource::Thread { full, used },
        Err(unsent) => BatchSource::Here(unsent.into_inner()),
    }
}
