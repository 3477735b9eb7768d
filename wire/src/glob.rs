//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^a]` and `\` escapes, over bytes.

/// Takes at most `pattern.len() * text.len()` steps, because only the last `*` is ever retried.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    let (mut at, mut read) = (0, 0);
    let mut last_star = None;
    while read < text.len() {
        if pattern.get(at) == Some(&b'*') {
            at += 1;
            if at == pattern.len() {
                return true;
            }
            last_star = Some((at, read));
        } else if let Some(len) = match_one(&pattern[at..], text[read]) {
            at += len;
            read += 1;
        } else if let Some((after_star, skipped)) = &mut last_star {
            *skipped += 1;
            (at, read) = (*after_star, *skipped);
        } else {
            return false;
        }
    }
    pattern[at..].iter().all(|&byte| byte == b'*')
}

/// The length of the pattern's first element, if that matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<usize> {
    match *pattern {
        [] => None,
        [b'?', ..] => Some(1),
        [b'\\', escaped, ..] => (escaped == byte).then_some(2),
        [b'[', ref class @ ..] => {
            let (negated, mut rest) = class.strip_prefix(b"^").map_or((false, class), |rest| (true, rest));
            let mut found = false;
            loop {
                let (hit, len) = match *rest {
                    [b'\\', escaped, ..] => (escaped == byte, 2),
                    // A class that is never closed ends with the pattern.
                    [] => break,
                    [b']', ..] => break rest = &rest[1..],
                    // Redis compares C's signed characters.
                    [from, b'-', to, ..] => {
                        let (from, to) = (from as i8, to as i8);
                        ((from.min(to)..=from.max(to)).contains(&(byte as i8)), 3)
                    }
                    [literal, ..] => (literal == byte, 1),
                };
                found |= hit;
                rest = &rest[len..];
            }
            (found != negated).then_some(pattern.len() - rest.len())
        }
        [literal, ..] => (literal == byte).then_some(1),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_element_matches_as_in_redis() {
        for (pattern, yes, no) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hell"),
            ("*a*b", "xaabab", "xaaba"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[z-a]", "m", "M"),
            ("a\\*", "a*", "ab"),
            ("[\\]]", "]", "\\"),
            ("[ab", "b", "["),
            ("a\\", "a\\", "a"),
            ("", "", "a"),
        ] {
            assert!(matches(pattern.as_bytes(), yes.as_bytes()), "{pattern} {yes}");
            assert!(!matches(pattern.as_bytes(), no.as_bytes()), "{pattern} {no}");
        }
    }

    #[test]
    fn many_stars_do_not_take_exponential_time() {
        assert!(!matches(&[b"a*".repeat(100), b"b".to_vec()].concat(), &[b'a'; 1000]));
    }
}
