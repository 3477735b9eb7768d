//! `bit`: operations on 32-bit integers.

use mlua::Result;

use crate::native::{Call, Module};

/// Adding this leaves a double's whole part, rounded to even, in the low bits of its mantissa.
const ALIGNER: f64 = ((1_u64 << 52) + (1 << 51)) as f64;

type Binary = fn(i32, i32) -> i32;

fn bits(call: &Call<'_>, position: usize) -> Result<i32> {
    Ok((call.number(position)? + ALIGNER).to_bits() as i32)
}

pub fn install(bit: &Module<'_>) -> Result<()> {
    bit.add("tobit", |call| bits(call, 1))?;
    bit.add("bnot", |call| Ok(!bits(call, 1)?))?;
    bit.add("bswap", |call| Ok(bits(call, 1)?.swap_bytes()))?;
    let folds: [(_, Binary); 3] = [("band", |a, b| a & b), ("bor", |a, b| a | b), ("bxor", |a, b| a ^ b)];
    for (name, combine) in folds {
        bit.add(name, move |call| {
            (2..=call.len()).rev().try_fold(bits(call, 1)?, |sum, at| Ok(combine(sum, bits(call, at)?)))
        })?;
    }
    let shifts: [(_, Binary); 5] = [
        ("lshift", |bits, by| bits << by),
        ("rshift", |bits, by| (bits as u32 >> by) as i32),
        ("arshift", |bits, by| bits >> by),
        ("rol", |bits, by| bits.rotate_left(by as u32)),
        ("ror", |bits, by| bits.rotate_right(by as u32)),
    ];
    for (name, shift) in shifts {
        bit.add(name, move |call| Ok(shift(bits(call, 1)?, bits(call, 2)? & 31)))?;
    }
    bit.add("tohex", |call| {
        let (number, digits) = (bits(call, 1)?, if call.len() < 2 { 8 } else { bits(call, 2)? });
        let hex = if digits < 0 { format!("{number:08X}") } else { format!("{number:08x}") };
        call.string(&hex[8 - digits.unsigned_abs().min(8) as usize..])
    })
}
