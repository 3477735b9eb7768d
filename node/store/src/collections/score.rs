//! Scores as bytes that sort as the numbers do.
//!
//! A score's bits, turned so that they rise with it, go 7 to a byte from the top. The lowest bit of
//! a byte says whether more follow, and trailing zeros are left out: 1,000 takes 3 bytes.

use smallvec::SmallVec;

const SIGN: u64 = 1 << 63;

/// Both zeros are the same score.
#[inline]
pub fn encode(score: f64) -> SmallVec<u8, 10> {
    let magnitude = score.to_bits() & !SIGN;
    let mut rest = if score < 0.0 { SIGN - magnitude } else { SIGN + magnitude };
    let mut bytes = SmallVec::new();
    loop {
        let top = (rest >> 56) as u8 & !1;
        rest <<= 7;
        bytes.push(top | u8::from(rest != 0));
        if rest == 0 {
            return bytes;
        }
    }
}

/// The score that `record` starts with, and what follows it.
#[inline]
pub fn split(record: &[u8]) -> (f64, &[u8]) {
    let (mut ordered, mut rest) = (0, record);
    for shift in (0..64).step_by(7) {
        let byte = rest.split_off_first().copied().unwrap_or(0);
        ordered |= u64::from(byte & !1) << 56 >> shift;
        if byte & 1 == 0 {
            break;
        }
    }
    (f64::from_bits(if ordered < SIGN { SIGN | (SIGN - ordered) } else { ordered - SIGN }), rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn score() -> impl Strategy<Value = f64> {
        use proptest::num::f64::{INFINITE, NEGATIVE, NORMAL, POSITIVE, SUBNORMAL, ZERO};
        prop_oneof![
            POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO | INFINITE,
            (-300..300).prop_map(f64::from)
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded(5000))]
        #[test]
        fn records_sort_by_score_and_then_member(one in (score(), any::<[u8; 1]>()), other in (score(), any::<[u8; 1]>())) {
            let [first, second] = [one, other].map(|(score, member)| [&encode(score)[..], &member].concat());
            prop_assert_eq!(split(&first), (one.0, &one.1[..]));
            prop_assert_eq!(Some(first.cmp(&second)), one.partial_cmp(&other));
        }
    }
}
