//! Reading and spelling text without the heap, as the hooks have to.

use core::ffi::CStr;

/// Reads digits, and nothing else.
pub(crate) fn decimal(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |sum, byte| {
        sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?.into())
    })
}

/// Reads a setting that is on or off.
pub(crate) fn switch(text: &[u8]) -> Option<bool> {
    let is_among = |words: [&str; 4]| {
        words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
    };
    if is_among(["1", "on", "true", "yes"]) {
        Some(true)
    } else if is_among(["0", "off", "false", "no"]) {
        Some(false)
    } else {
        None
    }
}

fn needs_escape(c: char) -> bool {
    matches!(c, '\\' | '\0')
}

/// The text, if [`escaped`] would leave it as it is.
pub(crate) fn as_plain(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(needs_escape))
}

/// Any bytes as the log spells them: a backslash, a NUL and each invalid byte become `\xNN`.
pub(crate) fn escaped(bytes: &[u8]) -> impl Iterator<Item = char> {
    let digit = |value: u8| char::from_digit(value.into(), 16);
    let spelled = move |byte: u8| [Some('\\'), Some('x'), digit(byte >> 4), digit(byte & 15)];
    let valid =
        move |c| if needs_escape(c) { spelled(c as u8) } else { [Some(c), None, None, None] };
    bytes
        .utf8_chunks()
        .flat_map(move |chunk| {
            chunk.valid().chars().map(valid).chain(chunk.invalid().iter().copied().map(spelled))
        })
        .flatten()
        .flatten()
}

/// Text of fewer than `N` bytes, with a NUL after it. What does not fit is left out.
#[repr(C)]
pub(crate) struct ShortText<const N: usize> {
    length: usize,
    bytes: [u8; N],
}

impl<const N: usize> ShortText<N> {
    pub fn new(start: &[u8]) -> Self {
        let mut text = Self { length: 0, bytes: [0; N] };
        text.push(start);
        text
    }

    pub fn push(&mut self, more: &[u8]) -> &mut Self {
        for (place, byte) in self.bytes.iter_mut().take(N - 1).skip(self.length).zip(more) {
            *place = *byte;
            self.length += 1;
        }
        self
    }

    pub fn push_number(&mut self, number: u64) -> &mut Self {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8])
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_text_spells_numbers_and_keeps_its_nul_when_it_is_full() {
        let mut text = ShortText::<32>::new(b"n=");
        text.push_number(0).push(b",").push_number(u64::MAX);
        assert_eq!(text.as_bytes(), format!("n=0,{}", u64::MAX).as_bytes());
        assert_eq!(ShortText::<4>::new(b"abcdef").push_number(7).as_c_str(), c"abc");
    }
}
