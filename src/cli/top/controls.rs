//! What the user has chosen to see, and the keys that change it.

use super::keys::Key;

const MAX_FILTER: usize = 256;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Sort {
    #[default]
    Rate,
    Misses,
    Stall,
    Resident,
    Name,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Page {
    #[default]
    Table,
    Help,
    Warnings,
    Output,
}

#[derive(Default)]
pub(super) struct Controls {
    pub page: Page,
    pub by_tag: bool,
    pub sort: Sort,
    pub is_reversed: bool,
    pub filter: String,
    pub is_typing: bool,
    pub is_paused: bool,
    /// Quitting ends a command.
    pub has_command: bool,
    /// Lines away from where the page opens: its top, or for output its bottom.
    scroll: usize,
    /// The lines that the page had room for when it was last drawn.
    room: usize,
}

impl Controls {
    /// Returns whether the user wants to quit.
    pub fn press(&mut self, key: Key, has_stalls: bool) -> bool {
        let scroll = std::mem::take(&mut self.scroll);
        let is_upwards = self.page == Page::Output;
        let moved = |down: bool, lines| {
            if down == is_upwards {
                scroll.saturating_sub(lines)
            } else {
                scroll.saturating_add(lines)
            }
        };
        match key {
            Key::Char(c) if self.is_typing => {
                self.filter.extend((self.filter.len() < MAX_FILTER).then_some(c))
            }
            Key::Backspace if self.is_typing => _ = self.filter.pop(),
            Key::Control('U') if self.is_typing => self.filter.clear(),
            Key::Enter if self.is_typing => self.is_typing = false,
            // From another page it only goes back, since a slip would end the command.
            Key::Escape | Key::Char('q') if self.page != Page::Table => self.page = Page::Table,
            Key::Escape => (self.filter, self.is_typing) = (String::new(), false),
            Key::Char('q') => return true,
            Key::Char('/') => (self.page, self.is_typing) = (Page::Table, true),
            Key::Char('t') | Key::Control('I') => {
                (self.page, self.by_tag) = (Page::Table, !self.by_tag)
            }
            Key::Char('r') => self.is_reversed ^= true,
            Key::Char('s') => {
                self.is_reversed = false;
                self.sort = match self.sort {
                    Sort::Rate => Sort::Misses,
                    Sort::Misses if has_stalls => Sort::Stall,
                    Sort::Misses | Sort::Stall => Sort::Resident,
                    Sort::Resident => Sort::Name,
                    Sort::Name => Sort::Rate,
                }
            }
            Key::Char('?' | 'h') => self.toggle(Page::Help),
            Key::Char('w') => self.toggle(Page::Warnings),
            Key::Char('o') => self.toggle(Page::Output),
            Key::Char('p' | ' ') => (self.is_paused, self.scroll) = (!self.is_paused, scroll),
            Key::Up | Key::Char('k') => self.scroll = moved(false, 1),
            Key::Down | Key::Char('j') => self.scroll = moved(true, 1),
            Key::PageUp | Key::PageDown => self.scroll = moved(key == Key::PageDown, self.room),
            Key::Home | Key::End => self.scroll = moved(key == Key::End, usize::MAX),
            _ => self.scroll = scroll,
        }
        false
    }

    fn toggle(&mut self, page: Page) {
        self.page = if self.page == page { Page::Table } else { page };
    }

    /// Which of `lines` lines are shown, given room for `room`.
    pub fn visible(&mut self, lines: usize, room: usize) -> std::ops::Range<usize> {
        let hidden = lines.saturating_sub(room);
        (self.room, self.scroll) = (room, self.scroll.min(hidden));
        let start = if self.page == Page::Output { hidden - self.scroll } else { self.scroll };
        start..lines.min(start + room)
    }
}
