//! InsightFace's face sets.
//!
//! Besides images, they hold records with labels but no image: key 0, and one for each
//! person. Their labels are ranges of keys, which float32 gets wrong above 2^24, so only the absence
//! of image bytes is trusted.

use std::collections::HashMap;
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::sync::{Arc, OnceLock};

use recio_format::Key;
use recio_format::header::Header;
use recio_format::spelling::{self, Spelling};
use recio_storage::remote::is_url;
use recio_storage::{Error, Input, Result, threads};

use crate::batch::{self, Line};
use crate::fetched::{Fetch, Fetched};
use crate::fetching::{FILES_AT_ONCE, Need};
use crate::record_file::{Record, RecordFile};

/// A frame with a header and a few labels. Every image record is longer.
const LONGEST_WITHOUT_IMAGE: u64 = 64;

/// Key 0 and the identity records have no image, and a range of keys for a label. For such a record,
/// the first key and the end of the range.
#[inline]
pub fn face_range(header: Header<'_>, body: &[u8]) -> Option<(f32, f32)> {
    let is_range = body.is_empty() && header.flag() == 2;
    is_range.then(|| header.labels().next().zip(header.labels().nth(1)))?
}

/// For a face set, the sorted positions of the records that are not images. `None` for other sets.
///
/// It reads only records that are likely to be such. An unreadable one counts as an image, so that
/// its damage is reported when it is read.
pub fn face_set_extras(file: &RecordFile) -> Result<Option<Vec<usize>>> {
    extras_given(file, || declared_identities(file))
}

/// The same of each file. Remote ones are looked at side by side, and each folder is asked once.
pub(crate) fn extras_of_each(files: &[Arc<RecordFile>]) -> Result<Vec<Option<Vec<usize>>>> {
    let folders = files.iter().map(|file| file.path().parent());
    let declared: HashMap<_, _> = folders.map(|folder| (folder, OnceLock::new())).collect();
    let mut found = vec![None; files.len()];
    let remote = files.iter().filter(|file| file.rec.is_remote()).count();
    let jobs = files.iter().zip(&mut found);
    threads::try_for_each(remote.min(FILES_AT_ONCE), jobs, |(file, found)| {
        let of_folder = &declared[&file.path().parent()];
        // The thread that asks reports any failure.
        let declared = || {
            let mut outcome = Ok(());
            let mut ask = || declared_identities(file).map_err(|error| outcome = Err(error));
            let identities = *of_folder.get_or_init(|| ask().ok().flatten());
            outcome.map(|()| identities)
        };
        extras_given(file, declared).map(|extras| *found = extras)
    })?;
    Ok(found)
}

fn extras_given(
    file: &RecordFile,
    declared: impl FnOnce() -> Result<Option<u64>>,
) -> Result<Option<Vec<usize>>> {
    if let Some(extras) = &file.known_face_set_extras {
        return Ok(extras.clone());
    }
    let keys = file.known_keys();
    let zero = keys.and_then(|keys| keys.find(Key::Int(0)));
    let people = face_ranges(file, zero.as_slice())?.pop().flatten();
    let first_person = people
        .filter(|&(first, end)| 1.0 < first && first <= end)
        .map(|(first, _)| first);
    let identities = first_person.is_none().then(declared).transpose()?.flatten();
    if keys.is_some() && first_person.is_none() && identities.is_none() {
        return Ok(None);
    }
    let is_extra_key = |position| match (keys.map(|keys| keys.get(position)), first_person) {
        (Some(Key::Int(key)), Some(first)) => key == 0 || key as f32 >= first,
        _ => false,
    };
    let offsets = file.offsets();
    let mut order: Vec<u32> = (0..offsets.len() as u32).collect();
    order.sort_by_key(|&position| offsets[position as usize]);
    let position_at = |place: usize| order[place] as usize;
    let is_likely = |&place: &usize| {
        let next = order.get(place + 1).map(|&next| offsets[next as usize]);
        let position = position_at(place);
        next.is_none_or(|next| next - offsets[position] <= LONGEST_WITHOUT_IMAGE)
            || is_extra_key(position)
    };
    // A filtered index hides sizes, so the neighbours of each find are tried too.
    let mut to_try: Vec<usize> = (0..order.len()).filter(is_likely).collect();
    let (mut tried, mut extras) = (vec![false; order.len()], Vec::new());
    let mut first_keys = Vec::new();
    while !to_try.is_empty() {
        let mut wave = to_try.split_off(to_try.len().saturating_sub(4096));
        wave.retain(|&place| {
            tried
                .get_mut(place)
                .is_some_and(|tried| !std::mem::replace(tried, true))
        });
        let positions = Vec::from_iter(wave.iter().map(|&place| position_at(place)));
        for (place, range) in wave.into_iter().zip(face_ranges(file, &positions)?) {
            if let Some((first, _)) = range {
                extras.push(position_at(place));
                first_keys.push(first);
                to_try.extend([place.wrapping_sub(1), place + 1]);
            }
        }
    }
    extras.sort_unstable();
    let after_images = (offsets.len() - extras.len() + 1) as f32;
    let has_key_0 = first_person.is_some() || keys.is_none() && first_keys.contains(&after_images);
    let is_face_set = has_key_0 || labels_fit_faces(file, &extras, identities)?;
    Ok(is_face_set.then_some(extras))
}

