//! Turns what a terminal sends into keys.
//!
//! crossterm's own reader spins on a terminal that has hung up, and cannot wait for our signals too.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum KeyPress {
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
pub(super) fn parse(bytes: &[u8]) -> Vec<KeyPress> {
    let text = String::from_utf8_lossy(bytes);
    let (mut chars, mut keys) = (text.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        keys.push(match c {
            '\x1b' if chars.next_if(|c| matches!(c, '[' | 'O')).is_some() => {
                let first = chars.peek().copied();
                match (first, chars.find(|c| ('@'..='~').contains(c))) {
                    (_, Some('A')) => KeyPress::Up,
                    (_, Some('B')) => KeyPress::Down,
                    (_, Some('H')) | (Some('1' | '7'), Some('~')) => KeyPress::Home,
                    (_, Some('F')) | (Some('4' | '8'), Some('~')) => KeyPress::End,
                    (Some('5'), Some('~')) => KeyPress::PageUp,
                    (Some('6'), Some('~')) => KeyPress::PageDown,
                    _ => continue,
                }
            }
            '\x1b' => KeyPress::Escape,
            '\r' | '\n' => KeyPress::Enter,
            '\x7f' | '\x08' => KeyPress::Backspace,
            '\0'..' ' => KeyPress::Control(char::from(c as u8 + b'@')),
            _ => KeyPress::Char(c),
        });
    }
    keys
}
