//! Redis's bytes for a HyperLogLog.
//!
//! ```text
//! | "HYLL" | is sparse: 1 | unused: 3 | cached count: 8, with the top bit set if stale | body |
//! ```
//!
//! A dense body has 6 bits a register, lowest first. A sparse one is runs of equal registers:
//! `00llllll` or `01llllll llllllll` for zeros, and `1vvvvvll` for others. Each number is less one.

use std::ops::Range;

use seawall_wire::error::CommandError;

use crate::memory::vectors;

pub const REGISTERS: usize = 1 << 14;
pub const HEADER_BYTES: usize = 16;
pub const COUNT_AT: usize = 8;
/// The bit of the header's last byte.
pub const STALE: u8 = 0x80;
/// Sparse, with a count of 0.
pub const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\0\x7f\xff";
pub const NOT_ONE: CommandError = CommandError::new("WRONGTYPE Key is not a valid HyperLogLog string value.");

const CORRUPT: CommandError = CommandError::new("INVALIDOBJ Corrupted HLL object detected");
const DENSE_BYTES: usize = HEADER_BYTES + REGISTERS * 6 / 8;
/// No valid value is longer.
pub const MAX_BYTES: usize = HEADER_BYTES + 2 * REGISTERS;
const MAX_SPARSE_BYTES: usize = 3000;
const MAX_SPARSE_VALUE: u8 = 32;

const GROUPS: usize = REGISTERS / 4;

/// A row for each place in a group of four, since vectors then need not interleave them.
pub type Registers = [[u8; GROUPS]; 4];
pub const ZEROS: Registers = [[0; GROUPS]; 4];

/// Checks the header.
#[inline]
pub fn is_dense(bytes: &[u8]) -> Result<bool, CommandError> {
    match bytes.strip_prefix(b"HYLL") {
        Some([0, ..]) if bytes.len() == DENSE_BYTES => Ok(true),
        Some([1, ..]) if bytes.len() >= HEADER_BYTES => Ok(false),
        _ => Err(NOT_ONE),
    }
}

pub fn cached_count(bytes: &[u8]) -> Option<i64> {
    Some(i64::from_le_bytes(*bytes.get(COUNT_AT..)?.first_chunk()?)).filter(|count| *count >= 0)
}

/// Raises each register to at least the value's own.
pub fn merge(bytes: &[u8], registers: &mut Registers) -> Result<(), CommandError> {
    if is_dense(bytes)? {
        vectors::widest(
            #[inline(always)]
            || merge_dense(&bytes[HEADER_BYTES..], registers),
        );
        return Ok(());
    }
    let (mut index, mut at) = (0, HEADER_BYTES);
    while at < bytes.len() {
        let (value, len, end) =
            run_at(bytes, at).filter(|(_, len, _)| index + len <= REGISTERS).ok_or(CORRUPT)?;
        if value > 0 {
            (index..index + len).for_each(|index| raise_register(registers, index, value));
        }
        (index, at) = (index + len, end);
    }
    if index == REGISTERS { Ok(()) } else { Err(CORRUPT) }
}

#[inline]
fn raise_register(registers: &mut Registers, index: usize, value: u8) {
    let register = &mut registers[index % 4][index / 4];
    *register = value.max(*register);
}

#[inline(always)]
fn merge_dense(body: &[u8], [first, second, third, fourth]: &mut Registers) {
    let body = &body[..3 * GROUPS];
    for group in 0..GROUPS {
        let (a, b, c) = (body[3 * group], body[3 * group + 1], body[3 * group + 2]);
        first[group] = first[group].max(a & 63);
        second[group] = second[group].max((a >> 6 | b << 2) & 63);
        third[group] = third[group].max((b >> 4 | c << 4) & 63);
        fourth[group] = fourth[group].max(c >> 2);
    }
}

/// A value with a stale count. It is sparse if it may be and that is small enough.
pub fn encode(registers: &Registers, may_be_sparse: bool) -> Vec<u8> {
    let mut bytes = EMPTY[..HEADER_BYTES].to_vec();
    bytes[HEADER_BYTES - 1] = STALE;
    let group = |group: usize| registers.each_ref().map(|row| row[group]);
    if may_be_sparse
        && registers.as_flattened().iter().fold(0, |most, &value| value.max(most)) <= MAX_SPARSE_VALUE
    {
        let in_order: [_; GROUPS] = std::array::from_fn(group);
        in_order.as_flattened().chunk_by(u8::eq).for_each(|run| push_run(&mut bytes, run[0], run.len()));
        if bytes.len() <= MAX_SPARSE_BYTES {
            return bytes;
        }
        bytes.truncate(HEADER_BYTES);
    }
    bytes[4] = 0;
    bytes.resize(DENSE_BYTES, 0);
    vectors::widest(
        #[inline(always)]
        || {
            let (body, [first, second, third, fourth]) =
                (&mut bytes[HEADER_BYTES..][..3 * GROUPS], registers);
            for group in 0..GROUPS {
                let (a, b, c, d) = (first[group], second[group], third[group], fourth[group]);
                (body[3 * group], body[3 * group + 1], body[3 * group + 2]) =
                    (a | b << 6, b >> 2 | c << 4, c >> 4 | d << 2);
            }
        },
    );
    bytes
}

