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
    let words = ["1", "on", "true", "yes", "0", "off", "false", "no"];
    let is_it = |word: &&str| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii());
    words.iter().position(is_it).map(|at| at < words.len() / 2)
}

fn needs_escape(c: char) -> bool {
    matches!(c, '\\' | '\0')
}

/// The text, if [`spell`] would leave it as it is.
pub(crate) fn as_plain(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(needs_escape))
}

/// Gives any bytes, a piece at a time, as the log spells them: a backslash, a NUL and each invalid byte
/// become `\xNN`.
pub(crate) fn spell(bytes: &[u8], write: &mut dyn FnMut(&str)) {
    fn write_escape(byte: u8, write: &mut dyn FnMut(&str)) {
        let digit = |value: u8| b"0123456789abcdef"[usize::from(value & 15)];
        write(str::from_utf8(&[b'\\', b'x', digit(byte >> 4), digit(byte)]).unwrap_or_default());
    }
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if needs_escape(c) {
                write_escape(c as u8, write);
            } else {
                write(c.encode_utf8(&mut [0; 4]));
            }
        }
        for byte in chunk.invalid() {
            write_escape(*byte, write);
        }
    }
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
