//! Records from bytes that arrive in order, as from a pipe. It does no I/O itself.

use std::path::PathBuf;

use crate::error::{Corruption, Error, Result};
use crate::frame::{Fault, Frames, Walk};

pub struct Stream {
    name: PathBuf,
    buffer: Vec<u8>,
    /// How much of the buffer has been handed out.
    used: usize,
    walk: Walk,
    offset: u64,
    position: usize,
}

impl Stream {
    /// Errors give `name` as the file.
    pub fn new(name: PathBuf) -> Self {
        Self {
            name,
            buffer: Vec::new(),
            used: 0,
            walk: Walk::default(),
            offset: 0,
            position: 0,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.used));
        self.buffer.extend_from_slice(bytes);
    }

    /// The next record, or `None` if it has not all arrived.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<Frames<'_>>> {
        let walked = self.walk.advance(&self.buffer[self.used..]);
        if matches!(walked, Err(Fault::Cut)) {
            return Ok(None);
        }
        self.walk = Walk::default();
        let frames = walked.map_err(|fault| self.damage(fault))?;
        self.used += frames.stored().len();
        self.offset += frames.stored().len() as u64;
        self.position += 1;
        Ok(Some(frames))
    }

    /// Fails if the input has ended inside a record.
    pub fn finish(&self) -> Result<()> {
        if self.used < self.buffer.len() {
            return Err(self.damage(Fault::Cut));
        }
        Ok(())
    }

    fn damage(&self, fault: Fault) -> Error {
        let cause = format!("{fault}. Check the source with `recio verify`");
        let mut damage = Corruption::new(&self.name, cause).at(self.offset);
        damage.position = Some(self.position);
        damage.into()
    }
}
