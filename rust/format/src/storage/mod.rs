//! Positional, cursorless access to a file's bytes.

#[cfg_attr(not(unix), path = "no_guard.rs")]
mod guard;
mod object;

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering, fence};

use memmap2::Mmap;

use crate::error::{Corruption, Error, IoContext, Result};
use crate::remote::{Bytes, is_url};
use guard::Guard;
pub(crate) use guard::distrust_signal_handler;
pub use object::Object;

/// A mapped file, which holds no file handle, or an object that is read by ranges.
///
/// If the file shrinks, the lost bytes read as zeros. So call [`Storage::check`] after using the
/// bytes, and before trusting anything made from them.
pub struct Storage {
    path: PathBuf,
    // Dropped before the map, so that the guard never covers another mapping's addresses.
    guard: Guard,
    map: Mmap,
    /// The place and value of the last byte that is not zero. A cut inside a page raises no signal,
    /// but it zeroes this byte or loses only zeros.
    sentinel: Option<(usize, u8)>,
    /// The bytes that [`Storage::let_go`] has been told of.
    used: AtomicUsize,
    /// If it is set, the map is empty.
    object: Option<Box<Object>>,
    len: u64,
}

/// Bytes of a [`Storage`].
#[derive(Clone)]
pub enum Chunk<'a> {
    Mapped(&'a [u8]),
    Fetched(Box<Bytes>),
}

impl Deref for Chunk<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(bytes) => bytes,
            Self::Fetched(bytes) => bytes,
        }
    }
}

impl Storage {
    /// For reading parts: an object is fetched only where [`Storage::read`] asks.
    pub fn open_lazily(path: &Path) -> Result<Self> {
        if !is_url(path) {
            return Self::open(path);
        }
        let object = Object::open(path)?;
        let nothing = memmap2::MmapMut::map_anon(0).and_then(memmap2::MmapMut::make_read_only);
        let mut storage = Self::over(path, nothing.on(path)?);
        (storage.len, storage.object) = (object.size(), Some(Box::new(object)));
        Ok(storage)
    }

    /// For reading all through [`Storage::bytes_from`]: an object is downloaded to a temporary file.
    pub fn open(path: &Path) -> Result<Self> {
        if is_url(path) {
            return Self::map(path, &Object::open(path)?.download(&[0..u64::MAX; 1])?);
        }
        // Checked first, because opening a named pipe would block.
        let kind = path.metadata().on(path)?;
        if kind.is_dir() {
            return Err(Error::io(path, io::ErrorKind::IsADirectory.into()));
        } else if !kind.is_file() {
            let cause = "only a regular file can be read at random; `recio.stream` reads pipes";
            return Err(Error::invalid(path, cause));
        }
        Self::map(path, &File::open(path).on(path)?)
    }

    /// Errors give `path` as the file.
    pub(crate) fn map(path: &Path, file: &File) -> Result<Self> {
        // SAFETY: another program may change the file. Users of the bytes check bounds against the
        // map's fixed length, and the guard keeps every page readable.
        Ok(Self::over(path, unsafe { Mmap::map(file) }.on(path)?))
    }

    fn over(path: &Path, map: Mmap) -> Self {
        let guard = Guard::new(&map);
        guard::arm();
        // Of the largest pages, since a cut anywhere in the last one raises no signal.
        let last_page = map.len().saturating_sub(1) & !((64 << 10) - 1);
        let place = map[last_page..].iter().rposition(|&byte| byte != 0);
        let place = last_page + place.unwrap_or(0);
        Self {
            path: path.into(),
            object: None,
            len: map.len() as u64,
            sentinel: map.get(place).map(|&value| (place, value)),
            used: AtomicUsize::new(0),
            guard,
            map,
        }
    }

    #[inline]
    pub fn object(&self) -> Option<&Object> {
        self.object.as_deref()
    }

    /// The bytes of each range, as far as the file goes.
    pub fn read<const N: usize>(&self, ranges: [Range<u64>; N]) -> Result<[Chunk<'_>; N]> {
        let mut fetched = self
            .object()
            .map(|object| object.read(&ranges))
            .transpose()?;
        Ok(ranges.map(|range| match &mut fetched {
            Some(fetched) => Chunk::Fetched(Box::new(fetched.remove(0))),
            None => {
                let rest = self.bytes_from(range.start);
                Chunk::Mapped(
                    &rest[..rest
                        .len()
                        .min(range.end.saturating_sub(range.start) as usize)],
                )
            }
        }))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The length that the file had when it was opened.
    #[inline]
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The mapped bytes from `offset` to the end. Only those that are used are read from the disk.
    #[inline]
    pub fn bytes_from(&self, offset: u64) -> &[u8] {
        guard::arm();
        &self.map[offset.min(self.map.len() as u64) as usize..]
    }

    /// For a pass over the whole file: a cold one is then read, and mapped, in huge pages.
    pub fn expect_one_pass(&self) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise(memmap2::Advice::HugePage);
    }

