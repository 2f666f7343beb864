//! Advice about managed memory. It changes no result, so it is checked and kept to be read back.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::types::{CPU_DEVICE_ID, INVALID_DEVICE_ID, Location};
use crate::context::context;
use crate::device::properties;
use crate::error::{Error, Result, api, valid};
use crate::ffi::{Address, In, Out};
use crate::handle::Handle;
use crate::stream::stream;
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq)]
enum Topic {
    ReadMostly,
    PreferredLocation,
    AccessedBy(i32),
    LastPrefetch,
}

/// What has been said of one block: ranges that do not overlap within a topic, each with a value.
#[derive(Default)]
pub struct Hints(Mutex<Vec<(Topic, Range<usize>, i32)>>);

impl Hints {
    fn set(&self, topic: Topic, range: Range<usize>, value: Option<i32>) {
        let mut said = lock(&self.0);
        let overlapping: Vec<_> = said
            .extract_if(.., |(of, old, _)| *of == topic && old.start < range.end && range.start < old.end)
            .collect();
        for (_, old, value) in overlapping {
            let rests = [old.start..range.start, range.end..old.end];
            said.extend(rests.into_iter().filter(|rest| !rest.is_empty()).map(|rest| (topic, rest, value)));
        }
        said.extend(value.map(|value| (topic, range, value)));
    }

    /// The value that holds for the whole range, if one does.
    fn get(&self, topic: Topic, range: &Range<usize>) -> Option<i32> {
        let said = lock(&self.0);
        let at = |offset| said.iter().find(|(of, piece, _)| *of == topic && piece.contains(&offset));
        let (_, piece, value) = at(range.start)?;
        let mut end = piece.end;
        while end < range.end {
            end = at(end).filter(|next| next.2 == *value)?.1.end;
        }
        Some(*value)
    }
}

/// The hints of the managed block that holds a range, and the range within it.
fn managed(pointer: Address, bytes: usize) -> Result<(Arc<Hints>, Range<usize>)> {
    valid(bytes != 0)?;
    let found = context().blocks.range(pointer, bytes)?;
    Ok((found.block.hints.ok_or(Error::InvalidValue)?, found.offset..found.offset + bytes))
}

fn hint(pointer: Address, bytes: usize, topic: Topic, value: Option<i32>) -> Result {
    // A device that reaches ordinary host memory takes hints about that too.
    if properties().pageable_memory_access != 0 && pointer != 0 && context().blocks.find(pointer).is_none() {
        return Ok(());
    }
    managed(pointer, bytes).map(|(hints, range)| hints.set(topic, range, value))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemAdvise(pointer: Address, bytes: usize, advice: i32, location: Location) -> Result {
    api(|| {
        let (topic, value) = match advice {
            1 => (Topic::ReadMostly, Some(1)),
            2 => (Topic::ReadMostly, None),
            3 => (Topic::PreferredLocation, Some(location.device_id()?)),
            4 => (Topic::PreferredLocation, None),
            5 => (Topic::AccessedBy(location.device_id()?), Some(1)),
            6 => (Topic::AccessedBy(location.device_id()?), None),
            _ => return Err(Error::InvalidValue),
        };
        hint(pointer, bytes, topic, value)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemPrefetchAsync(
    pointer: Address,
    bytes: usize,
    to: Location,
    flags: u32,
    on: Handle,
) -> Result {
    api(|| {
        valid(flags == 0)?;
        stream(on)?;
        hint(pointer, bytes, Topic::LastPrefetch, Some(to.device_id()?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaStreamAttachMemAsync(on: Handle, pointer: Address, bytes: usize, flags: u32) -> Result {
    const GLOBAL: u32 = 1;
    const HOST: u32 = 2;
    const SINGLE: u32 = 4;
    api(|| {
        let is_legacy = stream(on)?.is_legacy();
        valid(flags == GLOBAL || flags == HOST || flags == SINGLE && !is_legacy)?;
        managed(pointer, bytes.max(1)).map(drop)
    })
}

fn range_attribute(
    data: Out<i32>,
    data_bytes: usize,
    attribute: i32,
    pointer: Address,
    bytes: usize,
) -> Result {
    const ACCESSED_BY: i32 = 3;
    let (hints, range) = managed(pointer, bytes)?;
    let get = |topic| hints.get(topic, &range);
    let location_type = |topic| {
        get(topic).map_or(0, |id| if id == CPU_DEVICE_ID { Location::HOST } else { Location::DEVICE })
    };
    let count = data_bytes / size_of::<i32>();
    valid(!data.is_null() && data_bytes.is_multiple_of(size_of::<i32>()))?;
    valid(count == 1 || count > 1 && attribute == ACCESSED_BY)?;
    let values = match attribute {
        1 => vec![get(Topic::ReadMostly).unwrap_or(0)],
        2 | 6 => Vec::from_iter(get(Topic::PreferredLocation)),
        ACCESSED_BY => {
            [0, CPU_DEVICE_ID].into_iter().filter(|&id| get(Topic::AccessedBy(id)).is_some()).collect()
        }
        4 | 8 => Vec::from_iter(get(Topic::LastPrefetch)),
        5 => vec![location_type(Topic::PreferredLocation)],
        7 => vec![location_type(Topic::LastPrefetch)],
        _ => return Err(Error::InvalidValue),
    };
    data.fill_optional(values.into_iter().chain(std::iter::repeat(INVALID_DEVICE_ID)).take(count));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemRangeGetAttribute(
    data: Out<i32>,
    data_bytes: usize,
    attribute: i32,
    pointer: Address,
    bytes: usize,
) -> Result {
    api(|| range_attribute(data, data_bytes, attribute, pointer, bytes))
}

#[unsafe(no_mangle)]
extern "C" fn cudaMemRangeGetAttributes(
    data: In<Out<i32>>,
    data_bytes: In<usize>,
    attributes: In<i32>,
    count: usize,
    pointer: Address,
    bytes: usize,
) -> Result {
    api(|| {
        let (data, sizes, attributes) =
            (data.slice(count)?, data_bytes.slice(count)?, attributes.slice(count)?);
        (0..count).try_for_each(|index| {
            range_attribute(data[index], sizes[index], attributes[index], pointer, bytes)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hint_holds_only_where_all_of_the_range_has_it() {
        let (hints, topic) = (Hints::default(), Topic::PreferredLocation);
        hints.set(topic, 0..100, Some(0));
        hints.set(topic, 40..60, Some(-1));
        assert_eq!(
            [0..40, 30..50, 40..60, 60..101].map(|range| hints.get(topic, &range)),
            [Some(0), None, Some(-1), None]
        );
        hints.set(topic, 30..70, Some(0));
        assert_eq!(hints.get(topic, &(0..100)), Some(0));
    }
}
