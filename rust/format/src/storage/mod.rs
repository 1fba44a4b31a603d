//! Positional, cursorless access to a file's bytes.

#[cfg_attr(not(unix), path = "no_guard.rs")]
mod guard;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering, fence};

use memmap2::Mmap;

use crate::error::{Corruption, Error, IoContext, Result};
use guard::Guard;
pub(crate) use guard::distrust_signal_handler;

/// A mapped file, which holds no file handle.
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
}

impl Storage {
    pub fn open(path: &Path) -> Result<Self> {
        // Checked first, because opening a named pipe would block.
        let kind = path.metadata().on(path)?;
        if kind.is_dir() {
            return Err(Error::io(path, io::ErrorKind::IsADirectory.into()));
        } else if !kind.is_file() {
            let cause = "only a regular file can be read at random; `recio.stream` reads pipes";
            return Err(Error::invalid(path, cause));
        }
        let file = File::open(path).on(path)?;
        // SAFETY: another program may change the file. Users of the bytes check bounds against the
        // map's fixed length, and the guard keeps every page readable.
        let map = unsafe { Mmap::map(&file) }.on(path)?;
        let guard = Guard::new(&map);
        guard::arm();
        let last_page = map.len().saturating_sub(1) & !4095;
        let place = map[last_page..].iter().rposition(|&byte| byte != 0);
        let place = last_page + place.unwrap_or(0);
        Ok(Self {
            path: path.into(),
            sentinel: map.get(place).map(|&value| (place, value)),
            used: AtomicUsize::new(0),
            guard,
            map,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The length that the file had when it was opened.
    #[inline]
    pub fn len(&self) -> u64 {
        self.map.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.map.is_empty()
    }

    /// The bytes from `offset` to the end. Only those that are used are read from the disk.
    #[inline]
    pub fn bytes_from(&self, offset: u64) -> &[u8] {
        guard::arm();
        &self.map[offset.min(self.len()) as usize..]
    }

    /// For a pass over the whole file: a cold one is then read, and mapped, in huge pages.
    pub fn expect_one_pass(&self) {
        #[cfg(target_os = "linux")]
        let _ = self.map.advise(memmap2::Advice::HugePage);
    }

    /// Has the system start to read these bytes from the disk, and no others.
    pub fn request(&self, offset: u64, len: u64) {
        let len = len.min(self.len().saturating_sub(offset));
        #[cfg(unix)]
        if len > 0 {
            // It is only advice, so a refusal changes nothing.
            let _ = self
                .map
                .advise_range(memmap2::Advice::WillNeed, offset as usize, len as usize);
        }
    }

    /// Notes that `len` more bytes have been copied out. Now and then it unmaps all pages, which
    /// stay in the kernel's cache, so that the resident set does not grow to the file's size.
    pub fn let_go(&self, len: usize) {
        const STEP: usize = 64 << 20;
        if self.used.fetch_add(len, Ordering::Relaxed) % STEP + len >= STEP {
            #[cfg(unix)]
            // SAFETY: the map is read-only, so its pages come back with the same contents.
            let _ = unsafe {
                self.map
                    .unchecked_advise(memmap2::UncheckedAdvice::DontNeed)
            };
        }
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
