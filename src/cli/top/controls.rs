//! What the user has chosen to see, and the keys that change it.

use super::keys::KeyPress;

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
pub(super) enum ShownPage {
    #[default]
    Table,
    Help,
    Warnings,
    Output,
}

#[derive(Default)]
pub(super) struct Controls {
    pub page: ShownPage,
    pub by_tag: bool,
    pub sort: Sort,
    has_chosen_sort: bool,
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
    pub fn press(&mut self, key: KeyPress, has_times: bool) -> bool {
        let scroll = std::mem::take(&mut self.scroll);
        let is_upwards = self.page == ShownPage::Output;
        let moved = |down: bool, lines| {
            if down == is_upwards {
                scroll.saturating_sub(lines)
            } else {
                scroll.saturating_add(lines)
            }
        };
        match key {
            KeyPress::Char(c) if self.is_typing => {
                self.filter.extend((self.filter.len() < MAX_FILTER).then_some(c))
            }
            KeyPress::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyPress::Control('U') if self.is_typing => self.filter.clear(),
            KeyPress::Enter if self.is_typing => self.is_typing = false,
            // From another page it only goes back, since a slip would end the command.
            KeyPress::Escape | KeyPress::Char('q') if self.page != ShownPage::Table => {
                self.page = ShownPage::Table
            }
            KeyPress::Escape => (self.filter, self.is_typing) = (String::new(), false),
            KeyPress::Char('q') => return true,
            KeyPress::Char('/') => (self.page, self.is_typing) = (ShownPage::Table, true),
            KeyPress::Char('t') | KeyPress::Control('I') => {
                (self.page, self.by_tag) = (ShownPage::Table, !self.by_tag)
            }
            KeyPress::Char('r') => self.is_reversed ^= true,
            KeyPress::Char('s') => {
                (self.is_reversed, self.has_chosen_sort) = (false, true);
                self.sort = match self.sort {
                    Sort::Rate => Sort::Misses,
                    Sort::Misses if has_times => Sort::Stall,
                    Sort::Misses | Sort::Stall => Sort::Resident,
                    Sort::Resident => Sort::Name,
                    Sort::Name => Sort::Rate,
                }
            }
            KeyPress::Char('?' | 'h') => self.toggle(ShownPage::Help),
            KeyPress::Char('w') => self.toggle(ShownPage::Warnings),
            KeyPress::Char('o') => self.toggle(ShownPage::Output),
            KeyPress::Char('p' | ' ') => (self.is_paused, self.scroll) = (!self.is_paused, scroll),
            KeyPress::Up | KeyPress::Char('k') => self.scroll = moved(false, 1),
            KeyPress::Down | KeyPress::Char('j') => self.scroll = moved(true, 1),
            KeyPress::PageUp | KeyPress::PageDown => {
                self.scroll = moved(key == KeyPress::PageDown, self.room)
            }
            KeyPress::Home | KeyPress::End => self.scroll = moved(key == KeyPress::End, usize::MAX),
            _ => self.scroll = scroll,
        }
        false
    }

    /// Until the user chooses, lines are ranked by time lost if that `is_timed`.
    pub fn follow(&mut self, is_timed: bool) {
        if !self.has_chosen_sort {
            self.sort = if is_timed { Sort::Stall } else { Sort::Rate };
        }
    }

    fn toggle(&mut self, page: ShownPage) {
        self.page = if self.page == page { ShownPage::Table } else { page };
    }

    /// Which of `lines` lines are shown, given room for `room`.
    pub fn visible(&mut self, lines: usize, room: usize) -> std::ops::Range<usize> {
        let hidden = lines.saturating_sub(room);
        (self.room, self.scroll) = (room, self.scroll.min(hidden));
        let start = if self.page == ShownPage::Output { hidden - self.scroll } else { self.scroll };
        start..lines.min(start + room)
    }
}
