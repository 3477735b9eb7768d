//! The 80-bit floats that Redis increments with. With 64 bits, 0.1 + 0.2 would not print as 0.3.

use rustc_apfloat::ieee::{Double, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

pub const MAX_TEXT_BYTES: usize = 5 * 1024 - 1;
const DECIMALS: u32 = 17;

#[derive(Clone, Copy, Debug, Default)]
pub struct Extended(X87DoubleExtended);

impl Extended {
    /// Reads what C's `strtold` reads, except NaN and numbers out of range.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut text =
            str::from_utf8(text).ok().filter(|text| text.len() <= MAX_TEXT_BYTES)?.to_ascii_lowercase();
        let digits = text.strip_prefix(['+', '-']).unwrap_or(&text);
        if matches!(digits, "inf" | "infinity") {
            let infinity = X87DoubleExtended::INFINITY;
            return Some(Self(if text.starts_with('-') { -infinity } else { infinity }));
        }
        // The library is more lenient than C about a missing exponent, and stricter about hexadecimal.
        if !digits.starts_with("0x") {
            text.parse::<f64>().ok()?;
        } else if !digits.contains('p') {
            text.push_str("p0");
        }
        let parsed = X87DoubleExtended::from_str_r(&text, Round::NearestTiesToEven).ok()?;
        let vanished = parsed.status.contains(Status::UNDERFLOW) && parsed.value.is_zero();
        (parsed.value.is_finite() && !vanished).then_some(Self(parsed.value))
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub fn to_double(self) -> f64 {
        let double: Double = self.0.convert(&mut false).value;
        f64::from_bits(double.to_bits() as u64)
    }

    /// `None` if the sum is not finite.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some((self.0 + other.0).value).filter(|sum| sum.is_finite()).map(Self)
    }

    /// A finite number with 17 decimals, less its trailing zeros.
    pub fn to_text(self) -> String {
        let bits = self.0.to_bits();
        let (mantissa, exponent) = (bits as u64, (bits >> 64) as i32 % 0x8000 - 16_383 - 63);
        let magnitude = if exponent >= 0 {
            whole(mantissa, exponent)
        } else {
            fraction(mantissa, exponent.unsigned_abs())
        };
        if self.0.is_negative() && magnitude != "0" { format!("-{magnitude}") } else { magnitude }
    }
}

/// `mantissa * 2^doublings` in decimal.
fn whole(mantissa: u64, doublings: i32) -> String {
    const LIMB: u128 = 10_u128.pow(19);
    let mut limbs = vec![u128::from(mantissa) % LIMB, u128::from(mantissa) / LIMB];
    for shift in (0..doublings).step_by(60).map(|done| (doublings - done).min(60)) {
        let mut carry = 0;
        for limb in &mut limbs {
            let shifted = (*limb << shift) + carry;
            (*limb, carry) = (shifted % LIMB, shifted / LIMB);
        }
        limbs.push(carry);
    }
    let digits: String = limbs.iter().rev().map(|limb| format!("{limb:019}")).collect();
    digits.trim_start_matches('0').to_owned()
}

/// `mantissa / 2^halvings`, rounded half to even.
fn fraction(mantissa: u64, halvings: u32) -> String {
    let (one, halvings) = (10_u128.pow(DECIMALS), halvings.min(127));
    let scaled = u128::from(mantissa) * one;
    let rounded = (scaled + (1 << (halvings - 1)) - 1 + (scaled >> halvings & 1)) >> halvings;
    let text = format!("{}.{:017}", rounded / one, rounded % one);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(a: &str, b: &str) -> Option<String> {
        Some(Extended::parse(a.as_bytes())?.checked_add(Extended::parse(b.as_bytes())?)?.to_text())
    }

    #[test]
    fn sums_print_as_in_redis() {
        for (a, b, expected) in [
            ("0.1", "0.2", "0.3"),
            ("10.50", "0.1", "10.6"),
            ("5.0e3", "2.0E2", "5200"),
            ("-1.5", "+.5", "-1"),
            ("-1e-30", "0", "0"),
            ("0x10", "1.", "17"),
            ("1e30", "0", "1000000000000000000024696061952"),
            ("1000.1", "0", "1000.09999999999999998"),
        ] {
            assert_eq!(sum(a, b).as_deref(), Some(expected), "{a} + {b}");
        }
        for bad in ["", " 1", "1 ", "nan", "inf", "1e", ".", "1e5000", "1e-5000", "0x", "--1"] {
            assert_eq!(sum("1", bad), None, "{bad:?}");
        }
    }
}
