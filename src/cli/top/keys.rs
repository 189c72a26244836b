//! Turns what a terminal sends into keys.
//!
//! crossterm's own reader spins on a terminal that has hung up, and cannot wait for our signals too.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Char(char),
    /// Ctrl and this upper-case letter or sign.
    Control(char),
    Enter,
    Escape,
    Backspace,
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    End,
}

/// A terminal sends a key's sequence in one piece, so an escape with nothing after it is the key Esc.
pub(super) fn parse(bytes: &[u8]) -> Vec<Key> {
    let text = String::from_utf8_lossy(bytes);
    let (mut chars, mut keys) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        keys.push(match c {
            '\x1b' if chars.next_if(|c| matches!(c, '[' | 'O')).is_some() => {
                let first = chars.peek().copied();
                match (first, chars.find(|c| ('@'..='~').contains(c))) {
                    (_, Some('A')) => Key::Up,
                    (_, Some('B')) => Key::Down,
                    (_, Some('H')) | (Some('1' | '7'), Some('~')) => Key::Home,
                    (_, Some('F')) | (Some('4' | '8'), Some('~')) => Key::End,
                    (Some('5'), Some('~')) => Key::PageUp,
                    (Some('6'), Some('~')) => Key::PageDown,
                    _ => continue,
                }
            }
            '\x1b' => Key::Escape,
            '\r' | '\n' => Key::Enter,
            '\x7f' | '\x08' => Key::Backspace,
            '\0'..' ' => Key::Control(char::from(c as u8 + b'@')),
            _ => Key::Char(c),
        });
    }
    keys
}
