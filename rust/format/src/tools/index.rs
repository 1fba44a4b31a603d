//! `recio index`: builds the `.idx` and the `.recx` of a whole `.rec`, which it never changes.

use std::path::Path;

use super::audit::{Audit, Problem, ProblemKind};
use super::naming::{self, Clue, KeySource};
use super::survey::{Depth, Found, Piece, Survey};
use super::{Images, Progress, is_array_store};
use crate::error::{Error, Result};
use crate::header::Header;
use crate::idx::Index;
use crate::keys::{Keys, MAX_KEYS};
use crate::publish::{self, Change, Publication};
use crate::recx::Recx;
use crate::writer::{RecxWriter, stage_idx};

#[derive(Clone, Copy)]
pub struct IndexOptions {
    /// Whether to build the `.recx` as well.
    pub checksums: bool,
    pub replace_idx: bool,
    pub accept_changed: bool,
    pub sync: bool,
}

#[derive(Default)]
pub struct Indexed {
    pub records: usize,
    /// Where the keys of a new `.idx` came from. `None` if none was written.
    pub keys: Option<KeySource>,
    pub wrote_recx: bool,
    pub with_entry_points: usize,
    /// Whether data that differs from the old `.recx` was accepted.
    pub accepted_changes: bool,
    pub finished_publication: bool,
}

pub fn index(
    path: &Path,
    options: IndexOptions,
    images: &dyn Images,
    progress: Progress<'_>,
) -> Result<Indexed> {
    if options.accept_changed && !options.checksums {
        return Err(Error::invalid(
            path,
            "--accept-changed rebuilds the checksums, so it needs them",
        ));
    }
    let publication = Publication::begin(path, options.sync)?;
    let mut done = Indexed {
        finished_publication: publication.has_recovered,
        ..Indexed::default()
    };
    publish::unfinished::refuse(path)?;
    let mut survey = Survey::open(path, true)?;
    if is_array_store(survey.bytes()) {
        let refusal = || Error::invalid(path, "it holds named arrays, and has its index inside");
        return done
            .finished_publication
            .then_some(done)
            .ok_or_else(refusal);
    }
    if options.replace_idx {
        survey.idx = None;
    } else if let Some(damage) = survey.idx_damage.take() {
        return Err(damage.into());
    }
    if let Some(damage) = survey.recx_damage.take() {
        if !options.accept_changed {
            return Err(damage.into());
        }
        done.accepted_changes = true;
    }

    let (mut audit, old) = (Audit::new(&survey), survey.recx());
    let mut recx = options
        .checksums
        .then(|| RecxWriter::stage(&publication))
        .transpose()?;
    let depth = if options.checksums {
        Depth::Checksums
    } else {
        Depth::Frames
    };
    let (mut offsets, mut clues, mut has_moved) = (Vec::new(), Vec::new(), false);
    let look = |found, payload: &[u8]| {
        let points = options
            .checksums
            .then(|| entry_points(&survey, found, payload, images));
        (Clue::of(payload, images), points.unwrap_or_default())
    };
    survey.sweep(depth, progress, look, |piece| {
        match piece {
            Piece::Lost(range, loss) => audit.lost(range, loss),
            Piece::Record(found, (clue, points)) => {
                let known = audit.record(found);
                has_moved |= known.entry.is_none();
                if let Some(recx) = &mut recx {
                    // A record that a filtered `.idx` leaves out keeps the key that it had.
                    let is_unchanged = audit.compare(found, &known);
                    let recorded = known.entry.filter(|_| is_unchanged).and_then(|e| e.key);
                    recx.push(
                        found.offset,
                        known.listed.or(recorded),
                        found.checksum,
                        &points,
                    )?;
                    done.with_entry_points += usize::from(!points.is_empty());
                }
                if survey.idx.is_none() {
                    offsets.push(found.offset);
                    clues.push(clue);
                }
            }
        }
        refuse(&mut audit, options, &mut done)
    })?;
    audit.finish();
    refuse(&mut audit, options, &mut done)?;
    done.records = audit.records;
    if done.records > MAX_KEYS {
        return Err(Error::invalid(
            path,
            format!("it has over {MAX_KEYS} records"),
        ));
    }

    if survey.idx.is_none() {
        let recorded = old
            .filter(|_| !has_moved)
            .and_then(|old| recorded_keys(old, offsets.len()));
        let (keys, source) = recorded.map_or_else(
            || naming::from_clues(&clues),
            |keys| (keys, KeySource::Recx),
        );
        if let Some(recx) = &mut recx {
            recx.set_keys(keys.iter());
        }
        stage_idx(&publication, &Index { keys, offsets })?;
        done.keys = Some(source);
    }
    let storage = survey.file.storage();
    if let Some(recx) = recx {
        recx.finish(storage.len())?;
        done.wrote_recx = true;
    }
    storage.check()?;
    publication.commit(Change::Append(storage.len()))?;
    Ok(done)
}

/// The stored ones if they are whole and the record is unchanged, since making them costs far more.
fn entry_points(survey: &Survey, found: Found, payload: &[u8], images: &dyn Images) -> Vec<u8> {
    let Ok((_, body)) = Header::parse(payload) else {
        return Vec::new();
    };
    let entry = survey.unchanged_entry(found);
    match entry.and_then(|entry| survey.recx()?.attachment(entry)) {
        Some(stored @ [_, ..]) => stored.to_vec(),
        _ => images.entry_points(body),
    }
}

fn recorded_keys(recx: Recx<'_>, count: usize) -> Option<Keys> {
    let keys = || Some(recx.checked_entries()?.take(count).map(|entry| entry.key));
    Some(naming::fill_gaps(keys()?, keys()?.flatten()))
}

/// Fails at the first new problem that the options do not accept.
#[inline]
fn refuse(audit: &mut Audit<'_>, options: IndexOptions, done: &mut Indexed) -> Result<()> {
    if audit.problems.is_empty() {
        return Ok(());
    }
    let mut problems = audit.take_problems();
    problems.sort_by_key(|problem| problem.kind != ProblemKind::Checksum);
    for Problem {
        kind, mut damage, ..
    } in problems
    {
        damage.cause += match kind {
            ProblemKind::Checksum if options.accept_changed => {
                done.accepted_changes = true;
                continue;
            }
            ProblemKind::ForeignKey if options.accept_changed => continue,
            ProblemKind::Checksum => {
                ". If that is damage, `recio repair` saves the rest. If another tool rewrote the \
                 .rec, `recio index --accept-changed` certifies it as it is now"
            }
            ProblemKind::ForeignKey => {
                ". `recio index --force` rebuilds the .idx; --accept-changed keeps its keys instead"
            }
            ProblemKind::Idx => {
                ". If the .rec is cut or damaged, `recio repair` saves the rest. If the .idx is \
                 wrong, `recio index --force` replaces it"
            }
            _ => ". `recio repair` copies the whole records to a new file",
        };
        return Err(damage.into());
    }
    Ok(())
}