    /// Has the system start to read these bytes from the disk, and no others.
    pub fn request(&self, ranges: Vec<Range<u64>>) {
        // Linux cuts a request off at the device's read-ahead, which is this by default.
        const LONGEST_REQUEST: u64 = 128 << 10;
        let within = |at: u64| at.min(self.map.len() as u64);
        let ranges = ranges
            .into_iter()
            .map(|range| within(range.start)..within(range.end));
        for range in merge(ranges.collect(), LONGEST_REQUEST) {
            let (start, len) = (range.start as usize, (range.end - range.start) as usize);
            // It is only advice, so a refusal changes nothing.
            #[cfg(unix)]
            let _ = self.map.advise_range(memmap2::Advice::WillNeed, start, len);
            #[cfg(not(unix))]
            let _ = (start, len);
        }
    }

    /// Notes that `len` more bytes have been copied out. Now and then it unmaps all pages, which
    /// stay in the kernel's cache, so that the resident set does not grow to the file's size.
    pub fn let_go(&self, len: usize) {
        const STEP: usize = 64 << 20;
        if self.used.fetch_add(len, Ordering::Relaxed) % STEP + len >= STEP {
            self.release(0..self.map.len());
        }
    }

    /// Unmaps the pages of a range within the file. They come back when they are used.
    pub fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        // SAFETY: the map is read-only, so its pages come back with the same contents.
        let _ = unsafe {
            let advice = memmap2::UncheckedAdvice::DontNeed;
            self.map
                .unchecked_advise_range(advice, range.start, range.len())
        };
        #[cfg(not(unix))]
        let _ = range;
    }

    /// Whether every byte seen so far was the file's.
    #[inline]
    pub fn is_intact(&self) -> bool {
        fence(Ordering::Acquire);
        let unchanged = self.sentinel.is_none_or(|(place, value)| {
            // SAFETY: the place is inside the map.
            value == unsafe { self.map.as_ptr().add(place).read_volatile() }
        });
        fence(Ordering::Acquire);
        unchanged && !self.guard.has_faulted()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_intact() {
            Ok(())
        } else {
            Err(self.shrunk().into())
        }
    }

    #[cold]
    pub(crate) fn shrunk(&self) -> Corruption {
        Corruption::new(
            &self.path,
            "another program cut or rewrote the file while it was open, or its disk failed. \
             Open it again, or check it with `recio verify`",
        )
    }
}

/// Sorted requests of at most `longest` bytes, which cover the ranges and small gaps between them.
fn merge(mut ranges: Vec<Range<u64>>, longest: u64) -> Vec<Range<u64>> {
    const SMALL_GAP: u64 = 4 << 10;
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let is_near = later.start <= earlier.end + SMALL_GAP;
        if is_near {
            earlier.end = earlier.end.max(later.end);
        }
        is_near
    });
    let cut = |range: Range<u64>| {
        let starts = range.clone().step_by(longest as usize);
        starts.map(move |start| start..range.end.min(start + longest))
    };
    ranges.into_iter().flat_map(cut).collect()
}

/// Starts loading the first `len` bytes into the cache, so that the misses overlap.
#[inline]
pub fn prefetch(bytes: &[u8], len: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in bytes[..len.min(bytes.len())].chunks(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (bytes, len);
}

/// Asks for huge pages under a large, untouched buffer: far fewer faults fill it.
pub fn prefer_huge_pages<T>(buffer: &mut [T]) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let (start, len) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
        let skipped = start.align_offset(HUGE_PAGE);
        let pages = len.saturating_sub(skipped) / HUGE_PAGE;
        if pages > 0 {
            // SAFETY: the range is inside the buffer, and the advice changes no contents.
            unsafe {
                libc::madvise(
                    start.add(skipped).cast(),
                    pages * HUGE_PAGE,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = buffer;
}

/// Faults in the pages of a buffer that is about to be filled, in one call and not one by one.
pub fn prefault(buffer: &mut [u8]) {
    #[cfg(target_os = "linux")]
    if buffer.len() >= 64 << 10 {
        let skipped = buffer.as_ptr().align_offset(4096);
        let pages = &mut buffer[skipped..];
        // SAFETY: the range is writable, and the advice changes no contents.
        unsafe {
            libc::madvise(
                pages.as_mut_ptr().cast(),
                pages.len(),
                libc::MADV_POPULATE_WRITE,
            )
        };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = buffer;
}
