//! A consistent, incremental copy of a log that may be in use.
//!
//! A segment that has changed is copied whole and renamed into place. Appending in place would
//! leave many batches unsynced, and a crash among those looks like damage.

use std::path::Path;

use serde::Serialize;

use super::copier::{self, Copier};
use super::{at_rest, signed_by};
use crate::base::disk::{Access, Open};
use crate::base::hash::Hash;
use crate::base::parallel::Progress;
use crate::engine::log::Log;
use crate::engine::view::View;
use crate::engine::writer::{Options, Writer};
use crate::format::Tip;
use crate::storage::Store;
use crate::storage::chain;
use crate::storage::home::Home;
use crate::storage::marker;
use crate::storage::segment::{Segment, SegmentHeader};
use crate::storage::tail::{End, last_batch_end};
use crate::{Error, Result};

const GROUP_FRAMES_MAX: usize = 512;
/// A pass starts over when retention rewrites a segment under it.
const PASSES_MAX: usize = 8;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Backup {
    pub records: u64,
    /// The records that the copy's checkpoint covers.
    pub checkpoint_size: u64,
    pub segments: u64,
    pub segments_copied: u64,
    pub bytes_copied: u64,
    /// Why the log signed no checkpoint for this backup, if it did not.
    pub unsigned: Option<String>,
}

/// One segment as it was when the pass began, and what its copy must hash to.
struct SegmentCopy {
    header: SegmentHeader,
    /// The length, if the segment was closed.
    bytes: Option<u64>,
    end: u64,
    root: Hash,
}

struct BackupPlan {
    parts: Vec<SegmentCopy>,
    checkpoint: (u64, Vec<u8>),
}

/// After a crash, `dest` holds a prefix of the log that bears out whatever checkpoint it has.
pub fn backup(path: &Path, dest: &Path, options: &Options, progress: &Progress) -> Result<Backup> {
    let [source, dest] = [path, dest].map(|root| Store::new(options.env.clone(), root));
    if std::path::absolute(&dest.root)?.starts_with(std::path::absolute(path)?) {
        return Err(Error::Invalid("a backup must lie outside the log's folder".into()));
    }
    let key = at_rest(&source, |view| Ok(view.genesis().key.clone()))?;
    marker::claim(&dest, &key)?;
    let _lock = dest.lock(Access::Exclusive)?;
    let home = Home::of(&options.env, &options.home, &key);
    let mut done = Backup { unsigned: sign(&source, options)?, ..Backup::default() };
    for _ in 0..PASSES_MAX {
        let held = held_by(&dest)?;
        let plan = at_rest(&source, |view| plan(view, &home, &dest, &held))?;
        if !copy_segments(&source, &dest, (&plan, held.size()), progress, &mut done)? {
            continue;
        }
        let mut copier = Copier { disk: dest.disk(), progress, deletes: false, mode: Open::Create };
        done.bytes_copied += copier.folder(&source.recovered_dir(), &dest.recovered_dir())?;
        (copier.deletes, copier.mode) = (true, Open::CreatePrivate);
        let [from, to] = [&source, &dest].map(|store| store.root.join("payloads"));
        done.bytes_copied += copier.folder(&from, &to)?;
        done.bytes_copied += copier::copy_names(&source, &dest, progress)?;
        dest.disk().replace(&dest.checkpoint_path(), &plan.checkpoint.1, Open::Create)?;
        done.records = plan.parts.last().map_or(0, |part| part.end);
        (done.segments, done.checkpoint_size) = (plan.parts.len() as u64, plan.checkpoint.0);
        return Ok(done);
    }
    Err(std::io::Error::other("segments were rewritten during each attempt; try again").into())
}

/// Asks for a fresh checkpoint. A backup can do without: its maker need not hold the key.
fn sign(source: &Store, options: &Options) -> Result<Option<String>> {
    if marker::is_backup(source)? {
        return Ok(Some("the source is itself a backup".into()));
    }
    let options = Options { checkpoint_interval: None, signs_only: true, ..options.clone() };
    Ok(match Log::unopened(&source.root, options).checkpoint() {
        Ok(_) => None,
        Err(Error::NotFound(_)) => Some("the log's private key is not here".into()),
        // The copy would lack what is damaged, and pass for whole.
        Err(error @ Error::Damaged { .. }) => return Err(error),
        Err(error) => Some(error.to_string()),
    })
}

/// The state after a segment's sound frames below `limit`.
fn tip_of(segment: &Segment, limit: u64) -> Result<Tip> {
    let mut frames = segment.frames(segment.frames_offset, limit);
    let mut tip = segment.header.start.clone();
    while chain::walk(&mut frames, GROUP_FRAMES_MAX, &mut tip)?.is_some() {}
    Ok(tip)
}

/// Where the copy ends now.
fn held_by(dest: &Store) -> Result<Tip> {
    for first in dest.list_segments()?.0.into_iter().rev() {
        if let Some(Ok(segment)) = dest.try_segment(first)? {
            return tip_of(&segment, last_batch_end(&segment, End::start_of(&segment))?.offset);
        }
    }
    Ok(Tip::default())
}

/// Whether the log begins with that tree. `None` if it has fewer records.
fn bears_out(view: &mut View, size: u64, root: &Hash) -> Result<Option<bool>> {
    (size <= view.size()).then(|| Ok(size == 0 || view.root_at(size)? == *root)).transpose()
}

