//! Splits an inline command, as typed into `telnet`, into words.

use std::ops::Range;

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn hex_pair(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

/// Removes quotes and escapes in place, and reports where each word then stands. Returns `None` if
/// the quotes are unbalanced.
pub fn split(line: &mut [u8], mut found: impl FnMut(Range<usize>)) -> Option<()> {
    let mut read = 0;
    while let Some(spaces) = line[read..].iter().position(|&byte| !is_space(byte)) {
        read += spaces;
        let (start, mut written, mut quote) = (read, read, None);
        loop {
            let (byte, len) = match (quote, &line[read..]) {
                (None, [] | [b' ' | b'\t' | b'\r' | b'\n', ..]) => break,
                (None, &[opening @ (b'"' | b'\''), ..]) => {
                    (quote, read) = (Some(opening), read + 1);
                    continue;
                }
                (Some(_), []) => return None,
                (Some(b'"'), &[b'\\', b'x', high, low, ..]) if let Some(byte) = hex_pair(high, low) => {
                    (byte, 4)
                }
                (Some(b'"'), &[b'\\', escaped, ..]) => {
                    let known = b"nrtba".iter().position(|&letter| letter == escaped);
                    (known.map_or(escaped, |index| b"\n\r\t\x08\x07"[index]), 2)
                }
                (Some(b'\''), [b'\\', b'\'', ..]) => (b'\'', 2),
                (Some(opening), [closing, rest @ ..]) if *closing == opening => {
                    rest.first().is_none_or(|&next| is_space(next)).then_some(())?;
                    break read += 1;
                }
                (_, &[byte, ..]) => (byte, 1),
            };
            line[written] = byte;
            written += 1;
            read += len;
        }
        found(start..written);
    }
    Some(())
}