/// Whether a file without key 0 is a face set all the same. A `property` file may be another set's,
/// so the labels must be those of faces. Unless there are identity records, they must also reach
/// the upper half of the `identities` that it declares, and not pass them.
fn labels_fit_faces(file: &RecordFile, extras: &[usize], identities: Option<u64>) -> Result<bool> {
    if extras.is_empty() && identities.is_none() {
        return Ok(false);
    }
    let sample = evenly_spaced(file.offsets().len()).filter(|at| extras.binary_search(at).is_err());
    let identity = |header: Header<'_>, _: &[u8]| {
        let is_aligned_flag = header
            .labels()
            .skip(1)
            .all(|flag| flag == 0.0 || flag == 1.0);
        Some(
            header
                .class(true)
                .filter(|&class| class >= 0 && is_aligned_flag),
        )
    };
    let lines = Vec::from_iter(sample.map(|position| (file, position)));
    let found = look_at(&lines, batch::fetch_for(&lines, Need::Labels)?, identity);
    let Some(found) = found.into_iter().flatten().collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    let seen = found.into_iter().max().map(|highest| highest as u64 + 1);
    let fits = |(seen, declared): (u64, u64)| seen <= declared && declared / 2 <= seen;
    Ok(!extras.is_empty() || seen.zip(identities).is_some_and(fits))
}

/// A sample of `0..len`, with both its ends.
pub(crate) fn evenly_spaced(len: usize) -> impl Iterator<Item = usize> + Clone {
    let count = len.min(32);
    (0..count).map(move |n| n * (len - 1) / (count - 1).max(1))
}

/// The [`face_range`] of each record. Of a remote one, it fetches no more than such a record has.
fn face_ranges(file: &RecordFile, positions: &[usize]) -> Result<Vec<Option<(f32, f32)>>> {
    let lines = Vec::from_iter(positions.iter().map(|&position| (file, position)));
    if !file.rec.is_remote() {
        return Ok(look_at(&lines, batch::fetch(&lines)?, face_range));
    }
    let offsets = positions.iter().map(|&position| file.offsets()[position]);
    let starts = Vec::from_iter(offsets.map(|at| at..at.saturating_add(LONGEST_WITHOUT_IMAGE)));
    let fetched = file.rec.read(&starts)?.into_iter().map(Fetch::of).map(Some);
    Ok(look_at(&lines, fetched.collect(), face_range))
}

/// What `look` makes of each record's header and body. `None` for a record that cannot be read.
fn look_at<T>(
    lines: &[Line<'_>],
    fetched: Vec<Fetched>,
    look: impl Fn(Header<'_>, &[u8]) -> Option<T>,
) -> Vec<Option<T>> {
    let mut fetched = fetched.into_iter();
    let look = |record: Record<'_>| {
        let payload = record.payload()?;
        Ok(Header::parse(&payload)
            .ok()
            .and_then(|(header, body)| look(header, body)))
    };
    let see = |&(file, position): &Line<'_>| {
        file.read(file.place(position), fetched.next().flatten(), look)
            .ok()?
    };
    lines.iter().map(see).collect()
}

/// InsightFace's `property` file, in the same folder, has a line of three numbers: how many
/// identities there are, and the height and the width of the images.
///
/// It fails if a server could not say whether it has the file.
pub fn declared_identities(file: &RecordFile) -> Result<Option<u64>> {
    let path = file.path().with_file_name("property");
    let text = match Input::open_through(&path, None).and_then(|property| property.start(4096)) {
        Ok(text) => text,
        Err(Error::Io(failure))
            if is_url(&path) && !matches!(failure.1.kind(), NotFound | PermissionDenied) =>
        {
            return Err(Error::Io(failure));
        }
        Err(_) => return Ok(None),
    };
    let first_of_three = |line: &str| {
        let cells = line.split(|c: char| !c.is_ascii_digit() && c != '.');
        match Vec::from_iter(cells.filter(|cell| !cell.is_empty()).map(spelling::integer))[..] {
            [Spelling::Integer(identities), _, _] => Some(identities as u64),
            _ => None,
        }
    };
    Ok(String::from_utf8_lossy(&text)
        .lines()
        .rev()
        .find_map(first_of_three))
}