fn plan(view: &mut View, home: &Home, dest: &Store, held: &Tip) -> Result<BackupPlan> {
    let (source, keys) = (view.store().clone(), view.authority().log_keys());
    let signed =
        |note: Option<Vec<u8>>| note.and_then(|note| Some((signed_by(&keys, &note)?, note)));
    let earlier = signed(dest.disk().read_small(&dest.checkpoint_path())?);
    let promised = earlier.iter().map(|(checkpoint, _)| (checkpoint.size, checkpoint.root));
    for (size, root) in promised.chain([(held.size(), held.frontier.root())]) {
        let Some(is_same) = bears_out(view, size, &root)? else {
            return Err(Error::Untrusted(format!(
                "{} holds {size} records, and the log only {}. Either this copy of the log lags, \
                 as a standby's may, or it has lost records. The backup is unchanged",
                dest.root.display(),
                view.size()
            )));
        };
        if !is_same {
            return Err(Error::Untrusted(format!(
                "{} holds another history: the log does not begin with the {size} records that \
                 were backed up there. The backup is unchanged; verify both",
                dest.root.display()
            )));
        }
    }
    let mut newest: Option<(u64, Vec<u8>)> = None;
    let own = signed(source.disk().read_small(&source.checkpoint_path())?);
    for (checkpoint, note) in [own, signed(home.pin()?), earlier].into_iter().flatten() {
        if newest.as_ref().is_none_or(|(size, _)| checkpoint.size > *size)
            && bears_out(view, checkpoint.size, &checkpoint.root)? == Some(true)
        {
            newest = Some((checkpoint.size, note));
        }
    }
    let checkpoint = newest.ok_or_else(|| {
        Error::Untrusted("the log bears out no checkpoint, and none could be signed".into())
    })?;
    let end = Writer::durable_size(view)?.max(checkpoint.0).max(held.size());
    let (mut parts, mut next) = (Vec::new(), (end, view.root_at(end)?));
    let firsts = source.list_segments()?.0;
    for &first in firsts.iter().rev().filter(|&&first| first < end) {
        let segment = source.segment(first)?.ok_or_else(|| missing(first))?;
        let bytes = (first != view.active_segment()).then(|| segment.file.size()).transpose()?;
        let (end, root) =
            std::mem::replace(&mut next, (first, segment.header.start.frontier.root()));
        parts.push(SegmentCopy { header: segment.header, bytes, end, root });
    }
    parts.reverse();
    if next.0 == 0 { Ok(BackupPlan { parts, checkpoint }) } else { Err(missing(0)) }
}

fn missing(first: u64) -> Error {
    Error::damaged(first, "a segment is missing")
}

/// The length of a segment up to the frame that starts at `end`, going by the frames' headers.
fn length_to(segment: &Segment, end: u64) -> Result<u64> {
    let (mut frames, mut next) = (segment.frames(segment.frames_offset, u64::MAX), segment.first());
    while next < end
        && let Some(header) = frames.header()?
    {
        frames.advance(header.frame_bytes());
        next = header.end();
    }
    Ok(frames.offset())
}

/// Returns false if a segment was rewritten meanwhile: the record of why lies past the plan's end.
fn copy_segments(
    source: &Store,
    dest: &Store,
    (plan, held): (&BackupPlan, u64),
    progress: &Progress,
    done: &mut Backup,
) -> Result<bool> {
    // New records go first, so that a disposal reaches the copy before its bodies leave it.
    let (old, new) = plan.parts.split_at(plan.parts.partition_point(|part| part.end <= held));
    let mut records = 0;
    progress.expect(plan.parts.last().map_or(0, |part| part.end));
    for part in new.iter().chain(old) {
        progress.reach(records)?;
        let first = part.header.start.size();
        records += part.end - first;
        let segment = source.segment(first)?.ok_or_else(|| missing(first))?;
        if segment.header != part.header {
            return Ok(false);
        }
        let bytes = part.bytes.map_or_else(|| length_to(&segment, part.end), Ok)?;
        let copy = dest.try_segment(first)?.and_then(|copy| copy.ok());
        let copy = copy.filter(|copy| part.end <= held && copy.header == part.header);
        if copy.map(|copy| copy.file.size()).transpose()? != Some(bytes) {
            let to = dest.segment_path(first);
            copier::copy(dest.disk(), (&segment.file, bytes), (&to, Open::Create), |draft| {
                check(Segment::read(draft)?.map_err(|error| Error::damaged(first, error))?, part)
            })?;
            (done.segments_copied, done.bytes_copied) =
                (done.segments_copied + 1, done.bytes_copied + bytes);
        } else if part.end < held {
            continue;
        }
        // The last segment held may be one that a run renamed and died before it synced.
        dest.disk().sync_dir(&dest.segments_dir)?;
    }
    Ok(true)
}

/// Damage in the log must never replace a sound copy.
fn check(copy: Segment, part: &SegmentCopy) -> Result<()> {
    let tip = tip_of(&copy, u64::MAX)?;
    if (tip.size(), tip.frontier.root()) == (part.end, part.root) {
        return Ok(());
    }
    let index = if tip.size() < part.end { tip.size() } else { copy.first() };
    Err(Error::damaged(index, "its segment is not as it was signed, and was not backed up"))
}
