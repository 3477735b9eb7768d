//! Doubles as Redis prints them.

use core::fmt::NumBuffer;
use std::io::Write;

/// A number's text, on the stack.
pub type DoubleText = smallvec::SmallVec<u8, 32>;

/// Whole numbers up to this are printed in full.
const MAX_WHOLE: f64 = (i64::MAX / 2) as f64;

/// The shortest digits that read back as `number`, with an exponent only if it is far from 1.
pub fn format_double(number: f64) -> DoubleText {
    if number.abs() <= MAX_WHOLE && (number as i64) as f64 == number {
        let whole = DoubleText::from((number as i64).format_into(&mut NumBuffer::new()).as_bytes());
        return if number == 0.0 && number.is_sign_negative() { b"-0"[..].into() } else { whole };
    }
    let mut buffer = [0; 32];
    let mut print = |text: std::fmt::Arguments<'_>| {
        let mut rest = &mut buffer[..];
        rest.write_fmt(text).expect("the forms chosen here fit");
        let len = 32 - rest.len();
        DoubleText::from(&buffer[..len])
    };
    if (1.0..1e3).contains(&number.abs()) {
        return print(format_args!("{number}"));
    }
    let mut text = print(format_args!("{number:e}"));
    let Some(mark) = text.iter().position(|&byte| byte == b'e') else {
        return text.to_ascii_lowercase().into();
    };
    let exponent = super::parse_int(&text[mark + 1..]).expect("it was just printed");
    let digits = text[..mark].iter().filter(|byte| byte.is_ascii_digit()).count() as i64;
    let is_plain = match exponent + 1 - digits {
        zeros @ 0.. => zeros < 8,
        decimals => decimals > -7 || exponent.abs() < 4,
    };
    if is_plain {
        return print(format_args!("{number}"));
    }
    if exponent >= 0 {
        text.insert(mark + 1, b'+');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_redis_prints_them() {
        for text in [
            "0",
            "-0",
            "-3",
            "2.5",
            "0.1",
            "0.001234",
            "100000000000000000",
            "12345678901234567000",
            "1e+21",
            "1.5e+300",
            "1e-7",
            "1.234e-5",
            "-inf",
            "nan",
        ] {
            assert_eq!(format_double(text.parse().unwrap())[..], *text.as_bytes(), "{text}");
        }
    }
}