/// Where a dense value must change to raise a register, and the new bytes, unless it is that high.
#[inline]
pub fn raise_dense(bytes: &[u8], index: usize, value: u8) -> Option<(usize, [u8; 3])> {
    let (at, shift) = (HEADER_BYTES + index / 4 * 3, index % 4 * 6);
    let four = u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], 0]);
    let [a, b, c, _] = (four & !(63 << shift) | u32::from(value) << shift).to_le_bytes();
    (four >> shift & 63 < value.into()).then_some((at, [a, b, c]))
}

/// Raises a register of either form, which may become dense. Returns whether it was lower.
pub fn raise(bytes: &mut Vec<u8>, index: usize, value: u8) -> Result<bool, CommandError> {
    if is_dense(bytes)? {
        let change = raise_dense(bytes, index, value);
        return Ok(change.map(|(at, new)| bytes[at..at + new.len()].copy_from_slice(&new)).is_some());
    }
    let (span, old, before, after) = find_run(bytes, index).ok_or(CORRUPT)?;
    if old >= value {
        return Ok(false);
    }
    if value > MAX_SPARSE_VALUE || bytes.len() >= MAX_SPARSE_BYTES {
        let mut registers = ZEROS;
        raise_register(&mut registers, index, value);
        merge(bytes, &mut registers)?;
        *bytes = encode(&registers, false);
        return Ok(true);
    }
    // The new runs are written at the end, and then moved to the old one's place.
    let len = bytes.len();
    [(old, before), (value, 1), (old, after)]
        .into_iter()
        .for_each(|(value, len)| push_run(bytes, value, len));
    let added = bytes.len() - len;
    bytes[span.end..].rotate_right(added);
    bytes.drain(span);
    Ok(true)
}

/// The bytes of the run that holds a register, its value, and how many of it come before and after.
fn find_run(bytes: &[u8], mut index: usize) -> Option<(Range<usize>, u8, usize, usize)> {
    let mut at = HEADER_BYTES;
    loop {
        let (value, len, end) = run_at(bytes, at)?;
        if index < len {
            return Some((at..end, value, index, len - index - 1));
        }
        (index, at) = (index - len, end);
    }
}

/// A run's value, its length, and where its bytes end.
#[inline]
fn run_at(bytes: &[u8], at: usize) -> Option<(u8, usize, usize)> {
    Some(match *bytes.get(at)? {
        code @ 0x80.. => ((code >> 2 & 31) + 1, usize::from(code & 3) + 1, at + 1),
        code @ 0x40.. => (0, usize::from(u16::from_be_bytes([code & 63, *bytes.get(at + 1)?])) + 1, at + 2),
        code => (0, usize::from(code) + 1, at + 1),
    })
}

fn push_run(bytes: &mut Vec<u8>, value: u8, len: usize) {
    match (value, len) {
        (_, 0) => {}
        (0, ..=64) => bytes.push(len as u8 - 1),
        (0, _) => bytes.extend((0x4000 | (len as u16 - 1)).to_be_bytes()),
        _ => bytes
            .extend((0..len).step_by(4).map(|done| 0x80 | (value - 1) << 2 | (len - done - 1).min(3) as u8)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::hyperloglog::estimate;

    fn decoded(bytes: &[u8]) -> Result<Registers, CommandError> {
        let mut registers = ZEROS;
        merge(bytes, &mut registers).map(|()| registers)
    }

    #[test]
    fn both_forms_hold_what_was_raised_and_damage_is_refused_or_counted() {
        let (mut bytes, mut model, mut random) = (EMPTY.to_vec(), ZEROS, fastrand::Rng::with_seed(1));
        let mut refusals = 0;
        for step in 0..4000 {
            let (index, value) = (random.usize(..REGISTERS), random.u8(1..=MAX_SPARSE_VALUE));
            assert_eq!(raise(&mut bytes, index, value), Ok(model[index % 4][index / 4] < value));
            raise_register(&mut model, index, value);
            if step % 40 == 0 {
                assert!(decoded(&bytes) == Ok(model) && decoded(&encode(&model, true)) == Ok(model));
                let mut damaged = bytes.clone();
                damaged[random.usize(HEADER_BYTES..bytes.len())] = random.u8(..);
                damaged.truncate(bytes.len() - random.usize(..2));
                refusals += usize::from(raise(&mut damaged, REGISTERS - 1, 51).is_err());
                assert!(decoded(&damaged).map_or(true, |registers| estimate::count(&registers) > 0));
            }
        }
        assert!(is_dense(&bytes) == Ok(true) && refusals > 40);
    }
}
