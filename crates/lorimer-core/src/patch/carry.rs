//! Turns the difference between two harnesses into a patch for a third.

use std::time::{Duration, Instant};

use similar::{Algorithm, capture_diff_slices_deadline, group_diff_ops};

use super::{Block, Patch, matches};
use crate::decode;
use crate::harness::Harness;

/// The most lines on each side of a change that are used to make its search text unique.
const MAX_CONTEXT: usize = 12;

impl Patch {
    /// The edit that takes `from` to `to`, made again on `onto`, with the harness that results. `None` if it is
    /// already there, does not fit, or cannot be written as blocks.
    pub fn carry(from: &Harness, to: &Harness, onto: &Harness) -> Option<(Self, Harness)> {
        let (mut blocks, mut working) = (Vec::new(), onto.clone());
        for path in from.changed_paths(to) {
            let text = |harness: &Harness| {
                harness.files().get(path).map_or(Some(String::new()), |it| decode::strict(&it.bytes).ok())
            };
            let (old, new, ours) = (text(from)?, text(to)?, text(onto)?);
            let mut push = |block: Block, working: &mut Harness| {
                *working = Self(vec![block.clone()]).applied_to(working).ok()?;
                blocks.push(block);
                Some(())
            };
            let added = new.strip_prefix(&old).filter(|_| old.is_empty() || old.ends_with('\n'));
            if !to.files().contains_key(path) && ours == old {
                push(Block::Delete { path: path.to_owned() }, &mut working)?;
            } else if let Some(added) = added {
                let text = added.trim_end_matches('\n').to_owned();
                if ours.contains(text.trim()) {
                    return None;
                }
                push(Block::Append { path: path.to_owned(), text }, &mut working)?;
            } else {
                let [old, new] = [&old, &new].map(|text| text.lines().collect::<Vec<_>>());
                let deadline = Some(Instant::now() + Duration::from_secs(2));
                for hunk in
                    group_diff_ops(capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline), 0)
                {
                    let (first, last) = (hunk.first()?, hunk.last()?);
                    let (gone, come) = (
                        first.old_range().start..last.old_range().end,
                        first.new_range().start..last.new_range().end,
                    );
                    // Earlier hunks have been applied, so what comes before is the new text.
                    let sides = [&new[..come.start], &old[gone.end..]];
                    push(replacing(&working, path, &old[gone], &new[come], sides)?, &mut working)?;
                }
            }
        }
        // Text that holds the format's own marks would be read back as something else.
        let patch = Self::parse(&Self(blocks).to_string()).ok()?;
        (patch.applied_to(onto).ok()? == working).then_some((patch, working))
    }
}

/// A block that puts `come` in the place of `gone`, with as few of the lines around as make it unique.
fn replacing(
    harness: &Harness,
    path: &str,
    gone: &[&str],
    come: &[&str],
    [before, after]: [&[&str]; 2],
) -> Option<Block> {
    // A line that is only added or removed needs a neighbour, or it would leave an empty one.
    let least = usize::from(gone.is_empty() || come.is_empty());
    let widths = (least..=MAX_CONTEXT).flat_map(|lines| [(lines, 0), (0, lines), (lines, lines)]);
    let widths = widths.map(|(up, down)| (up.min(before.len()), down.min(after.len())));
    widths.filter(|(up, down)| up + down >= least).chain([(0, 0)]).find_map(|(up, down)| {
        let around =
            |lines: &[&str]| [&before[before.len() - up..], lines, &after[..down]].concat().join("\n");
        let [search, replacement] = [gone, come].map(|lines| around(lines).trim_matches('\n').to_owned());
        let is_unique =
            !search.trim().is_empty() && matches!(&matches(harness, &search)[..], [(at, _)] if *at == path);
        (is_unique && search != replacement).then_some(Block::Replace { search, replacement })
    })
}
